"""An encoder scores labels with a vector for each."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import gen
from gen.models.label_vectors import MARGIN, SCALE, LabelVectors
from tests import toy

pytestmark = pytest.mark.slow

ROWS = toy.labelled_rows(30, seed=1)
MODEL_ALONE = "classify.blend=[1, 0, 0]"
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def settings(model, folder, rows=None):
    config = toy.settings(model, folder, rows or toy.labelled_rows(200))
    config["training"]["learning_rate"] = 1e-4
    return config | {"task": "classify"}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def run(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    gen.train(settings(bert, folder), ["training.max_steps=20"])
    return folder / "run"


def test_it_learns_without_the_ngram_model(run):
    assert gen.load(run, [MODEL_ALONE]).evaluate(ROWS)["accuracy"] > 90


def test_a_batch_gets_the_scores_that_plain_transformers_gives_each_row(run):
    rows = [{"text": " ".join(toy.WORDS[:length])} for length in (1, 9, 3, 20)]
    model = AutoModel.from_pretrained(run).eval()
    tokenizer = AutoTokenizer.from_pretrained(run)
    for row, prediction in zip(rows, gen.load(run, [MODEL_ALONE]).predict(rows), strict=True):
        with torch.no_grad():
            (probabilities,) = (SCALE * model(**tokenizer(row["text"], return_tensors="pt"))).softmax(dim=1)
        assert prediction["label"] == model.config.labels[probabilities.argmax()]
        assert prediction["score"] == pytest.approx(probabilities.max().item(), abs=1e-4)


def test_the_first_fit_minimises_the_loss_that_fine_tuning_goes_on_with():
    rng = np.random.default_rng(0)
    gold = rng.integers(3, size=90)
    embeddings = rng.normal(size=(90, 8)) * np.arange(1, 9) + 2 * np.eye(3, 8)[gold]
    start = LabelVectors(["a", "b", "c"], rng.normal(size=(3, 8)), embeddings.mean(axis=0))
    means = start._replace(vectors=np.eye(3)[gold].T @ start.directions(embeddings))

    def loss(vectors):
        logits = vectors.logits(embeddings) - SCALE * MARGIN * np.eye(3)[gold]
        return torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(gold))

    assert loss(start.fitted(embeddings, gold)) < 0.8 * loss(means)


def test_training_goes_on_from_a_run_with_one_more_label(run, tmp_path):
    rows = [*toy.labelled_rows(200), *[{"text": f"pink {word}", "label": "amber"} for word in toy.FILLERS]]
    second = gen.train(settings(run, tmp_path, rows), [MODEL_ALONE])
    assert second.model.config.labels == ["amber", "dark_blue", "green", "red"]
    assert second.evaluate(ROWS)["accuracy"] > 80
    assert second.predict("pink pink")["label"] == "amber"


def test_another_task_can_start_from_its_encoder(run, tmp_path):
    second = gen.train(toy.settings(run, tmp_path), ["training.learning_rate=1e-12"])
    before = gen.load(run).model.encoder.state_dict()
    torch.testing.assert_close(second.model.get_encoder().encoder.state_dict(), before, atol=1e-6, rtol=0)


def test_an_interrupted_training_resumes_to_the_same_predictions(bert, tmp_path, monkeypatch):
    config = settings(bert, tmp_path)
    steps = ["training.max_steps=6", "training.save_steps=2"]
    whole = gen.train(config, [*steps, f"output={tmp_path / 'whole'}"])

    def stop(self, args, state, control, **_):
        if state.global_step == 3:
            raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr("gen.training.trainer.Progress.on_step_end", stop)
        with pytest.raises(ZeroDivisionError):
            gen.train(config, steps)
    assert gen.train(config, steps).predict(ROWS) == whole.predict(ROWS)
    assert "Resuming from step 2" in (tmp_path / "run/train.log").read_text()


def test_a_later_format_is_refused(run, tmp_path):
    stored = json.loads((run / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(ValueError, match="Upgrade gen"):
        AutoModel.from_pretrained(tmp_path)


def test_a_model_with_a_decoder_has_no_label_vectors(t5, tmp_path):
    with pytest.raises(gen.GenError, match="needs an encoder"):
        gen.train(settings(t5, tmp_path), ["training.head=true"])


def test_with_no_epochs_a_sentence_encoder_chooses_by_the_words_of_the_labels(tmp_path):
    config = {"task": "classify", "model": SENTENCE_ENCODER, "output": tmp_path / "run"}
    run = gen.train(config, ["training.epochs=0", "classify.labels=[cooking, politics, sports]"])
    texts = ["Simmer the onions in butter.", "Parliament voted the prime minister out.", "Our team won the match 3-0."]
    assert [prediction["label"] for prediction in run.predict(texts)] == ["cooking", "politics", "sports"]


def test_two_spellings_of_a_label_get_a_warning(bert, tmp_path):
    rows = [{"text": "bal", "label": label} for label in ("a-b", "a_b", "green")]
    assert any("a-b and a_b are two labels" in note for note in gen.check(settings(bert, tmp_path, rows))["notes"])
