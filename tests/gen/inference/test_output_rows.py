import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook

import gen
from gen.datasets.reader import RowReader
from gen.inference.output_rows import OutputRows
from gen.inference.predictor import Predictor
from gen.io.output import convert, write_rows
from gen.tasks.loading import bare_task
from gen.tasks.ner.rows import EntitySpan, NerRow
from gen.tasks.qa.rows import Answer, QaRow
from gen.types import Item, Outcome
from tests import toy

pytestmark = pytest.mark.slow

ROWS = {"ner": toy.entity_rows(14, seed=2), "qa": toy.question_rows(14, seed=2), "match": toy.pair_rows(14)}
TABLES = ["out.csv", "out.xlsx", "out.parquet"]
TEXTS = st.text("ab O#=-.\"',\t\r\n😀東に\u3000\u200b\u2028", max_size=12)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, match_run, t5):
    made = {"match": match_run}
    for task, rows in (("ner", toy.entity_rows(200)), ("qa", toy.question_rows(100))):
        config = toy.settings(t5, folder := tmp_path_factory.mktemp(task), rows) | {"task": task, "decoding": {}}
        gen.train(config, [*toy.QUICK_LEARNING, "ner.threshold=0.2" if task == "ner" else "qa.no_answer_threshold=1"])
        made[task] = folder / "run"
    return made


@pytest.fixture
def generate(cli, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(task, output, *more):
        toy.write_jsonl(Path("in.jsonl"), ROWS[task])
        return cli("generate", "--run", runs[task], "--input=in.jsonl", "--output", output, *more)

    return run


def table(name):
    return {"csv": pd.read_csv, "xlsx": pd.read_excel, "parquet": pd.read_parquet}[name.rpartition(".")[2]](name)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("task", "more"), [("qa", []), ("qa", ["qa.n_best=2"]), ("match", []), ("ner", ["--output-format=entities"])]
)
def test_a_table_has_flat_columns_and_scores_as_jsonl_does(generate, cli, runs, name, task, more):
    predictions = [row["prediction"] for row in generate(task, "-", *(more if task == "qa" else [])).rows]
    assert (generate(task, name, *more).status, generate(task, "out.jsonl").status) == (0, 0)
    scores = [each["score"] for own in predictions for each in (own if task == "ner" else [own])]
    assert scores
    assert table(name)["prediction_score"].dropna().tolist() == pytest.approx(scores, abs=1e-4)
    if task != "match":
        assert pd.api.types.is_numeric_dtype(table(name)["prediction_start"])
    scored = [cli("evaluate", "--run", runs[task], "--predictions", each).json for each in (name, "out.jsonl")]
    assert scored[0] == scored[1]
    assert not list(Path().glob(".*"))


def test_a_table_with_predictions_as_json_still_reads_back(generate, cli, runs):
    write_rows(Path("old.csv"), [generate("qa", "-").rows])
    generate("qa", "new.csv")
    assert json.loads(table("old.csv")["prediction"][0]).keys() == {"text", "start", "end", "score"}
    old, new = (cli("evaluate", "--run", runs["qa"], "--predictions", name).json for name in ("old.csv", "new.csv"))
    assert old == new


@pytest.mark.parametrize("name", TABLES)
def test_a_link_has_the_other_rows_id_and_every_command_writes_every_table(
    cli, match_run, config_file, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(f"id,name\nA1,{toy.FILLERS[0]}\nA2,\n")
    Path("b.csv").write_text(f"id,name\nB7,{toy.FILLERS[1]}\nB8,{toy.FILLERS[0]}\n")
    assert cli("dedupe", "--run", match_run, "--input=a.csv", "--against=b.csv", "--output", name).status == 0
    assert table(name).loc[0, ["link", "link_row", "link_score"]].tolist() == ["B8", 1, 1]
    assert table(name).loc[1, ["link", "link_row", "link_score"]].isna().all()
    assert cli("retrieve", "--config", config_file, "--output", name, "--overwrite", "retrieval.k=1").status == 0
    assert len(json.loads(table(name)["neighbours"][0])) == 1


@given(
    st.lists(
        st.text("=+-@'#_x0D<r>/ \t\r\n\x01\ufffe東😀", max_size=8) | st.sampled_from(["_x0041_", "#N/A", "007"]),
        min_size=1,
        max_size=4,
    )
)
def test_no_text_becomes_a_formula_and_each_comes_back(tmp_path_factory, texts):
    rows = [{"=a": text, "prediction": "p"} for text in texts]
    for name in ("a.xlsx", "a.parquet"):
        write_rows(path := tmp_path_factory.getbasetemp() / name, [rows])
        assert [record.fields for record in RowReader(bare_task("seq2seq")).records(path)] == rows
    assert {
        cell.data_type for row in load_workbook(path.with_suffix(".xlsx")).active for cell in row if cell.value
    } == {"s"}


def test_numbers_keep_their_digits_and_a_cell_that_excel_cannot_hold_loses_nothing(tmp_path):
    write_rows(tmp_path / "a.xlsx", [[{"id": 12345678901234567891, "count": 7, "mixed": 1}, {"mixed": "x"}]])
    assert next(load_workbook(tmp_path / "a.xlsx").active.iter_rows(2, values_only=True)) == (
        "12345678901234567891",
        7,
        1,
    )
    with pytest.raises(gen.GenError, match=r"'text' of row 1 is over .* kept as JSONL in (.*)\.$") as error:
        write_rows(tmp_path / "b.xlsx", [rows := [{"text": "a" * 40_000}]])
    assert toy.read_jsonl(Path(str(error.value).rpartition(" in ")[2][:-1])) == rows
    assert not (tmp_path / "b.xlsx").exists()


@pytest.mark.parametrize(
    "more", [["out.xlsx"], ["out.csv", "--output-format=entities"], ["out.json", "--output-format=label-studio"]]
)
def test_a_job_goes_on_after_a_kill_whatever_it_writes(generate, monkeypatch, more):
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 4)
    name, *options = more
    assert generate("ner", f"whole-{name}", *options).status == 0
    outcomes, calls = Predictor.outcomes, iter(range(2))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Predictor, "outcomes", lambda *given: (next(calls), outcomes(*given))[1])
        Path(name).write_text("an earlier output")
        generate("ner", name, *options, "--overwrite")
    assert "Going on after the 8 rows" in generate("ner", name, *options).err
    read = pd.read_json if name.endswith("json") else table
    assert read(name).equals(read(f"whole-{name}"))


def written_and_read(folder, task, format, fields, prediction):
    task, path = (
        bare_task(task, ["language=ja"]),
        folder / {"conll": "a.conll", "doccano": "a.jsonl"}.get(format, "a.json"),
    )
    output, item = OutputRows(task, path, format, explain=False), Item(task.row_type.model_validate(fields))
    rows = list(output.rows(1, fields, item, Outcome(prediction, "")))
    write_rows(spool := folder / "rows" if output.converter else path, [rows * 2])
    if output.converter:
        convert(spool, path, output.converter)
    first, second = (row for _, row in RowReader(task).file(path))
    assert first == second
    return first


@pytest.mark.parametrize("format", ["conll", "doccano", "label-studio"])
@given(parts=st.lists(TEXTS, min_size=1, max_size=5), question=TEXTS)
def test_pre_annotations_read_back_the_same(tmp_path_factory, format, parts, question):
    text, folder, spans = "".join(parts), tmp_path_factory.getbasetemp(), []
    for number in range(1, len(parts), 2):
        if parts[number].strip():
            start = len("".join(parts[:number]))
            span = EntitySpan(start=start, end=start + len(parts[number]), label="My label").stripped(text)
            spans.append(EntitySpan(**span._asdict(), text=text[span.start : span.end], score=0.5))
    row = written_and_read(folder, "ner", format, {"text": text, "entities": [], "id": 1}, spans)
    assert (row.text, row.gold_spans()) == (text, NerRow(text=text, entities=spans).gold_spans())

    answer = Answer(**spans[0].model_dump(exclude={"label"})) if spans else Answer(text="")
    row = written_and_read(folder, "qa", format, {"context": text, "question": question, "answer": "old"}, answer)
    assert row == QaRow(context=text, question=question, answer=answer.text, answer_start=answer.start)


@pytest.mark.parametrize("task", ["ner", "qa"])
@pytest.mark.parametrize(
    ("format", "name"), [("conll", "out.conll.gz"), ("doccano", "out.jsonl"), ("label-studio", "out.json")]
)
def test_a_run_finds_its_own_pre_annotations_right(generate, cli, runs, task, format, name):
    assert generate(task, name, "--output-format", format).status == 0
    assert cli("evaluate", "--run", runs[task], "--input", name).json["f1"] == 100
    assert generate(task, "-", "--output-format", format).out


@pytest.mark.parametrize(
    ("task", "more", "message"),
    [
        ("match", ["-", "--output-format=conll"], "not for the task match"),
        ("qa", ["-", "--output-format=entities"], "not for the task qa"),
        ("ner", ["-", "--output-format=docano"], "did you mean doccano"),
        ("ner", ["out.csv", "--output-format=doccano"], "no table"),
        ("ner", ["out.xlsx.gz"], "Name a plain file"),
    ],
)
def test_what_cannot_be_written_is_refused(generate, task, more, message):
    assert message in generate(task, *more).error
