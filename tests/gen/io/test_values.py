"""A missing value, a number and a list mean the same in every format, and pass through as they came."""

import json

import pandas as pd
import pytest

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for

ASKED = {"question": "when", "context": "In 1945, in Oslo"}
SAVED = {
    "frame": None,
    "dicts": None,
    "a.jsonl": lambda frame, path: path.write_text("\n".join(map(json.dumps, frame.to_dict("records")))),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "a.csv": pd.DataFrame.to_csv,
    "a.parquet": pd.DataFrame.to_parquet,
    "a.xlsx": pd.DataFrame.to_excel,
}


def read(task, frame, path):
    reader = RowReader(task_for(load_config({"task": task, "model": "", "output": "", "data": {"train": path}})))
    if not SAVED[path.name]:
        return reader.objects(frame if path.name == "frame" else frame.to_dict("records"), gold=True)
    SAVED[path.name](frame, path)
    return list(reader.split("train"))


@pytest.mark.parametrize("name", SAVED)
def test_a_column_of_years_with_a_gap(tmp_path, name):
    frame = pd.DataFrame([ASKED | {"answer": 1945, "answer_start": 3}, ASKED])
    assert [row.answers for row in read("qa", frame, tmp_path / name)] == [["1945"], []]


@pytest.mark.parametrize("name", SAVED)
def test_a_column_of_lists(tmp_path, name):
    frame = pd.DataFrame([ASKED | {"answer": ["Oslo", "in Oslo"]}, ASKED | {"answer": ["it's"]}])
    assert [row.answers for row in read("qa", frame, tmp_path / name)] == [["Oslo", "in Oslo"], ["it's"]]


def test_a_list_that_numpy_printed_is_refused(tmp_path):
    with pytest.raises(gen.GenError, match=r"line 2: .*looks like a list"):
        read("qa", pd.DataFrame([ASKED | {"answer": "['Oslo' 'in Oslo']"}]), tmp_path / "a.csv")


@pytest.mark.parametrize("answer", ["[1]", "['a']"])
def test_a_slice_that_looks_like_a_list_is_a_slice(tmp_path, answer):
    frame = pd.DataFrame([{"question": "?", "context": f"see {answer}", "answer": answer}])
    assert read("qa", frame, tmp_path / "a.csv")[0].answers == [answer]


@pytest.mark.parametrize("name", SAVED)
def test_a_number_is_its_text(tmp_path, name):
    (row,) = read("seq2seq", pd.DataFrame([{"source": 4.5, "target": 42}]), tmp_path / name)
    assert (row.source, row.target) == ("4.5", "42")


@pytest.mark.parametrize("wrap", ["{}", "[{}]"], ids=["lines", "array"])
def test_numbers_keep_their_digits_and_what_is_not_json_becomes_null(cli, run_folder, tmp_path, wrap):
    row = '{"source": "bal", "a": [12345678901234567.89, 1.50, 1e-7, 0.00000001, 1E400], "b": NaN, "c": -Infinity}'
    generate = ["generate", "--run", run_folder, "--input=-", "--output"]
    written = cli(*generate, "-", stdin=wrap.format(row)).out
    assert written.startswith(row.replace("NaN", "null").replace("-Infinity", "null")[:-1])
    cli(*generate, tmp_path / "a.csv", stdin=wrap.format(row))
    assert 'bal,"[12345678901234567.89, 1.50, 1e-7, 0.00000001, 1E400]",,,' in (tmp_path / "a.csv").read_text()


@pytest.mark.parametrize("field", ['"note": "\\ud83d"', '"note": [{"\\ud83d": 1}]'])
def test_half_an_emoji_in_any_field_is_a_bad_row(cli, run_folder, field):
    result = cli("generate", "--run", run_folder, "--input=-", "--output=-", stdin=f'{{"source": "bal", {field}}}')
    assert all(words in result.error for words in ("line 1", "surrogate", "--skip-bad-rows"))
