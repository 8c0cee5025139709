"""Review and alternatives, in every task and interface."""

import json
import shutil
import sys

import pytest

import gen
from gen.tasks.registry import TASKS
from tests import toy
from tests.gen.serving.conftest import serving

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", TASKS)
def test_every_interface_marks_the_same_rows(cli, run_of, tmp_path, task):
    folder, rows = run_of(task)
    alone = "retrieval.k=0"  # `gen evaluate` would hide a training row from itself
    found = gen.load(folder, [alone, "review.threshold=0"]).predict(rows, scores=True)
    confidences = [row["confidence"] for row in found]
    threshold = (min(confidences) + max(confidences)) / 2
    expected = [confidence < threshold for confidence in confidences]
    assert 0 <= min(confidences) < max(confidences) <= 1
    review = [alone, f"review.threshold={threshold}"]
    assert [row["needs_review"] for row in gen.load([folder, folder], review).predict(rows, scores=True)].count(False)
    file = toy.write_jsonl(tmp_path / "rows.jsonl", rows)
    written = cli("generate", "--run", folder, "--input", file, "--output", "-", *review).rows
    assert [row["needs_review"] for row in written] == expected
    with serving(folder, overrides=review) as client:
        assert client.post("/predict", json={"rows": rows}).json()["needs_review"] == expected
    accepted = cli("evaluate", "--run", folder, "--input", file, *review).json["accepted"]
    assert accepted["fraction"] == pytest.approx(expected.count(False) / len(rows), abs=1e-4)
    cli("generate", "--run", folder, "--input", file, "--output", tmp_path / "out.csv", *review)
    assert cli("evaluate", "--run", folder, "--predictions", tmp_path / "out.csv").json["accepted"] == accepted


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """A config whose dev has 60 easy rows, and 20 whose label cannot be told from the text."""
    folder = tmp_path_factory.mktemp("review")
    hard = [{"text": word, "label": label} for word in toy.FILLERS[:5] for label in ("red", "green") * 2]
    config = toy.settings(toy.save_bert(folder), folder, toy.labelled_rows(260)) | {"task": "classify"}
    config["data"]["dev"] = str(toy.write_jsonl(folder / "dev.jsonl", toy.labelled_rows(60, seed=1) + hard))
    return config


def test_dev_sets_the_threshold_and_the_precision_can_change_later(noisy, cli, monkeypatch, tmp_path):
    (config := tmp_path / "config.yaml").write_text(json.dumps(noisy | {"review": {"precision": 0.95}}))
    accepted = cli("train", "--config", config).json["dev"]["accepted"]
    assert accepted["precision"] > 0.95
    assert 0.6 < accepted["fraction"] < 0.9
    evaluate = ["evaluate", "--run", noisy["output"], "--input", noisy["data"]["dev"]]
    assert cli(*evaluate).json["accepted"] == accepted
    assert cli(*evaluate, "review.precision=0.6").json["accepted"]["fraction"] == 1
    too_high = cli(*evaluate, "review.precision=0.99")
    assert too_high.json["accepted"] == {"fraction": 0, "precision": None}
    assert "80 of 80 rows need review, because dev is too small" in too_high.err
    assert "no threshold can promise" in cli(*evaluate, "review.precision=0.971").err
    assert gen.load(noisy["output"], "review.precision=0.6").predict(" ", scores=True)["needs_review"]

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for table, following in ((cli("train", "--config", config), "gen generate"), (cli(*evaluate), "gen ")):
        for part in ("accuracy", "best baseline: ngram_model", "need no review", f"Next: {following}"):
            assert part in table.out
        assert len(table.out.splitlines()) < 10

    (shutil.copytree(noisy["output"], tmp_path / "copy") / "review.json").write_text('{"format_version": 2}')
    with pytest.raises(gen.GenError, match=r"review\.json"):
        gen.load(tmp_path / "copy")


def test_folds_that_are_too_small_alone_share_one_threshold(noisy, tmp_path):
    rows = toy.labelled_rows(20, seed=2)
    gen.train(noisy, [f"output={tmp_path / 'folds'}", "review.precision=0.983"], folds=2)
    assert gen.load(tmp_path / "folds").evaluate(rows)["accepted"]["fraction"] > 0.8
    assert gen.load(tmp_path / "folds/fold-1").evaluate(rows)["accepted"]["fraction"] == 0


@pytest.mark.parametrize("task", ["seq2seq", "classify", "qa"])
def test_every_interface_gives_the_same_alternatives(cli, run_of, tmp_path, task):
    folder, (row, *_) = run_of(task)
    expected = gen.load(folder).predict(row, alternatives=2)["alternatives"]
    file = toy.write_jsonl(tmp_path / "rows.jsonl", [row])
    (written,) = cli("generate", "--run", folder, "--input", file, "--output", "-", "--alternatives", 2).rows
    with serving(folder) as client:
        (served,) = client.post("/predict", json={"rows": [row], "alternatives": 2}).json()["alternatives"]
    assert written["alternatives"] == served == expected
    assert len(expected) == 2


def test_an_output_that_cannot_hold_the_marks_is_refused(cli, run_of, tmp_path):
    folder, rows = run_of("ner")
    generate = ["generate", "--run", folder, "--input", toy.write_jsonl(tmp_path / "rows.jsonl", rows), "--output"]
    assert "no room for needs_review" in cli(*generate, tmp_path / "out.conll", "review.precision=0.9").error
    assert "has no alternatives" in cli(*generate, "-", "--alternatives", 2).error
