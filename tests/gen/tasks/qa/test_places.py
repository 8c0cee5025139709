"""An answer is a place, and its score is the share that is right."""

import json
import random
from functools import partial

import pytest
import torch

import gen
from gen.copying import CopyingConfig
from tests import toy

pytestmark = pytest.mark.slow

LEARNING = [*toy.QUICK_LEARNING, "training.batch_size=16", "training.learning_rate=5e-3", "training.max_steps=400"]
ENCODER = ["training.decoder_learning_rate=1e-3", "training.freeze_embeddings=false", "training.max_steps=150"]
COPYING = [*ENCODER, "training.head=false"]


def twice(count, seed=0):
    """The answer is the name after `red`, and it stands elsewhere too."""
    rng = random.Random(seed)
    for name in rng.choices(toy.PEOPLE[:4], k=count):
        context = " ".join(rng.sample([f"red {name}", f"{rng.choice(toy.FILLERS[:4])} {name}"], 2))
        yield {"question": "pink", "context": context, "answer": name, "answer_start": context.index("red") + 4}


def trained(model, folder, rows, *overrides):
    config = toy.settings(model, folder, list(rows)) | {"task": "qa", "decoding": {}, "lengths": {"source": 36}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gen.copying.model.CopyingConfig", partial(CopyingConfig, width=48))
        return gen.train(config, [*LEARNING, *overrides])


@pytest.mark.parametrize(
    ("save", "more"),
    [(toy.save_t5, []), (toy.save_bart, []), (toy.save_xlm_roberta, COPYING), (toy.save_bert, ENCODER)],
)
def test_the_place_that_is_meant_is_returned(save, more, tmp_path):
    rows = list(twice(30, seed=1))
    found = trained(save(tmp_path), tmp_path, twice(200), *more).predict(rows)
    assert sum(each["start"] == row["answer_start"] for each, row in zip(found, rows, strict=True)) >= 28


def test_answers_add_nothing_to_the_decoder_s_own_vocabulary(tmp_path):
    run = trained(toy.save_xlm_roberta(tmp_path), tmp_path, twice(16), "training.max_steps=1", "training.head=false")
    assert run.model.config.own_vocabulary == sorted(run.tokenizer("").input_ids)


def test_label_smoothing_leaves_the_place_in_the_loss(tmp_path):
    encoder, states = toy.save_xlm_roberta(tmp_path), []
    for share in ("0", "1e-9"):
        (folder := tmp_path / share).mkdir()
        steps = ["training.max_steps=2", "training.optim=sgd", f"training.label_smoothing_factor={share}"]
        states.append(
            trained(encoder, folder, twice(16), *steps, "training.dropout=0", "training.head=false").model.state_dict()
        )
    torch.testing.assert_close(*states)


def test_a_window_with_the_answer_s_text_at_another_place_is_not_taught_as_empty(t5, tmp_path):
    filler, logs = " ".join(toy.FILLERS * 3), []
    for first in ("bal", "ban"):
        (folder := tmp_path / first).mkdir()
        context = f"{first} {filler} bal"
        row = {"question": "red", "context": context, "answer": "bal", "answer_start": len(context) - 3}
        predictor = trained(t5, folder, [row], "training.max_steps=1", "qa.empty_windows=99")._predictor
        items = predictor.items([predictor.task.row_type(**row)])
        logs.append(list(predictor.task.objective(predictor.generator).examples(items, "train")))
    assert len(logs[0]) == len(logs[1]) - 1


def test_scores_are_calibrated_on_dev_and_the_report_plots_them(tmp_path, cli):
    rows = [row | {"answer": "red"} if number % 3 == 0 else row for number, row in enumerate(twice(90, seed=1))]
    dev = toy.write_jsonl(tmp_path / "dev.jsonl", rows)
    overrides = [f"data.dev={dev}", "training.eval_steps=999", "training.label_smoothing_factor=0.01"]
    run = trained(toy.save_bert(tmp_path), tmp_path, twice(200), *ENCODER, *overrides)
    assert sum(each["score"] for each in run.predict(rows)) / len(rows) == pytest.approx(2 / 3, abs=0.03)
    assert json.loads((tmp_path / "run/tuned.json").read_bytes()).keys() == {"qa.scale", "qa.bias"}
    twins = cli("generate", *["--run", tmp_path / "run"] * 2, "--input", dev, "--output=-").rows
    assert sum(row["prediction"]["score"] for row in twins) / len(rows) == pytest.approx(2 / 3, abs=0.05)
    assert cli("evaluate", "--run", tmp_path / "run", "--input", dev, "--report", tmp_path / "page.html").status == 0
    assert "<td>100%</td><td>66.7%</td>" in (tmp_path / "page.html").read_text(encoding="utf-8")
