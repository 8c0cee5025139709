"""Finds gold labels that out-of-fold predictions contradict with confidence."""

from collections.abc import Sequence
from typing import Any

from gen.metrics.calibration import platt_scaling, to_log_odds
from gen.metrics.measurements import Measurements
from gen.tasks.base import AnyTask

CONFIDENT = 0.9


def denial_confidences(task: AnyTask, rows: Sequence[Any], predictions: Sequence[Any]) -> list[float]:
    """Return, for each row, the confidence of the surest claim that its gold denies, or 0 if it denies none.

    A model's own scores may be near 1 even if it is often wrong. So they are first calibrated on all rows: a
    confidence of 0.9 means that 90% of the claims with such a score agree with the gold.
    """
    by_row = [
        [] if row.is_blank() else task.claims(row, prediction)
        for row, prediction in zip(rows, predictions, strict=True)
    ]
    claims = [claim for own in by_row for claim in own]
    if not claims:
        return [0] * len(rows)
    scale, bias = platt_scaling(
        [to_log_odds(claim.score) for claim in claims], [not claim.is_denied for claim in claims]
    )
    calibration = Measurements(scale=scale, bias=bias)
    return [max((calibration.calibrated(claim.score) for claim in own if claim.is_denied), default=0) for own in by_row]
