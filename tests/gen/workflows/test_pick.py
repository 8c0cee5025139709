import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task
from gen.tasks.registry import TASKS
from gen.workflows.pick.pool import task_rows
from gen.workflows.pick.selection import uncertain_and_varied, varied
from tests import toy

TOPICS = {
    "card": ("my card has not arrived", 20),
    "fee": ("why was I charged a fee", 14),
    "pin": ("PINを忘れました", 12),
}
POOL = [
    {"message": f"{text} {number}", "topic": topic}
    for topic, (text, count) in TOPICS.items()
    for number in range(count)
]
NO_ENCODER = ("--encoder", "none")


@pytest.fixture
def pool(tmp_path):
    return toy.write_jsonl(tmp_path / "pool.jsonl", POOL)


@pytest.mark.parametrize(
    "encoder", ["none", pytest.param("sentence-transformers/all-MiniLM-L6-v2", marks=pytest.mark.slow)]
)
def test_without_a_run_every_topic_is_picked_and_the_largest_first(cli, pool, encoder):
    rows = cli("pick", "--input", pool, "--count", 3, "--output", "-", "--encoder", encoder).rows
    assert [row["topic"] for row in rows] == list(TOPICS)
    assert all(row in POOL for row in rows)


def test_blank_repeated_and_excluded_rows_are_not_picked(cli, tmp_path):
    (lines := tmp_path / "pool.csv").write_text('id,text\n1,red\n2," "\n3,RED\n4,blue\n5,green\n')
    done = toy.write_jsonl(tmp_path / "done.jsonl", [{"text": "blue", "label": "x"}])
    result = cli("pick", "--input", lines, "--count", 5, "--output", "-", "--exclude", done, *NO_ENCODER)
    assert sorted(row["id"] for row in result.rows) == ["1", "5"]
    assert "only 2 rows can be picked" in result.err


def test_rows_that_have_tags_are_not_picked_and_a_tagged_output_is_not_replaced(cli, tmp_path):
    (sheet := tmp_path / "pool.csv").write_text("text,tags\nred,\nred,a;b\nblue,a\ngreen,\npink,[]\n")
    pick = ["pick", "--input", sheet, "--count", 5, *NO_ENCODER]
    assert sorted(row["text"] for row in cli(*pick, "--output=-").rows) == ["green", "pink"]
    (output := tmp_path / "next.csv").write_text("text,tags\ngreen,b\n")
    assert "never replaced" in cli(*pick, "--output", output, "--overwrite").error


@pytest.mark.parametrize(
    ("task", "settings"),
    [("extract", ["extract.fields=[label]"]), ("classify", []), ("classify", ["classify.multi_label=true"])],
)
def test_a_run_tells_which_rows_have_labels(tmp_path, task, settings):
    (sheet := tmp_path / "pool.csv").write_text("text,label\nred,\nblue,a\ngreen, \n")
    rows = task_rows(RowReader(bare_task(task, settings)), sheet)
    assert [row.has_label for row in rows] == [False, True, False]


@pytest.mark.slow
def test_the_empty_rows_of_the_runs_own_sheet_are_picked(cli, run_of, tmp_path):
    folder, rows = run_of("extract")
    rows = rows[:4] + [row | dict.fromkeys(toy.FIELDS) for row in rows[4:]]
    sheet = toy.write_jsonl(tmp_path / "sheet.jsonl", rows)
    shutil.copytree(folder, run := tmp_path / "run")
    config = YAML(typ="safe", pure=True).load(run / "config.yaml")
    config["data"]["train"] = str(sheet)
    config["extract"]["empty_rows"] = "unlabelled"
    (run / "config.yaml").write_text(json.dumps(config))
    picked = cli("pick", "--run", run, "--input", sheet, "--count", 9, "--output=-").rows
    assert sorted(map(rows.index, picked)) == [4, 5, 6, 7]


def test_plain_lines_are_picked_with_their_numbers(cli, tmp_path):
    (lines := tmp_path / "pool.txt").write_text("my card is late\n")
    rows = cli("pick", "--input", lines, "--count", 1, "--output", "-", *NO_ENCODER).rows
    assert rows == [{"line": 1, "text": "my card is late"}]


def test_a_large_input_is_sampled_from_its_whole_length(cli, pool):
    result = cli("pick", "--input", pool, "--count", 15, "--pool", 15, "--output", "-", *NO_ENCODER)
    assert "a random 15 of the 46" in result.err
    assert max(map(POOL.index, result.rows)) > 30


def test_rows_with_one_vector_still_make_up_the_count():
    assert sorted(varied(np.zeros((3, 2)), 3, seed=0)) == [0, 1, 2]


def test_uncertain_rows_are_picked_but_not_all_of_one_kind():
    texts = [row["message"] for row in POOL]
    confidences = [0.1] * 12 + [0.99] * 8 + [0.3] * 11 + [0.99] * 15
    picked = uncertain_and_varied(texts, confidences, 2, seed=0)
    assert Counter(confidences[index] for index in picked) == {0.1: 1, 0.3: 1}


def test_a_file_that_has_been_labelled_is_never_replaced(cli, pool, tmp_path):
    pick = [
        "pick",
        "--input",
        pool,
        "--count",
        3,
        "--output",
        output := tmp_path / "next.csv",
        "--overwrite",
        *NO_ENCODER,
    ]
    assert cli(*pick).status == cli(*pick).status == 0
    pd.read_csv(output).assign(label=["x", "", ""]).to_csv(output, index=False)
    assert "never replaced" in cli(*pick).error
    assert "label" in output.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--field", "mesage"], "did you mean message"),
        (["--output-format", "doccano"], "Add --run"),
        (["--encoder", "./missing"], "--encoder"),
    ],
)
def test_mistakes_are_refused(cli, pool, options, message):
    assert message in cli("pick", "--input", pool, "--count", 3, "--output", "-", *options).error


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_run_of_any_task_picks_rows_that_it_is_less_confident_of(cli, run_of, tmp_path, task):
    folder, rows = run_of(task)
    options = ["--run", folder, "--input", toy.write_jsonl(tmp_path / "rows.jsonl", rows), "--output", "-"]
    everything = cli("pick", *options, "--count", 999, "--output-format", "predictions", "review.threshold=0").rows
    confidences = [row["confidence"] for row in everything]
    (picked,) = cli("pick", *options, "--count", 1).rows
    assert picked in rows
    assert (
        gen.load(folder, "review.threshold=0").predict(picked, scores=True)["confidence"]
        <= np.median(confidences) + 1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(("format", "name"), [("label-studio", "next.json"), ("doccano", "next.jsonl")])
def test_pre_annotations_read_back_as_labels_and_training_rows_are_not_picked(cli, run_of, tmp_path, format, name):
    folder, rows = run_of("classify")
    pool = toy.write_jsonl(tmp_path / "pool.jsonl", [*toy.labelled_rows(60), *rows])
    output = tmp_path / name
    result = cli("pick", "--run", folder, "--input", pool, "--count", 99, "--output", output, "--output-format", format)
    assert "60 rows are already labelled" in result.err
    scores = cli("evaluate", "--run", folder, "--input", output).json
    assert (scores["rows"], scores["accuracy"]) == (len(rows), 100)
    if format == "label-studio":
        assert json.loads(output.read_text())[0]["predictions"][0]["result"][0]["type"] == "choices"
