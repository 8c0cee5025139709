"""Predicts the dev and test rows of a new run: as many as the time allows, and in int8 if that keeps the score."""

from collections.abc import Sequence
from math import inf
from random import Random
from time import monotonic
from typing import Any

from gen.datasets.splits import ScoredItems
from gen.inference.evaluation import Predicted, tune
from gen.inference.predictor import Predictor
from gen.metrics.measurements import Measurements
from gen.models import processes
from gen.models.devices import pick_device
from gen.types import Item, Outcome
from gen.utils.console import Counts, captured, log

FEWEST_TRIAL_ROWS = 200  # a trial on fewer rows would not show a loss
_MOST_ROWS = 600  # in the trial
MOST_INT8_LOSS = 0.3  # the loss that int8 may cause, in points of the main score
_TRIAL_TIME = 0.6  # the fraction of dev's time for the first half of the trial. int8 is faster
_DEV_TIME = 0.7  # the fraction of the time that dev may take, if there is a test too. Thresholds are tuned on dev
_FEWEST_SCORED = {"dev": 50, "test": 20}  # however short the time is
_SAFETY = 0.8  # the fraction of the time left that the next chunk should take
_MOST_GROWTH = 8  # from the rows that were timed to the next chunk


class TimedScoring:
    """Predicts the rows of one split in a fixed random order, so that those which are done are always a fair sample."""

    def __init__(self, predictor: Predictor, name: str, items: Sequence[Item[Any]]) -> None:
        self.predictor = predictor
        self._name = name
        self._items = items
        self._order = Random(0).sample(range(len(items)), len(items))
        self._outcomes: dict[int, Outcome[Any]] = {}
        self._seconds = 0.0
        self.counts = Counts()

    def __len__(self) -> int:
        return len(self._outcomes)

    def run(self, ends: float = inf, most_rows: float = inf) -> None:
        """Predict more rows, until the time `ends` or until `most_rows` are done."""
        total = int(min(most_rows, len(self._items)))
        if len(self) >= total:
            return
        with self.predictor.job(f"Scoring {self._name}", total, len(self), self.counts) as job:
            while size := processes.broadcast(self._next_size(ends, total)):
                rows = sorted(self._order[len(self) : len(self) + size])
                start = monotonic()
                outcomes = self.predictor.outcomes([self._items[row] for row in rows], job)
                self._outcomes.update(zip(rows, outcomes, strict=True))
                self._seconds += monotonic() - start

    def predicted(self) -> Predicted:
        """Return the rows that are done, in the order of the split."""
        rows = sorted(self._outcomes)
        return Predicted.of([self._items[row] for row in rows], [self._outcomes[row] for row in rows])

    def _next_size(self, ends: float, total: int) -> int:
        left = total - len(self)
        fewest = _FEWEST_SCORED[self._name]
        if ends == inf or not self._outcomes:
            return left if ends == inf else min(fewest, left)
        affordable = _SAFETY * (ends - monotonic()) * len(self) / max(self._seconds, 1e-6)
        size = int(min(affordable, _MOST_GROWTH * len(self), left))
        return size if size >= min(fewest // 4, left) else 0


def trial_rows(predictor: Predictor, dev_rows: int) -> int:
    """Return how many dev rows are predicted both with and without int8. Zero means that there is no trial."""
    backbone = predictor.generator.backbone
    decoding = predictor.task.config.decoding
    is_undecided = decoding.allow_int8 is None and decoding.precision == "auto" and not decoding.do_sample
    is_faster = pick_device(predictor.task.config.device) == "cpu" and backbone.traits.is_worth_speeding_up
    return min(dev_rows, _MOST_ROWS) if is_undecided and is_faster and dev_rows >= FEWEST_TRIAL_ROWS else 0


def fits_trial(row_seconds: float, seconds: float) -> bool:
    """Return whether the smallest trial of int8 fits that time, if one row takes `row_seconds` without int8."""
    return FEWEST_TRIAL_ROWS * row_seconds <= _TRIAL_TIME * seconds


def scored_in_time(
    predictor: Predictor, items: ScoredItems, seconds: float, whole_split: str | None = None
) -> tuple[Predictor, dict[str, Predicted]]:
    """Predict dev and test, or samples of them if they would take longer than `seconds`.

    Returns:
        The predictor that the run will use, which is in int8 if a trial on dev allows that, and its predictions.
    """
    start = monotonic()
    dev_seconds = seconds * (_DEV_TIME if "test" in items else 1)
    if whole_split == "test":
        dev_seconds = seconds * len(items.get("dev", ())) / sum(map(len, items.values()))
    scored = {}
    for name, split in items.items():
        ends = inf if name == whole_split else start + (dev_seconds if name == "dev" else seconds)
        scoring = _with_int8_tried(predictor, split, ends) if name == "dev" else TimedScoring(predictor, name, split)
        scoring.run(ends)
        scoring.counts.report()
        predictor = scoring.predictor
        scored[name] = scoring.predicted()
        if len(scoring) < len(split):
            log.warning(
                f"To keep to the time, only a random {len(scoring):,} of the {len(split):,} {name} rows were scored. "
                "`gen evaluate` scores all rows of a file."
            )
    return predictor, scored


def _with_int8_tried(predictor: Predictor, dev: Sequence[Item[Any]], ends: float) -> TimedScoring:
    """Try int8 on a sample of dev, if there is time. Return the scoring of the predictor that the run will use."""
    baseline = TimedScoring(predictor, "dev", dev)
    now = monotonic()
    wanted = trial_rows(predictor, len(dev))
    baseline.run(now + _TRIAL_TIME * (ends - now), wanted)
    if not wanted or len(baseline) < min(wanted, FEWEST_TRIAL_ROWS):
        return baseline
    faster = predictor.for_task(predictor.task.replaced(stored_measurements=Measurements(allow_int8=True)))
    if faster.generator.choice.precision != "int8":
        return baseline
    in_int8 = TimedScoring(faster, "dev", dev)
    in_int8.run(most_rows=len(baseline))
    baseline_score = _main_score(predictor, baseline.predicted())
    int8_score = _main_score(predictor, in_int8.predicted())
    uses_int8 = processes.broadcast(int8_score >= baseline_score - MOST_INT8_LOSS)
    outcome = "so a CPU predicts in int8" if uses_int8 else "so int8 is not used"
    name = predictor.task.metric().main
    log.info(f"On {len(baseline):,} dev rows, {name} is {baseline_score:.2f}, and {int8_score:.2f} in int8, {outcome}.")
    return in_int8 if uses_int8 else baseline


def _main_score(predictor: Predictor, found: Predicted) -> float:
    """Return the main score after tuning. Otherwise the winner would be the one that suits the default threshold."""
    with captured():
        task, scored = tune(predictor.task, {"dev": found})
    metric = task.metric()
    return float(metric.evaluate(found.rows, scored["dev"].predictions)[metric.main])
