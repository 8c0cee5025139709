"""The blend follows the scorer that is right, so a run is not worse than its n-gram model."""

import json

import numpy as np
import pytest
from scipy.special import softmax

import gen
from gen.tasks.classify.blend import MODEL_ALONE, fit_blend, probabilities
from tests import toy

ROWS = toy.labelled_rows(60, seed=1)


def test_it_finds_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 3, 5))
    gold = np.array([rng.choice(5, p=row) for row in softmax(np.array([0.5, 2, 0]) @ scores, axis=1)])
    assert fit_blend(scores, gold, MODEL_ALONE) == pytest.approx((0.5, 2, 0), abs=0.1)


def test_a_label_that_the_model_did_not_score_can_still_win():
    scores = np.array([[0, -np.inf], [-1, 1], [0, 0]])
    assert probabilities(scores, (0.1, 3, 0)).argmax() == 1


def test_dev_rows_choose_the_ngram_model_over_an_untrained_decoder(t5, tmp_path):
    config = toy.settings(t5, tmp_path, toy.labelled_rows(400)) | {"task": "classify"}
    scores = gen.train(config, ["data.hold_out=0.25"]).evaluate(ROWS)
    assert scores["accuracy"] >= scores["baselines"]["ngram_model"]["accuracy"] - 2 > 90
    assert json.loads((tmp_path / "run/tuned.json").read_text())["classify.blend"][1] > 1
    assert gen.load(tmp_path / "run", ["classify.blend=[1, 0, 0]"]).evaluate(ROWS)["accuracy"] < 60


def test_without_dev_rows_cross_validation_chooses(tmp_path):
    config = toy.settings(toy.save_bert(tmp_path), tmp_path, toy.labelled_rows(200)) | {"task": "classify"}
    gen.train(config, ["training.learning_rate=1e-9"])
    blended = gen.load(tmp_path / "run").evaluate(ROWS)["accuracy"]
    assert blended > 95 > gen.load(tmp_path / "run", ["classify.blend=[1, 0, 0]"]).evaluate(ROWS)["accuracy"]


def test_the_ngram_model_can_be_left_out(t5, tmp_path):
    config = toy.settings(t5, tmp_path, toy.labelled_rows(30)) | {"task": "classify"}
    assert "ngram_model" not in gen.train(config, ["classify.ngrams=false"]).evaluate(ROWS)["baselines"]
