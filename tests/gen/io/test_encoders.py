import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gen import GenError
from gen.datasets.reader import RowReader
from gen.io.encoders import RowEncoder
from gen.io.tables import unguarded
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy

CSV = Path("a.csv")


@given(st.lists(st.text("=+-@＝' \t\r\n\",1a東", max_size=5), min_size=1, max_size=5))
def test_no_cell_is_a_formula_and_each_comes_back(texts):
    data = RowEncoder(CSV).encode([{"=id": 1, "text": text} for text in texts])
    assert data.startswith("\ufeff'=id,text\r\n".encode())
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    for row in rows:
        assert not row["text"].lstrip().startswith(tuple("=+-@＝")) or row["text"][1:].isdigit()
    assert [unguarded(row["text"]) for row in rows] == texts


TEXTS = st.text("=+-@＝' \t\r\n\",;|1a東\ufeff\u2028\\", max_size=6)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    rows=st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4),
    name=st.sampled_from(["a.csv", "a.tsv", "a.tab", "a.csv.gz", "a.jsonl", "a.jsonl.gz"]),
    added=st.sampled_from(["prediction", "neighbours", "cluster", "link"]),
    task=st.sampled_from(["seq2seq", "ner", "qa", "match"]),
    format=st.sampled_from([None, "plain-tsv"]),
)
def test_what_is_written_reads_back_the_same(tmp_path_factory, rows, name, added, task, format):
    path, written = tmp_path_factory.getbasetemp() / name, [{"@a": a, "text": b, added: "7"} for a, b in rows]
    path.write_bytes(RowEncoder(path).encode(written))
    reader = RowReader(
        task_for(load_config({"task": task, "model": "", "output": "", "data": {"train": "", "format": format}}))
    )
    assert [record.fields for record in reader.records(path)] == written


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_an_apostrophe_in_a_users_own_table_is_text(cli, run_folder, tmp_path, mark):
    (tmp_path / "a.csv").write_text(f"{mark}source,note\r\nbal,'@bo\r\n")
    assert cli("generate", "--run", run_folder, "--input", tmp_path / "a.csv", "--output=-").rows[0]["note"] == "'@bo"


def test_a_field_that_comes_too_late_for_the_header_is_not_dropped():
    encoder = RowEncoder(CSV)
    encoder.encode([{"a": 1}])
    with pytest.raises(GenError, match="no column for 'b'"):
        encoder.encode([{"a": 1, "b": 2}])


@pytest.mark.slow
@pytest.mark.parametrize("run", ["run_folder", "match_run"])
def test_a_table_of_predictions_is_scored_like_jsonl(cli, request, tmp_path, monkeypatch, run):
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 4)
    rows, run = toy.rows(9, seed=4) if run == "run_folder" else toy.pair_rows(9), request.getfixturevalue(run)
    rows[-1]["late"] = "=x"
    file, scores = toy.write_jsonl(tmp_path / "in.jsonl", rows), []
    for name in ("out.jsonl", "out.csv", "out.tsv.gz"):
        assert cli("generate", "--run", run, "--input", file, "--output", tmp_path / name, "--explain").status == 0
        scores.append(cli("evaluate", "--run", run, "--predictions", tmp_path / name).json)
    assert scores[0] == scores[1] == scores[2]
