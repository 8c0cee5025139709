"""Pairs of texts, and texts that are longer than the model's window."""

import random

import numpy as np
import pytest
import torch

import gen
from gen.decoding.generator import Job
from gen.models.label_vectors import MARGIN, SCALE
from gen.types import Item
from tests import toy

pytestmark = pytest.mark.slow

LONG = " ".join(toy.WORDS[:100])


def settings(model, folder, rows):
    config = toy.settings(model, folder, rows)
    config["training"]["learning_rate"] = 1e-4
    return config | {"task": "classify"}


def long_rows(count, seed):
    """Only the last word, which is past the first window, tells the label."""
    rng = random.Random(seed)
    labels = rng.choices(["red", "green"], k=count)
    return [{"text": " ".join([*[toy.FILLERS[0]] * rng.randint(40, 42), label]), "label": label} for label in labels]


def ordered_pairs(count, seed):
    """The label says which of the two texts has one more word."""
    rng = random.Random(seed)
    rows = []
    for label in rng.choices(["red", "green"], k=count):
        first, second = rng.sample(toy.FILLERS, 2)
        texts = [first, f"{first} {second}"][:: 1 if label == "red" else -1]
        rows.append({"text": texts[0], "text_pair": texts[1], "label": label})
    return rows


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def long_run(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    gen.train(settings(bert, folder, long_rows(80, 0)))
    return folder / "run"


def test_the_end_of_a_long_text_counts(long_run):
    rows = long_rows(30, 1)
    alone = "classify.blend=[1, 0, 0]"
    assert gen.load(long_run, alone).evaluate(rows)["accuracy"] == 100
    assert gen.load(long_run, [alone, "classify.max_windows=1"]).evaluate(rows)["accuracy"] < 75


def test_the_windows_hold_every_word_once_and_the_rest_is_reported(long_run, run_of):
    for folder in (long_run, run_of("classify")[0]):
        whole = gen.load(folder).predict(LONG, explain=True)
        assert (whole["model_input"].split(), whole["warnings"]) == (LONG.split(), [])
        start = gen.load(folder, "classify.max_windows=2").predict(LONG, explain=True)
        assert (len(start["model_input"].splitlines()), start["warnings"]) == (2, ["truncated"])


def test_training_pools_the_windows_as_prediction_does(long_run):
    predictor = gen.load(long_run)._predictor
    items = [Item(predictor.task.row_type(text=text, label="green")) for text in (LONG, "red", LONG[:200])]
    objective = predictor.task.objective(predictor.generator)
    with torch.no_grad():
        loss = objective.loss(list(objective.examples(items, "dev")))
    logits = np.array([outcome.evidence.by_scorer[0] for outcome in predictor.outcomes(items, Job())])
    expected = -torch.tensor(logits - [SCALE * MARGIN, 0]).log_softmax(dim=1)[:, 0].sum()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-3)


@pytest.mark.parametrize("family", ["bert", "t5"])
def test_a_pair_is_read_in_its_order_and_both_texts_are_needed(family, request, tmp_path, cli):
    run = gen.train(settings(request.getfixturevalue(family), tmp_path, ordered_pairs(250, 0)), "data.hold_out=0.3")
    assert run.evaluate(ordered_pairs(30, 1))["accuracy"] > 95
    found = run.predict({"text": "red", "text_pair": LONG}, explain=True)
    windows = found["model_input"].splitlines()
    assert len(windows) > 3
    assert all("red" in window for window in windows)
    assert (windows[-1].split()[-1], found["warnings"]) == (toy.WORDS[99], [])
    assert run.predict({"text": LONG, "text_pair": LONG}, scores=True)["warnings"] == ["truncated"]
    with pytest.raises(gen.GenError, match="no field 'text_pair'"):
        run.predict({"text": "red"})


def test_a_text_that_is_unlike_every_label_gets_a_low_score(bert, tmp_path):
    run = gen.train(settings(bert, tmp_path, [row for row in toy.labelled_rows(300) if row["label"] != "green"]))
    usual = [row for row in toy.labelled_rows(60, seed=1) if row["label"] != "green"]
    scores = [prediction["score"] for prediction in run.predict(usual)]
    assert 0.8 < np.median(scores) <= max(scores) < 0.999
    assert run.predict("quixotic zephyrs vex jumpy wizards")["score"] < 0.2
