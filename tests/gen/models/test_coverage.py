"""A model is not asked about text that it cannot read."""

import csv
import json

import pytest

import gen
from tests import toy

JAPANESE, READABLE = toy.japanese_rows()[:3], toy.rows(4)


@pytest.mark.parametrize("run", ["run_folder", "match_run"])
def test_rows_in_an_unknown_script_are_refused(cli, request, tmp_path, run):
    run, file = request.getfixturevalue(run), toy.write_jsonl(tmp_path / "a.jsonl", JAPANESE)
    for arguments in (
        ["generate", "--input", file, "--output", tmp_path / "o"],
        ["generate", "--input=-", "--output=-"],
        ["evaluate", "--input", file],
    ):
        assert "cannot read this data" in cli(*arguments, "--run", run, stdin=file.read_text()).error
    assert not (tmp_path / "o").exists()
    with pytest.raises(gen.GenError, match="cannot read this data"):
        gen.load(run).predict(JAPANESE)


@pytest.mark.parametrize("input", ["-", "a.jsonl"])
def test_a_single_such_row_is_marked_and_counted(cli, run_folder, tmp_path, monkeypatch, input):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 5)
    rows = [*READABLE, {"source": "<3"}, {"source": "東京で大雨" * 99}]
    stdin = toy.write_jsonl(tmp_path / "a.jsonl", rows).read_text()
    result = cli("generate", "--run", run_folder, "--input", input, "--output=-", stdin=stdin)
    assert [row.get("unreadable") for row in result.rows] == [None] * 5 + [True]
    assert "1 row is mostly unknown" in result.err
    assert cli("generate", "--run", run_folder, "--input", input, "--output=a.csv", stdin=stdin).status == 0
    assert (tmp_path / "a.csv").read_text().splitlines()[-1].endswith(",true")


def test_python_is_told_which_rows(run_folder, capsys):
    gen.load(run_folder).predict([*READABLE, JAPANESE[0]])
    assert "rows[4]" in capsys.readouterr().err


def test_such_a_test_file_is_refused_before_training(cli, config_file, tmp_path):
    test = toy.write_jsonl(tmp_path / "test.jsonl", JAPANESE)
    assert "cannot read this data" in cli("train", "--config", config_file, f"data.test={test}").error
    assert "refused" in json.loads(cli("check", "--config", config_file, f"data.test={test}").out)
    assert not (tmp_path / "run").exists()


def test_a_late_row_that_loses_one_word_is_marked_in_a_table(cli, run_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 2)
    rows = [*READABLE, {"source": f"東 {READABLE[0]['source']}"}]
    file = toy.write_jsonl(tmp_path / "a.jsonl", rows)
    assert cli("generate", "--run", run_folder, "--input", file, "--output", tmp_path / "a.csv").status == 0
    written = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    marks = [(row["warnings"].endswith("unreadable"), row["unreadable"] == "true") for row in written]
    assert marks == [(False, False)] * len(READABLE) + [(True, True)]
