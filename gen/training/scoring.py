"""Predictions for the dev and test rows of a new run, in int8 where a trial on dev shows that the score holds."""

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

_FEWEST_ROWS, _MOST_ROWS = 200, 600  # of the trial. Fewer would not show a loss
_MOST_LOSS = 0.3  # in points of the main score


def trial_rows(predictor: Predictor, dev_rows: int) -> int:
    """How many dev rows are predicted twice."""
    backbone, decoding = predictor.generator.backbone, predictor.task.config.decoding
    is_open = decoding.allow_int8 is None and decoding.precision == "auto" and not decoding.do_sample
    is_faster = pick_device(predictor.task.config.device) == "cpu" and backbone.traits.is_worth_speeding_up
    return min(dev_rows, _MOST_ROWS) if is_open and is_faster and dev_rows >= _FEWEST_ROWS else 0


def with_int8_tried(predictor: Predictor, items: ScoredItems) -> tuple[Predictor, dict[str, Predicted]]:
    """The predictor that the run gets, and its predictions."""
    dev = items.get("dev", [])
    sample = sorted(Random(0).sample(range(len(dev)), trial_rows(predictor, len(dev))))
    faster = sample and predictor.for_task(predictor.task.replaced(stored_measurements=Measurements(allow_int8=True)))
    if not faster or faster.generator.choice.precision != "int8":
        return predictor, predicted(predictor, items)
    tried = [each.predict([dev[row] for row in sample], "Scoring dev") for each in (predictor, faster)]
    usual, in_int8 = (_main_score(predictor, each) for each in tried)
    holds = processes.broadcast(in_int8 >= usual - _MOST_LOSS)
    outcome = "so a CPU predicts in int8" if holds else "so int8 is not used"
    name = predictor.task.metric().main
    log.info(f"On {len(sample):,} dev rows, {name} is {usual:.2f}, and {in_int8:.2f} in int8, {outcome}.")
    chosen, others = faster if holds else predictor, sorted(set(range(len(dev))) - set(sample))
    found = predicted(chosen, items | {"dev": [dev[row] for row in others]})
    return chosen, found | {"dev": _in_order(dev, [*sample, *others], tried[holds], found["dev"])}


def predicted(predictor: Predictor, items: ScoredItems) -> dict[str, Predicted]:
    return {
        name: predictor.predict(each, f"Scoring {name}") if each else Predicted([], []) for name, each in items.items()
    }


def _main_score(predictor: Predictor, found: Predicted) -> float:
    """After tuning, or the winner would be the one that suits the default threshold."""
    with captured():
        task, scored = tune(predictor.task, {"dev": found})
    return float((metric := task.metric()).evaluate(found.rows, scored["dev"].predictions)[metric.main])


def _in_order(items: Sequence[Item[Any]], rows: Sequence[int], first: Predicted, second: Predicted) -> Predicted:
    places = sorted(range(len(rows)), key=rows.__getitem__)
    predictions, evidence = [*first.predictions, *second.predictions], [*first.evidence, *second.evidence]
    return Predicted(items, [predictions[at] for at in places], [evidence[at] for at in places])
