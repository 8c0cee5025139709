"""Layouts of the tasks that have no spans, and what `gen init` makes of them."""

import json
from pathlib import Path

import pytest

from gen import GenError
from gen.datasets.reader import RowReader
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy


@pytest.fixture
def drafted(cli, tmp_path, monkeypatch):
    """The config that `gen init` writes for the first file, and its training rows."""
    monkeypatch.chdir(tmp_path)

    def draft(files, *overrides):
        for name, content in files.items():
            Path(name).write_bytes(content.encode())
        result = cli("init", next(iter(files)), "--output=c.yaml", "--overwrite", *overrides)
        assert "The first row is read as" in result.err, result.err
        return (config := load_config("c.yaml")), list(RowReader(task_for(config)).split("train"))

    return draft


def test_magellans_columns_are_records(drafted):
    header = "_id,label,ltable_id,rtable_id,ltable_title,rtable_title,LTABLE_year,rtable_year\n"
    config, (row, _) = drafted({"a.csv": header + "0,1,5,9,Visio,MS Visio,2007,2007\n1,0,6,9,Word,MS Visio,,2007\n"})
    assert (config.task, row.left, row.right) == (
        "match",
        {"title": "Visio", "year": "2007"},
        {"title": "MS Visio", "year": "2007"},
    )


@pytest.mark.parametrize(
    ("source", "target"),
    [("source_text", "target_text"), ("Input Text", "outputText"), ("src", "tgt"), ("prompt", "reply")],
)
def test_names_count_before_lengths(drafted, source, target):
    config, _ = drafted({"a.csv": f"{target},{source}\nthe price of oil rose a lot,oil\n"})
    assert config.data.fields == {"source": source, "target": target}


@pytest.mark.parametrize(
    "content",
    [
        "id,text\n1,oil rose\n",
        "id,context,question,language\n1,oil rose on Monday,what rose,english\n",
        "context,question\noil rose on Monday,what rose\n",
        "id,name,description,price\n1,Acme kettle,A steel kettle of two litres,20\n",
        "name,city,street\nAcme,Leeds,High Street\n",
        "article,headline\noil rose on Monday,\n",
    ],
)
def test_a_file_with_no_gold_column_gets_no_config(cli, tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    error = cli("init", tmp_path / "a.csv").error
    assert "nothing can be learned" in error
    assert "gen generate" in error


def test_sentences_are_joined_and_the_best_reference_is_scored(drafted, cli, run_folder):
    rows = [{"source": ["Oil rose.", "雨だ。", "Tin fell."], "target": ["oil up", "tin down"]}]
    _, (row,) = drafted({"a.jsonl": json.dumps(rows[0])})
    assert (row.source, row.target) == ("Oil rose. 雨だ。Tin fell.", "oil up")
    (written,) = cli("generate", "--run", run_folder, "--input=-", "--output=-", stdin='{"source": "bal ban"}').rows
    toy.write_jsonl(Path("b.jsonl"), [{"source": ["bal", "ban"], "target": ["red", written["prediction"]]}])
    assert cli("evaluate", "--run", run_folder, "--input=b.jsonl").json["rouge1"] == 100
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        assert cli("generate", "--run", run_folder, "--input=b.jsonl", "--output", name).status == 0
        assert cli("evaluate", "--run", run_folder, "--predictions", name).json["rouge1"] == 100


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n"])
def test_parallel_files_are_read_line_by_line(drafted, saved):
    files = {"train.en": "It rains.\n\nIt snows.\n", "train.ja": "雨だ。\n\n雪だ。\n", "train.md": "notes"}
    config, rows = drafted({name: saved(text) for name, text in files.items()})
    assert (config.language, config.target_language, config.model) == ("en", "ja", "google/mt5-small")
    assert [(row.source, row.target) for row in rows] == [("It rains.", "雨だ。"), ("It snows.", "雪だ。")]
    both = task_for(load_config("c.yaml", ["data.train=[train.en, train.ja]"]))
    assert list(RowReader(both).split("train")) == rows


def test_parallel_files_that_are_ambiguous_or_of_two_lengths_are_refused(drafted, cli):
    config, _ = drafted({"train.en": "a b\nc d\n", "train.de": "e f\ng h\n", "train.fr": "i j\n"}, "target_language=de")
    assert "train.de or train.fr. Say which with target_language" in cli("init", "train.en").error
    with pytest.raises(GenError, match=r"train\.en, line 2: the other file has ended"):
        list(RowReader(task_for(config.model_copy(update={"target_language": "fr"}))).split("train"))


def test_mrqa(drafted):
    found = {"text": "oslo", "char_spans": [[12, 15]], "token_spans": [[3, 3]]}
    question = {"qid": "1", "question": "Where?", "answers": ["oslo"], "detected_answers": [found]}
    lines = [{"header": {"dataset": "x"}}, {"context": "Ann flew to Oslo", "context_tokens": [], "qas": [question] * 2}]
    config, rows = drafted({"a.jsonl": "\n".join(map(json.dumps, lines))})
    assert config.task == "qa"
    assert [(row.question, row.answer, row.answer_start) for row in rows] == [("Where?", ["Oslo", "oslo"], [12])] * 2


def test_check_shows_a_row_as_it_was_understood(cli, config_file, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": ["bal", "ban"], "target": "red"}])
    assert cli("check", "--config", config_file).json["first_row"] == {"source": "bal ban", "target": "red"}


def test_json_in_a_file_that_is_named_for_a_language_stays_json(drafted):
    _, (row,) = drafted({"train.ja": '{"source": "oil rose", "target": "up"}\n', "train.en": "{}"})
    assert (row.source, row.target) == ("oil rose", "up")
