import json

import pytest

from tests import toy


def test_a_run_scores_as_its_written_predictions_do(cli, run_folder, tmp_path):
    rows = [{"article": row["source"], "headline": row["target"]} for row in toy.rows(20, seed=9)]
    test, written = toy.write_jsonl(tmp_path / "test.jsonl", rows), tmp_path / "written.jsonl"
    metrics = cli("evaluate", "--run", run_folder, "--input", test).json
    cli("generate", "--run", run_folder, "--input", test, "--output", written, "--explain")
    assert 0 < metrics["rouge1"] < 100
    assert cli("evaluate", "--run", run_folder, "--predictions", written).json == metrics
    fields = "data.fields={source: article, target: headline}"
    assert cli("evaluate", "--task", "seq2seq", "--predictions", written, fields).json == metrics


@pytest.mark.parametrize("k", [0, 2])
def test_both_baselines_stand_beside_the_score(cli, run_folder, k):
    # The toy target is the start of its source, and a training row is nearest to itself with one more word.
    row = json.dumps(toy.rows(1)[0] | {"source": toy.rows(1)[0]["source"] + " red"})
    baselines = cli("evaluate", "--run", run_folder, "--input", "-", f"retrieval.k={k}", stdin=row).json["baselines"]
    assert {name: scores["rouge1"] for name, scores in baselines.items()} == {
        "first_words": 100,
        "nearest_neighbour": 100,
    }


def test_predictions_are_scored_in_their_language(cli):
    row = json.dumps({"target": "東京で大雨", "prediction": "大阪で大雨"})
    metrics = cli("evaluate", "--task", "seq2seq", "--language", "ja", "--predictions", "-", stdin=row).json
    assert (metrics["rouge1"], metrics["rows"]) == (66.67, 1)
    assert "ipadic" in metrics["signature"]


@pytest.mark.parametrize(("stem", "rouge1", "stemmer"), [("false", 50, "stem:no"), ("true", 100, "stem:porter")])
def test_english_may_be_stemmed(cli, stem, rouge1, stemmer):
    row = json.dumps({"target": "oil rises", "prediction": "oil rising"})
    metrics = cli("evaluate", "--task", "seq2seq", "--predictions", "-", f"seq2seq.stem_rouge={stem}", stdin=row).json
    assert metrics["rouge1"] == rouge1
    assert stemmer in metrics["signature"]


@pytest.mark.parametrize(
    ("stdin", "message"),
    [
        ("", "no rows"),
        ('{"target": "a"}', "line 1: no field 'prediction'"),
        ('{"prediction": "a"}', "line 1: no field 'target'"),
        ('{"target": "a", "prediction": null}', "line 1: field 'prediction'"),
    ],
)
def test_bad_predictions_are_named(cli, stdin, message):
    assert message in cli("evaluate", "--task", "seq2seq", "--predictions", "-", stdin=stdin).error


def test_options_that_do_not_go_together_are_explained(cli):
    assert "give --run DIR with --input FILE" in cli("evaluate", "--task", "seq2seq", "--input", "-").error


def test_bad_predictions_can_be_skipped(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"target": "a", "prediction": "a"}, {"target": "a"}, {"prediction": "a"}, {"target": "a", "prediction": []}]
    file = toy.write_jsonl(tmp_path / "a.jsonl", rows)
    assert cli("evaluate", "--task=seq2seq", "--predictions", file, "--skip-bad-rows").json["rows"] == 1
    assert [row["row"] for row in toy.read_jsonl(tmp_path / "a.jsonl.bad-rows.jsonl")] == rows[1:]


def test_a_users_own_column_of_neighbours_is_not_read(cli):
    row = json.dumps({"target": "a", "prediction": "a", "neighbours": "Sweden, Finland"})
    assert cli("evaluate", "--task=seq2seq", "--predictions=-", stdin=row).json["rouge1"] == 100
