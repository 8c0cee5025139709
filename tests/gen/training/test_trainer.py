import json
import signal
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForSeq2SeqLM

import gen
from gen.training.trainer import GenTrainer, Progress
from tests import toy

pytestmark = pytest.mark.slow

KILLED_AT_STEP_7 = """
import os, signal, sys
import gen
from gen.training.trainer import Progress
def on_step_end(self, args, state, control, **_):
    if state.global_step == 7:
        os.kill(os.getpid(), signal.SIGKILL)
Progress.on_step_end = on_step_end
gen.train(sys.argv[1], sys.argv[2:])
"""


def weights(folder):
    return load_file(folder / "model.safetensors")


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def interrupt(monkeypatch, config, overrides, step):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == step:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "on_step_end", on_step_end)
        gen.train(config, overrides)


@pytest.fixture
def worsening(tmp_path):
    """Dev rows whose targets no training row has, so that their loss soon rises."""
    dev = toy.write_jsonl(tmp_path / "dev.jsonl", [{"source": "bal", "target": "red green blue pink grey brown"}])
    return [f"data.dev={dev}", "training.max_steps=60", "training.eval_steps=4", "training.learning_rate=0.02"]


def test_accumulated_batches_make_the_same_update(model, tmp_path):
    # SGD without clipping: Adam would hide a wrong scale.
    plain = ["training={max_steps: 3, optim: sgd, max_grad_norm: 0, dropout: 0, learning_rate: 0.1, bf16: false}"]
    config = toy.settings(model, tmp_path)
    whole = gen.train(config, [*plain, "training.batch_size=8"]).model
    halves = ["training.batch_size=4", "training.gradient_accumulation_steps=2", f"output={tmp_path / 'halves'}"]
    torch.testing.assert_close(whole.state_dict(), gen.train(config, plain + halves).model.state_dict())
    before = AutoModelForSeq2SeqLM.from_pretrained(model).get_input_embeddings().weight
    assert not torch.allclose(whole.get_input_embeddings().weight, before, atol=1e-3)


def test_a_killed_run_resumes_to_the_same_weights(config_file, tmp_path):
    overrides = ["training.max_steps=12", "training.save_steps=3", "retrieval.k=1"]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_STEP_7, config_file, *overrides])
    assert killed.returncode == -signal.SIGKILL
    with pytest.raises(gen.GenError, match="has not finished training"):
        gen.load(tmp_path / "run")

    gen.train(config_file, overrides)
    gen.train(config_file, [*overrides, f"output={tmp_path / 'unbroken'}"])
    assert "Resuming from step 6" in (tmp_path / "run/train.log").read_text()
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize("step", [1, 3, 4, 6, 8])
@pytest.mark.parametrize("accumulation", [1, 2])
def test_resuming_is_exact_at_any_place_in_an_epoch(model, tmp_path, monkeypatch, step, accumulation):
    config = toy.settings(model, tmp_path, toy.rows(37))
    overrides = ["training.max_steps=9", "training.save_steps=1", "data.hold_out=0.2"]
    overrides.append(f"training.gradient_accumulation_steps={accumulation}")
    interrupt(monkeypatch, config, overrides, step)
    gen.train(config, overrides)
    gen.train(config, [*overrides, f"output={tmp_path / 'unbroken'}"])
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_a_half_written_checkpoint_is_passed_over(config, tmp_path, monkeypatch):
    overrides = ["training.max_steps=6", "training.save_steps=2"]
    interrupt(monkeypatch, config, overrides, step=5)
    (tmp_path / "run/checkpoints/checkpoint-4/trainer_state.json").write_text('{"global_')
    gen.train(config, overrides)
    assert "Resuming from step 2" in (tmp_path / "run/train.log").read_text()


def test_a_run_stopped_while_finishing_takes_no_further_step(config, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("gen.training.pipeline.save_model", lambda *_: 1 / 0)
        gen.train(config)
    gen.train(config)
    gen.train(config, [f"output={tmp_path / 'unbroken'}"])
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_the_best_checkpoint_is_kept_and_training_stops_early(config, worsening, tmp_path, monkeypatch):
    losses, seen = {}, {}

    def on_evaluate(self, args, state, control, metrics, model, **_):
        losses[state.global_step] = metrics["eval_loss"]
        seen[state.global_step] = model.shared.weight.detach().clone()

    monkeypatch.setattr(Progress, "on_evaluate", on_evaluate)
    run = gen.train(config, [*worsening, "training.early_stopping_patience=3"])
    best = min(losses, key=losses.get)
    assert max(losses) == best + 3 * 4 < 60
    assert torch.equal(run.model.shared.weight, seen[best])

    run = gen.train(config, [*worsening, "training.load_best_model_at_end=false", f"output={tmp_path / 'last'}"])
    assert torch.equal(run.model.shared.weight, seen[60])


def test_early_stopping_remembers_its_count_after_an_interruption(config, worsening, tmp_path, monkeypatch):
    overrides = [*worsening, "training.early_stopping_patience=3"]

    def stopped_at(folder):
        return int((folder / "train.log").read_text().partition("Stopped early at step ")[2].partition(":")[0])

    gen.train(config, [*overrides, f"output={tmp_path / 'unbroken'}"])
    interrupt(monkeypatch, config, overrides, step=stopped_at(tmp_path / "unbroken") - 1)
    gen.train(config, overrides)
    assert stopped_at(tmp_path / "run") == stopped_at(tmp_path / "unbroken")
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_the_best_checkpoint_may_be_chosen_by_rouge(config, tmp_path):
    overrides = [f"data.dev={config['data']['train']}", *toy.QUICK_LEARNING, "training.eval_steps=40"]
    gen.train(config, [*overrides, "training.metric_for_best_model=rouge1"])
    lines = (tmp_path / "run/train.log").read_text().splitlines()
    scores = [float(line.partition("dev rouge1 ")[2]) for line in lines if ", dev rouge1" in line]
    assert len(set(scores)) > 1
    assert json.loads((tmp_path / "run/metrics.json").read_text())["dev"]["rouge1"] == max(scores)


@pytest.mark.parametrize("save_steps", [1, 2])
def test_nan_stops_training_and_keeps_the_last_good_checkpoint(config, tmp_path, monkeypatch, save_steps):
    training_step = GenTrainer.training_step

    def with_bad_gradient(self, model, *args):
        loss = training_step(self, model, *args)
        if self.state.global_step == 2:
            model.shared.weight.grad.fill_(torch.nan)
        return loss

    monkeypatch.setattr(GenTrainer, "training_step", with_bad_gradient)
    with pytest.raises(gen.GenError, match=r"NaN.*Lower training\.learning_rate"):
        gen.train(config, ["training.max_steps=8", f"training.save_steps={save_steps}"])
    last = max((tmp_path / "run/checkpoints").glob("checkpoint-*"))
    assert last.name == "checkpoint-2"
    assert all(tensor.isfinite().all() for tensor in weights(last).values())


def test_losses_are_reported_to_tensorboard(config, tmp_path):
    gen.train(config, ["training.report_to=tensorboard", "training.logging_steps=1"])
    (events,) = (tmp_path / "run").rglob("events.out.*")
    assert [event.step for event in EventAccumulator(str(events)).Reload().Scalars("train/loss")] == [1, 2]


def test_bf16_training_saves_full_precision_weights(config, tmp_path):
    gen.train(config, ["training.bf16=true"])
    assert "in bf16" in (tmp_path / "run/train.log").read_text()
    assert {tensor.dtype for tensor in weights(tmp_path / "run").values()} == {torch.float32}
