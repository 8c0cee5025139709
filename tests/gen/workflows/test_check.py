import json

import pytest

from tests import toy


def test_it_reports_cuts_characters_duplicates_and_inputs_and_trains_nothing(cli, config_file, tmp_path):
    rows = [*toy.rows(20), {"source": "bal " * 50, "target": "red 😀"}]
    toy.write_jsonl(tmp_path / "train.jsonl", rows)
    test = toy.write_jsonl(
        tmp_path / "test.jsonl", [rows[0] | {"source": rows[0]["source"].upper()}, *toy.rows(2, seed=5)]
    )
    plain = ["retrieval.k=1", "seq2seq.grounded=false"]  # so that a neighbour's target is shown whole
    for _ in ("fresh", "from the cache"):
        report = cli("check", "--config", config_file, f"data.test={test}", *plain).json
        assert (report["train"]["rows"], report["test"]["rows"], report["test"]["also_in_train"]) == (21, 3, 1)
        assert report["train"]["tokens"]["source"]["longest"] == 50
        assert any("truncated 1 source " in note for note in report["notes"])
        assert report["choices"]["tokenizer.added_characters"]["value"] == "😀"
    found = cli("retrieve", "--config", config_file, "--output", "-", "retrieval.k=1").rows[:3]
    assert report["model_inputs"] == [f"{row['source']} {row['neighbours'][0]['target']}</s>" for row in found]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("task", "rows", "labels"),
    [
        ("ner", toy.entity_rows(20), {"PER", "LOC"}),
        ("qa", toy.question_rows(20), {"answered", "no answer"}),
        ("match", toy.pair_rows(60), {"match", "no match"}),
    ],
)
def test_every_task_counts_its_labels(cli, bart, tmp_path, task, rows, labels):
    (tmp_path / "c.yaml").write_text(
        json.dumps(toy.settings(bart, tmp_path, rows) | {"task": task, "lengths": {"source": 60, "target": 8}})
    )
    report = cli("check", "--config", tmp_path / "c.yaml").json
    assert (report["train"]["labels"].keys(), len(report["model_inputs"])) == (labels, 3)


def test_data_that_training_would_refuse_is_still_described(cli, config_file, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "東京で大雨", "target": "大雨"}])
    result = cli("check", "--config", config_file)
    assert "cannot write this data" in result.error
    assert json.loads(result.out)["train"]["rows"] == 1
