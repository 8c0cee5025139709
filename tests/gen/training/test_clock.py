import json
import os
import signal
from itertools import count

import pytest
import torch

import gen
from gen.inference.predictor import Predictor
from gen.tasks.loading import load_config
from gen.tasks.objectives import TargetObjective
from gen.training.costs import Probe
from gen.training.schedule import Costs
from gen.training.trainer import GenTrainer
from tests import toy


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a step takes `step` seconds, though the measured ones took one."""

    class Clock:
        now, step = 0.0, 1.0

    training_step = GenTrainer.training_step

    def ticking(*arguments):
        Clock.now += Clock.step
        return training_step(*arguments)

    monkeypatch.setattr(GenTrainer, "training_step", ticking)
    monkeypatch.setattr(Probe, "costs", lambda *_: Costs(1, 0, 2, 4, 1, 1e9))
    for module in ("clock", "plan", "job", "scoring"):
        monkeypatch.setattr(f"gen.training.{module}.monotonic", lambda: Clock.now)
    return Clock


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def when_called(monkeypatch, number, act):
    loss, calls = TargetObjective.loss, count(1)
    monkeypatch.setattr(TargetObjective, "loss", lambda *given: (next(calls) == number and act(), loss(*given))[1])


@pytest.mark.slow
@pytest.mark.parametrize("step", [0.6, 1.8])
def test_the_steps_follow_the_clock_and_the_stored_config_repeats_the_run(config, tmp_path, clock, step):
    clock.step = step
    gen.train(config, ["training.max_steps=null", "training.minutes=1"])
    assert clock.now + 6 == pytest.approx(60, rel=0.1)
    assert load_config(tmp_path / "run/config.yaml").training.max_steps == round(clock.now / step)
    gen.train(tmp_path / "run/config.yaml", [f"output={tmp_path / 'again'}"])
    assert weights(tmp_path / "again") == weights(tmp_path / "run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "rows"), [("ner", toy.entity_rows), ("qa", toy.question_rows), ("match", toy.pair_rows)]
)
def test_scoring_that_is_slower_than_planned_still_fits_the_time(config, tmp_path, clock, monkeypatch, task, rows):
    outcomes = Predictor.outcomes

    def slowly(self, items, job):
        clock.now += 0.2 * len(items)
        return outcomes(self, items, job)

    monkeypatch.setattr(Predictor, "outcomes", slowly)
    monkeypatch.setattr("gen.training.costs.perf_counter", lambda: clock.now)
    data = {"train": rows(150), "dev": rows(120, seed=1)}
    config |= {"task": task, "data": data, "lengths": {"source": 64, "target": 8}}
    gen.train(config, ["training.max_steps=null", "training.minutes=1", "training.eval_steps=0", "retrieval.k=0"])
    assert clock.now + 2 == pytest.approx(60, rel=0.1)
    stored = load_config(tmp_path / "run/config.yaml").model_dump(mode="json", exclude_unset=True)
    gen.train(stored | {"data": data, "output": str(tmp_path / "again")})
    assert weights(tmp_path / "again") == weights(tmp_path / "run")


@pytest.mark.slow
def test_only_a_sample_of_a_large_dev_and_test_is_scored_and_the_scores_say_so(config, tmp_path, clock, monkeypatch):
    outcomes = Predictor.outcomes

    def slowly(self, items, job):
        clock.now += 0.05 * len(items)
        return outcomes(self, items, job)

    monkeypatch.setattr(Predictor, "outcomes", slowly)
    monkeypatch.setattr(Probe, "costs", lambda *_: Costs(1, 0, 0, 150, 1, 1e9))
    config["data"] |= {"dev": toy.rows(1000, seed=1), "test": toy.rows(2000, seed=2)}
    gen.train(config, ["training.max_steps=null", "training.minutes=1", "training.eval_steps=0"])
    assert clock.now == pytest.approx(60, rel=0.1)
    metrics = json.loads((tmp_path / "run/metrics.json").read_bytes())
    assert [(20 <= own["rows"] < 200, own["sampled_from"]) for own in metrics.values()] == [(True, 1000), (True, 2000)]
    assert metrics["dev"]["rows"] >= 50
    assert load_config(tmp_path / "run/config.yaml").training.max_steps >= 0.9 * 60
    assert "of the 2,000 test rows were scored" in (tmp_path / "run/train.log").read_text()


@pytest.mark.parametrize("task", ["classify", "ner"])
def test_a_head_is_fitted_to_no_more_examples_than_the_time_allows(tmp_path, clock, monkeypatch, task):
    monkeypatch.setattr(Probe, "costs", lambda *_: Costs(1, 0, 2, 4, 1, 1e9, forward=0.1))
    rows = toy.labelled_rows(400) if task == "classify" else toy.entity_rows(400)
    config = toy.settings(toy.save_bert(tmp_path), tmp_path, rows) | {"task": task}
    choices = gen.check(config, ["training.max_steps=null", "training.minutes=1"])["choices"]
    assert choices["training.head_examples"]["value"] == {"classify": 360, "ner": 60}[task]


def test_a_machine_that_becomes_slower_late_in_a_training_does_not_exceed_the_time(config, clock, monkeypatch):
    when_called(monkeypatch, 30, lambda: setattr(clock, "step", 3))
    gen.train(config, ["training.max_steps=null", "training.minutes=1"])
    assert clock.now + 6 == pytest.approx(60, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["the model fits the training rows", "dev loss no longer improved"])
def test_a_training_that_has_stopped_helping_ends_early_and_can_be_repeated(config, tmp_path, clock, cause):
    config["data"]["train"] = str(toy.write_jsonl(tmp_path / "few.jsonl", toy.rows(8)))
    if "dev" in cause:
        unrelated = [row | {"target": "red green"} for row in toy.rows(8, seed=1)]
        config["data"]["dev"] = str(toy.write_jsonl(tmp_path / "dev.jsonl", unrelated))
    gen.train(config, [*toy.QUICK_LEARNING, "training.max_steps=null", "training.minutes=60"])
    assert cause in (tmp_path / "run/train.log").read_text()
    assert clock.now < 0.8 * load_config(tmp_path / "run/config.yaml").training.max_steps
    gen.train(tmp_path / "run/config.yaml", [f"output={tmp_path / 'again'}"])
    assert weights(tmp_path / "again") == weights(tmp_path / "run")


def test_sigterm_saves_a_checkpoint_from_which_the_run_goes_on_exactly(config, tmp_path, clock, monkeypatch):
    timed, before = ["training.max_steps=null", "training.minutes=0.5"], signal.getsignal(signal.SIGTERM)
    clock.step = 1.5
    when_called(monkeypatch, 11, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit) as stop:
        gen.train(config, timed)
    assert (stop.value.code, signal.getsignal(signal.SIGTERM)) == (143, before)
    assert [path.name for path in (tmp_path / "run/checkpoints").iterdir()] == ["checkpoint-11"]
    gen.train(config, timed)
    gen.train(tmp_path / "run/config.yaml", [f"output={tmp_path / 'unbroken'}"])
    assert weights(tmp_path / "unbroken") == weights(tmp_path / "run")


def test_checkpoints_are_saved_by_the_clock(config, tmp_path, clock, monkeypatch):
    clock.step = 100
    when_called(monkeypatch, 8, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gen.train(config, ["training.max_steps=10"])
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == ["checkpoint-3", "checkpoint-6"]


def test_steps_that_the_user_set_come_before_the_time(config, tmp_path, clock):
    gen.train(config, ["training.max_steps=25", "training.minutes=0.1"])
    assert clock.now == 25
    assert "longer than training.minutes" in (tmp_path / "run/train.log").read_text()


SAME_UPDATE = ["training.dropout=0", "training.optim=sgd", "training.learning_rate=0.1", "training.warmup_steps=0"]


def assert_same_weights(first, second):
    for one, other in zip(first.model.parameters(), second.model.parameters(), strict=True):
        torch.testing.assert_close(one, other, atol=1e-5, rtol=0)


def test_a_batch_that_runs_out_of_memory_is_split_with_the_same_update(config, tmp_path, monkeypatch):
    settings, loss, sizes = [*SAME_UPDATE, "training.gradient_accumulation_steps=2"], TargetObjective.loss, []
    whole = gen.train(config, settings)

    def fail(_):
        raise torch.OutOfMemoryError

    def limited(self, examples):
        """It fails in the backward pass of an update's second batch, once some gradients are in."""
        sizes.append(len(examples))
        total = loss(self, examples)
        if len(sizes) > 1 and len(examples) > 3:
            late = sum(weight.sum() for weight in self._generator.backbone.model.parameters()) * 0
            late.register_hook(fail)
            return late + loss(self, examples)
        return total

    monkeypatch.setattr(TargetObjective, "loss", limited)
    assert_same_weights(whole, gen.train(config, [*settings, f"output={tmp_path / 'split'}"]))
    assert sizes[:2] == [8, 8] and sizes[-1] <= 3


def test_a_batch_is_split_beforehand_where_the_memory_is_short(config, tmp_path, monkeypatch):
    whole, loss, sizes = gen.train(config, SAME_UPDATE), TargetObjective.loss, []
    monkeypatch.setattr("gen.training.plan._FEW_STEPS", 0)
    monkeypatch.setattr("gen.training.costs.free_memory", lambda _: 0)
    monkeypatch.setattr(TargetObjective, "loss", lambda *given: sizes.append(len(given[1])) or loss(*given))
    assert_same_weights(whole, gen.train(config, [*SAME_UPDATE, f"output={tmp_path / 'split'}"]))
    assert max(sizes) < 4
