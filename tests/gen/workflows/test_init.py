import pandas as pd
import pytest
from ruamel.yaml import YAML

from gen.datasets.reader import RowReader
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy

JAPANESE = "ID,見出し,本文\n1,東京で大雨,東京では昨日から強い雨が降り続いています。\n"


@pytest.mark.parametrize(
    ("name", "content", "task", "fields"),
    [
        ("a.jsonl", '{"source": "a", "target": "a long text"}', "seq2seq", {}),
        (
            "a.csv",
            "Export\nid,source,Story: 1,#null\n1,AP,oil rose a lot,crude up\n",
            "seq2seq",
            {"source": "Story: 1", "target": "#null"},
        ),
        (
            "a.csv",
            "article,headline,paid\nthe price of oil rose,up,1\n",
            "seq2seq",
            {"source": "article", "target": "headline"},
        ),
        ("a.txt", "Paris\tB-LOC\nis\tO\n", "ner", {}),
        ("a.jsonl", '{"body": "Paris", "tags": [[0, 5, "LOC"]]}', "ner", {"text": "body", "entities": "tags"}),
        (
            "a.csv",
            "textID,text,part,mood\nab1,so sad today,sad,negative\n",
            "qa",
            {"question": "mood", "context": "text", "answer": "part"},
        ),
        (
            "a.json",
            '{"data": [{"paragraphs": [{"context": "a", "qas": [{"question": "b", "answers": []}]}]}]}',
            "qa",
            {"answer": "answers"},
        ),
        ("a.txt", "COL n VAL a\tCOL n VAL b\t1\n", "match", {}),
        ("a.csv", "left_name,right_name,label\na,b,0\n", "match", {}),
        (
            "a.tsv",
            "q1\tq2\tis_duplicate\nwhy\thow\t0\n",
            "match",
            {"left": "q1", "right": "q2", "label": "is_duplicate"},
        ),
    ],
)
def test_the_config_reads_the_file(cli, tmp_path, name, content, task, fields):
    (tmp_path / name).write_text(content)
    assert f"Assumed task {task}" in cli("init", tmp_path / name, "--output", tmp_path / "c.yaml").err
    config = load_config(tmp_path / "c.yaml")
    assert (config.task, config.data.fields, config.language) == (task, fields, "en")
    assert len(list(RowReader(task_for(config)).split("train"))) == 1


def test_japanese_from_excel_gets_its_encoding_language_and_model(cli, tmp_path):
    for name in ("train.csv", "valid.csv"):
        (tmp_path / name).write_text(JAPANESE, encoding="cp932")
    assert "data.encoding=cp932" in cli("init", tmp_path / "train.csv").error
    config = load_config(YAML(typ="safe").load(cli("init", tmp_path / "train.csv", "data.encoding=cp932").out))
    assert (config.language, config.model, config.data.dev) == (
        "ja",
        "FacebookAI/xlm-roberta-base",
        [tmp_path / "valid.csv"],
    )
    assert [row.target for row in RowReader(task_for(config)).split("dev")] == ["東京で大雨"]


def test_the_time_and_the_device_are_written_and_pick_the_model(cli, tmp_path):
    (tmp_path / "a.csv").write_text("left,right,label\nAcme,Acme Ltd,1\n", encoding="utf-8")
    given = (["training.minutes=0.01", "device=cpu"], ["device=cuda"])
    short, long = (load_config(YAML(typ="safe").load(cli("init", tmp_path / "a.csv", *each).out)) for each in given)
    assert (short.training.minutes, short.model) == (0.01, "cross-encoder/ms-marco-MiniLM-L6-v2")
    assert (long.device, long.model) == ("cuda", "FacebookAI/roberta-base")


@pytest.mark.parametrize(
    ("labels", "rows", "language", "model"),
    [
        (12, 10, "en", "all-mpnet"),
        (12, 10, "ja", "multilingual-MiniLM"),
        (3, 10, "en", "flan-t5"),
        (12, 40, "en", "all-mpnet"),
        (100, 40, "en", "all-mpnet"),
    ],
)
def test_many_labels_get_a_sentence_encoder(cli, tmp_path, labels, rows, language, model):
    written = [{"text": f"question {row}", "label": f"intent_{row % labels}"} for row in range(labels * rows)]
    out = cli("init", toy.write_jsonl(tmp_path / "a.jsonl", written), f"language={language}", "device=cuda").out
    assert model in load_config(YAML(typ="safe").load(out)).model


def test_unlabelled_rows_and_an_existing_config_are_refused(cli, tmp_path, config_file):
    pd.DataFrame({"text": ["a b"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert "has the fields 'text'" in cli("init", tmp_path / "a.xlsx").error
    assert (
        "already exists"
        in cli("init", toy.write_jsonl(tmp_path / "a.jsonl", toy.rows(3)), "--output", config_file).error
    )


def test_only_the_chosen_task_says_how_it_reads_the_file(cli, tmp_path):
    (tagged := tmp_path / "tagged.conll").write_text("Paris\tB-LOC\nis\tO\n")
    (titled := tmp_path / "titled.csv").write_text("Export\nid,source,target\n1,oil rose a lot,crude up\n")
    assert "is read as questions" not in cli("init", tagged).err
    assert cli("init", titled).err.count("is read as the header") == 1
