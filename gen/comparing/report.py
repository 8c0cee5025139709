"""The page of `gen compare --report`."""

from math import ceil, floor, log10
from typing import NamedTuple

from gen.comparing import details, table
from gen.comparing.results import Comparison
from gen.pages import render

_MOST_TICKS = 7


class Axis(NamedTuple):
    ticks: list[float]

    def percent(self, value: float) -> str:
        return f"{100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2f}%"


def report_page(comparison: Comparison) -> str:
    first, *others = comparison.results
    ends = [first.mean + end for change in comparison.differences.values() for end in (change.low, change.high)]
    return render(
        "comparing/report.html",
        comparison=comparison,
        language=comparison.task.config.language,
        cells=table.cells(comparison),
        caption=table.caption(comparison),
        axis=_axis([*ends, *(score for result in comparison.results for score in result.by_seed)]),
        bands=details.by_similarity(comparison),
        borrowed=details.borrowed(comparison),
        extremes={result.name: details.extremes(comparison, result) for result in others},
    )


def _axis(values: list[float]) -> Axis:
    """
    >>> _axis([50.3, 53.1]).ticks
    [50.0, 50.5, 51.0, 51.5, 52.0, 52.5, 53.0, 53.5]
    """
    low, high = min(values) - 0.1, max(values) + 0.1
    least = (high - low) / _MOST_TICKS
    step = next(size for factor in (1, 2, 5, 10) if (size := factor * 10 ** floor(log10(least))) >= least)
    return Axis([round(number * step, 6) for number in range(floor(low / step), ceil(high / step) + 1)])
