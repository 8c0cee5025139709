"""A blank or missing input is not trained on, and gets an empty prediction."""

import json

import pandas as pd
import pytest

import gen
from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits, read_rows
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy

TASKS = {
    "seq2seq": (toy.rows, "source", {}),
    "classify": (toy.labelled_rows, "text", {}),
    "ner": (toy.entity_rows, "text", {"entities": []}),
    "qa": (toy.question_rows, "context", {}),
    "match": (toy.pair_rows, "right", {}),
}


@pytest.mark.parametrize("weights", ["null", "[2]"])
@pytest.mark.parametrize("task", TASKS)
def test_blank_rows_are_left_out_of_training(tmp_path, task, weights):
    make_rows, field, gold = TASKS[task]
    rows = make_rows(8)
    rows[1] |= gold | {field: " \u200b"}
    rows[5] |= gold | {field: None}
    config = load_config(toy.settings("t5", tmp_path, rows) | {"task": task}, [f"data.weights={weights}"])
    reader = RowReader(task_for(config))
    read = read_rows(reader)
    path = config.data.train[0]
    assert read.notes == [
        f"2 rows have an empty {field}, and are left out of training: {path}, line 2; {path}, line 6."
    ]
    repeats = 1 if weights == "null" else 2
    for split, kept in ((read, (0, 2, 3, 4, 6, 7)), (read.for_fold({0, 1, 2}), (3, 4, 6, 7))):
        trained = [item.row for item in Splits(reader, split).training_items()]
        assert trained == [read.train[position] for position in kept] * repeats


def test_check_and_train_name_the_empty_rows(t5, tmp_path):
    rows = toy.rows(8)
    rows[1]["source"] = ""
    rows[2]["target"] = ""
    config = toy.settings(t5, tmp_path, rows)
    report = gen.check(config)
    gen.train(config)
    assert report["train"]["rows"] == 7
    for notes in (report["notes"], (tmp_path / "run/train.log").read_text().splitlines()):
        assert any("1 row has an empty source" in note and note.endswith("line 2.") for note in notes)
        assert any("has an empty target" in note and "line 3. The model" in note for note in notes)


def test_only_blank_rows_are_refused(t5, tmp_path):
    with pytest.raises(gen.GenError, match="nothing to learn from"):
        gen.train(toy.settings(t5, tmp_path, [{"source": "", "target": "red"}]))


@pytest.mark.parametrize("task", TASKS)
def test_a_missing_value_is_a_blank_input_in_python_and_in_files(cli, run_of, task):
    make_rows, field, gold = TASKS[task]
    folder = run_of(task)[0]
    run = gen.load(folder)
    rows = make_rows(2)
    rows[0] |= gold | {field: None}
    for given in (rows, pd.DataFrame([rows[0] | {field: float("nan")}, rows[1]])):
        assert ["blank" in result["warnings"] for result in run.predict(given, scores=True)] == [True, False]
    assert run.evaluate(rows)["rows"] == 2
    written = cli("generate", "--run", folder, "--input=-", "--output=-", stdin=json.dumps(rows[0]))
    assert written.rows[0]["warnings"] == ["blank"]
    assert cli("evaluate", "--run", folder, "--predictions=-", stdin=written.out).json["rows"] == 1
    with pytest.raises(gen.GenError, match="no field"):
        run.predict([{name: value for name, value in rows[0].items() if name != field}])


@pytest.mark.parametrize("task", TASKS)
def test_a_row_of_a_dataframe_is_one_row(run_of, task):
    run = gen.load(run_of(task)[0])
    frame = pd.DataFrame(TASKS[task][0](2)).rename(columns=str.title)
    assert run.predict(frame.iloc[1]) == run.predict(frame[1:])[0]


def test_a_column_of_a_dataframe_is_many_rows(run_of):
    run = gen.load(run_of("classify")[0], "decoding.batch_size=2")
    frame = pd.DataFrame({"text": ["red", None, "green"]}, index=["text", "label", "other"])
    assert [prediction is None for prediction in run.predict(frame["text"])] == [False, True, False]
    with pytest.raises(gen.GenError, match="rows is None, which holds no rows"):
        run.predict(None)
