"""A row's warnings, and blank rows, in every task and interface."""

import csv
import json

import pytest

import gen
from gen.tasks.registry import TASKS
from tests import toy

pytestmark = pytest.mark.slow

EMPTY = {"seq2seq": "", "classify": None, "ner": [], "qa": None, "match": None, "extract": None}
FIELD = {"seq2seq": "source", "classify": "text", "ner": "text", "qa": "context", "match": "left", "extract": "text"}
NO_GOLD = {"ner": {"entities": []}, "qa": {"answer": []}}
BLANKS = ["", " ", "\u3000\n", "\u200b\ufeff"]


def with_blank_rows(task, rows):
    return [rows[0], *(rows[0] | {FIELD[task]: text} | NO_GOLD.get(task, {}) for text in BLANKS), *rows[1:]]


@pytest.mark.parametrize("task", TASKS)
def test_a_blank_row_has_an_empty_prediction_and_changes_no_other(run_of, task):
    folder, rows = run_of(task)
    run = gen.load(folder)
    found = run.predict(with_blank_rows(task, rows), scores=True, explain=True)
    assert [(row["prediction"], row["warnings"], row["score"]) for row in found[1:5]] == [
        (EMPTY[task], ["blank"], None)
    ] * len(BLANKS)
    assert [row["prediction"] for row in [found[0], *found[5:]]] == run.predict(rows)
    assert not any("blank" in row["warnings"] for row in [found[0], *found[5:]])
    assert run.predict(with_blank_rows(task, rows)[1:2]) == [EMPTY[task]]


@pytest.mark.parametrize("task", TASKS)
def test_an_ensemble_handles_blank_rows_too(run_of, task):
    folder, rows = run_of(task)
    found = gen.load([folder, folder]).predict(with_blank_rows(task, rows)[:2], scores=True)
    assert (found[1]["prediction"], found[1]["warnings"]) == (EMPTY[task], ["blank"])
    assert "blank" not in found[0]["warnings"]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize("task", TASKS)
def test_a_file_with_blank_rows_scores_as_its_input_does(cli, run_of, tmp_path, task, ending):
    folder, rows = run_of(task)
    rows = toy.write_jsonl(tmp_path / "in.jsonl", with_blank_rows(task, rows))
    output = tmp_path / f"out.{ending}"
    assert "4 rows are blank" in cli("generate", "--run", folder, "--input", rows, "--output", output).err
    direct = cli("evaluate", "--run", folder, "--input", rows).json
    from_file = cli("evaluate", "--run", folder, "--predictions", output).json
    names = [*TASKS[task].metric_type.names, "rows"]
    assert [from_file[name] for name in names] == [direct[name] for name in names]


def test_a_table_has_the_warnings_as_words(cli, run_of, tmp_path):
    folder, rows = run_of("classify")
    rows = [rows[0], {"text": ""}, {"text": "bal " * 2000}]
    output = tmp_path / "out.csv"
    cli("generate", "--run", folder, "--input", toy.write_jsonl(tmp_path / "in.jsonl", rows), "--output", output)
    table = list(csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["warnings"] for row in table] == ["", "blank", "truncated"]
    assert (table[1]["prediction"], table[1]["prediction_score"]) == ("", "")


@pytest.mark.parametrize(
    ("task", "field"), [("classify", "text"), ("qa", "question"), ("match", "left"), ("match", "right")]
)
def test_a_truncated_row_says_so_in_a_file_and_in_python(cli, run_of, task, field):
    folder, (row, *_) = run_of(task)
    rows = [row, row | {field: " ".join(toy.WORDS * 3)}]
    written = cli("generate", "--run", folder, "--input=-", "--output=-", stdin="\n".join(map(json.dumps, rows))).rows
    assert [row["warnings"] for row in written] == [[], ["truncated"]]
    assert [row["warnings"] for row in gen.load(folder).predict(rows, scores=True)] == [[], ["truncated"]]


def test_a_template_of_blank_columns_is_blank(run_of):
    run = gen.load(run_of("classify")[0], ["data.templates.text={title}: {body}"])
    found = run.predict([{"title": "", "body": " "}, {"title": "", "body": "red"}], scores=True)
    assert [row["warnings"] for row in found] == [["blank"], []]


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("seq2seq", toy.rows(16)),
        ("classify", toy.labelled_rows(16)),
        ("ner", toy.entity_rows(16)),
        ("qa", toy.question_rows(16)),
        ("match", toy.pair_rows(80)),
    ],
)
def test_training_scores_blank_dev_and_test_rows(t5, tmp_path, task, rows):
    scored = toy.write_jsonl(tmp_path / "scored.jsonl", with_blank_rows(task, rows[:4]))
    config = toy.settings(t5, tmp_path, rows) | {"task": task, "lengths": {}}
    engine = ["decoding.engine=ctranslate2"] if task == "seq2seq" else []  # which a real model gets by default
    gen.train(config, [f"data.dev={scored}", f"data.test={scored}", *engine])
    metrics = json.loads((tmp_path / "run/metrics.json").read_bytes())
    assert (metrics["dev"]["rows"], metrics["test"]["rows"]) == (8, 8)


def test_a_missing_prediction_is_refused_unless_the_row_is_blank(cli):
    row = json.dumps({"text": "red", "label": "a", "prediction": None})
    assert "field 'prediction'" in cli("evaluate", "--task", "classify", "--predictions=-", stdin=row).error
