"""`data.templates`"""

import json

import pytest

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task
from tests import toy


def read(task, rows, *templates, gold=False):
    return RowReader(bare_task(task, [f"data.templates.{each}" for each in templates])).objects(rows, gold=gold)


@pytest.mark.parametrize(
    ("task", "field", "others"),
    [
        ("seq2seq", "source", {}),
        ("classify", "text", {}),
        ("ner", "text", {}),
        ("qa", "question", {"context": "c"}),
        ("qa", "context", {"question": "q"}),
        ("match", "left", {"right": "r"}),
    ],
)
def test_any_input_of_any_task_is_built_and_braces_in_the_data_stay(task, field, others):
    (row,) = read(
        task, [{"a.b": "{c} {0} {{", "c": 7.0, "d e": None} | others], f"{field}={{a.b}}: {{{{{{c}}}}}}|{{d e}}"
    )
    assert row.input_texts()[field] == "{c} {0} {{: {7}|"


def test_a_target_and_a_column_of_the_field_s_own_name():
    (row,) = read("seq2seq", [{"source": "AP", "body": "b"}], "source={source}: {body}", "target={body}!", gold=True)
    assert (row.source, row.target) == ("AP: b", "b!")


def test_a_row_may_bring_the_field_ready_made():
    assert read("seq2seq", [{"source": "whole"}], "source={a} {b}")[0].source == "whole"


@pytest.mark.parametrize(
    ("template", "row", "message"),
    [
        ("source={a} {b}", {"a": "x", "source": "s"}, "no field 'b'"),
        ("source={source} {b}", {"source": "s"}, "no field 'b'"),
        ("source={a}", {"a": ["x"]}, "needs a text or a number"),
        ("source={a.__class__}", {"a": "x"}, "no field 'a.__class__'"),
        ("source={a} {", {}, "a brace has no partner"),
        ("source=plain", {}, "names no column"),
        ("sorce={a}", {}, "did you mean source"),
        ("source.a=b", {}, "put the template in quotes"),
    ],
)
def test_mistakes(template, row, message):
    with pytest.raises(gen.GenError, match=message):
        read("seq2seq", [row], template)


@pytest.mark.slow
def test_every_command_builds_the_field_and_writes_only_the_file_s_columns(cli, config_file, tmp_path):
    rows = [{"outlet": "red", "body": row["source"], "target": row["target"]} for row in toy.rows(16)]
    file, output = toy.write_jsonl(tmp_path / "train.jsonl", rows), tmp_path / "out.csv"
    settings = ["data.templates.source={outlet}: {body}", f"data.test={file}"]
    assert "both fields and templates" in cli("check", "--config", config_file, *settings, "data.fields.source=a").error
    assert cli("compare", "--config", config_file, *settings, "--vary=retrieval.k=0,1", "--seeds=1").status == 0
    run = tmp_path / "run-compare/retrieval.k=0/seed-0"
    (written, *_) = cli("generate", "--run", run, "--input", file, "--output=-", "--explain").rows
    assert (written["model_input"], "source" in written) == (f"red: {rows[0]['body']}", False)
    assert cli("generate", "--run", run, "--input", file, "--output", output).status == 0
    stored, scored = (
        json.loads((run / "metrics.json").read_bytes())["test"],
        cli("evaluate", "--run", run, "--predictions", output).json,
    )
    assert scored["baselines"]["first_words"] == stored["baselines"]["first_words"]
