"""Predicts the dev and test rows of a new run, in int8 if a trial on dev shows that the score is kept."""

from collections.abc import Sequence
from random import Random
from typing import Any

from gen.datasets.splits import ScoredItems
from gen.inference.evaluation import Predicted, tune
from gen.inference.predictor import Predictor
from gen.metrics.measurements import Measurements
from gen.models import processes
from gen.models.devices import pick_device
from gen.types import Item
from gen.utils.console import captured, log

_FEWEST_ROWS = 200  # a trial on fewer rows would not show a loss
_MOST_ROWS = 600  # in the trial
_MOST_LOSS = 0.3  # the loss that int8 may cause, in points of the main score


def trial_rows(predictor: Predictor, dev_rows: int) -> int:
    """Return how many dev rows are predicted both with and without int8. Zero means that there is no trial."""
    backbone = predictor.generator.backbone
    decoding = predictor.task.config.decoding
    is_undecided = decoding.allow_int8 is None and decoding.precision == "auto" and not decoding.do_sample
    is_faster = pick_device(predictor.task.config.device) == "cpu" and backbone.traits.is_worth_speeding_up
    return min(dev_rows, _MOST_ROWS) if is_undecided and is_faster and dev_rows >= _FEWEST_ROWS else 0


def with_int8_tried(predictor: Predictor, items: ScoredItems) -> tuple[Predictor, dict[str, Predicted]]:
    """Try int8 on a sample of dev. Return the predictor that the run will use, and its predictions."""
    dev = items.get("dev", [])
    sample = sorted(Random(0).sample(range(len(dev)), trial_rows(predictor, len(dev))))
    faster = sample and predictor.for_task(predictor.task.replaced(stored_measurements=Measurements(allow_int8=True)))
    if not faster or faster.generator.choice.precision != "int8":
        return predictor, predicted(predictor, items)
    sample_items = [dev[row] for row in sample]
    baseline_trial = predictor.predict(sample_items, "Scoring dev")
    int8_trial = faster.predict(sample_items, "Scoring dev")
    baseline_score = _main_score(predictor, baseline_trial)
    int8_score = _main_score(predictor, int8_trial)
    uses_int8 = processes.broadcast(int8_score >= baseline_score - _MOST_LOSS)
    outcome = "so a CPU predicts in int8" if uses_int8 else "so int8 is not used"
    name = predictor.task.metric().main
    log.info(f"On {len(sample):,} dev rows, {name} is {baseline_score:.2f}, and {int8_score:.2f} in int8, {outcome}.")
    chosen = faster if uses_int8 else predictor
    chosen_trial = int8_trial if uses_int8 else baseline_trial
    others = sorted(set(range(len(dev))) - set(sample))
    scored = predicted(chosen, items | {"dev": [dev[row] for row in others]})
    return chosen, scored | {"dev": _in_order(dev, [*sample, *others], chosen_trial, scored["dev"])}


def predicted(predictor: Predictor, items: ScoredItems) -> dict[str, Predicted]:
    """Return the predictions for each split."""
    return {
        name: predictor.predict(split, f"Scoring {name}") if split else Predicted([], [])
        for name, split in items.items()
    }


def _main_score(predictor: Predictor, found: Predicted) -> float:
    """Return the main score after tuning. Otherwise the winner would be the one that suits the default threshold."""
    with captured():
        task, scored = tune(predictor.task, {"dev": found})
    metric = task.metric()
    return float(metric.evaluate(found.rows, scored["dev"].predictions)[metric.main])


def _in_order(items: Sequence[Item[Any]], rows: Sequence[int], first: Predicted, second: Predicted) -> Predicted:
    """Merge two sets of predictions into the order of `items`. `rows` has the position of each prediction."""
    order = sorted(range(len(rows)), key=rows.__getitem__)
    predictions = [*first.predictions, *second.predictions]
    evidence = [*first.evidence, *second.evidence]
    warnings = [*first.warnings, *second.warnings]
    return Predicted(items, *([column[index] for index in order] for column in (predictions, evidence, warnings)))
