"""Prediction in int8."""

import json

import numpy as np
import pytest
import torch

import gen
from gen.decoding.engines.onnx import weights
from gen.decoding.engines.onnx.conversion import _write
from gen.decoding.engines.onnx.session import open_session
from gen.decoding.engines.onnx.tracing import Part
from gen.models import backbone
from tests import toy


class Layer(torch.nn.Linear):
    def forward(self, states):
        return (super().forward(states),)


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_layer_is_near_the_plain_one_at_any_scale_and_in_any_batch(has_bias, tmp_path):
    torch.manual_seed(0)
    plain = Layer(96, 40, has_bias).requires_grad_(False)
    states = torch.randn(5, 3, 96) * torch.tensor([0, 1e-3, 1, 50, 1e4])[:, None, None]
    states[2, 0] = 3  # the largest inputs and weights must not overflow
    plain.weight[0] = 0.1
    magnitudes = np.linspace(1, 2, 96, dtype=np.float32)
    part = Part(
        plain, {"states": {0: "rows"}}, {"found": {0: "rows"}}, [{"states": states[:2]}, {"states": states[:3]}]
    )
    _write({"layer.onnx": part}, tmp_path, weights.Int8Plan(layers={plain.weight.data_ptr(): magnitudes}))
    session = open_session(tmp_path / "layer.onnx")
    found = session.run({"states": states})["found"]
    (expected,) = plain(states)
    assert ((torch.from_numpy(found) - expected).norm(dim=2) <= 0.03 * expected.norm(dim=2)).all()
    assert np.array_equal(session.run({"states": states[2:3]})["found"], found[2:3])
    assert (tmp_path / "weights.bin").stat().st_size == plain.weight.numel()


@pytest.mark.parametrize("task", ["ner", "qa", "match", "classify"])
def test_every_task_predicts_nearly_the_same_and_the_model_of_the_run_stays_whole(run_of, task):
    folder, rows = run_of(task)
    plain, fast = gen.load(folder), gen.load(folder, ["decoding.precision=int8", "device=cpu"])
    whole, lower = ([each if task == "ner" else [each] for each in run.predict(rows)] for run in (plain, fast))
    unscored = [[[each | {"score": 0} for each in own] for own in found] for found in (whole, lower)]
    assert whole != lower
    assert sum(one == other for one, other in zip(*unscored, strict=True)) >= 0.75 * len(rows)
    assert "forward" not in vars(fast.model.get_encoder())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "dev_rows", "overrides", "allowed"),
    [(63, 210, [], True), (0.4, 210, [], False), (63, 20, [], False), (63, 210, ["decoding.allow_int8=false"], False)],
)
def test_a_run_gets_int8_only_where_dev_shows_that_it_holds(
    run_of, cli, tmp_path, monkeypatch, steps, dev_rows, overrides, allowed
):
    monkeypatch.setenv("GEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(backbone, "NARROWEST_WORTH_IT", 1)
    monkeypatch.setattr(weights, "_WEIGHT_STEPS", steps)
    monkeypatch.setattr(weights, "_EMBEDDING_STEPS", steps)
    monkeypatch.setattr("gen.training.scoring._MOST_ROWS", 150)
    monkeypatch.setattr("gen.training.scoring.MOST_INT8_LOSS", 1)  # one row is more than the real margin
    dev = toy.write_jsonl(tmp_path / "dev.jsonl", toy.entity_rows(dev_rows, seed=1))
    config = toy.settings(run_of("ner")[0], tmp_path, toy.entity_rows(20)) | {
        "task": "ner",
        "device": "cpu",
        "lengths": {},
    }
    gen.train(config, [f"data.dev={dev}", "training.max_steps=1", "training.learning_rate=1e-9", *overrides])
    evaluated = cli("evaluate", "--run", tmp_path / "run", "--input", dev)
    assert ("in int8" in evaluated.err) == allowed
    assert evaluated.json["f1"] == pytest.approx(
        json.loads((tmp_path / "run/metrics.json").read_bytes())["dev"]["f1"], abs=1
    )
    assert evaluated.json["f1"] > 50
