"""Formats the table that `gen compare` prints, and the page that `--report` writes."""

from collections.abc import Iterator
from math import ceil, floor, log10
from typing import Any, NamedTuple

from gen.io.values import as_json
from gen.utils.console import counted
from gen.utils.rendering import render
from gen.workflows.compare import details
from gen.workflows.compare.results import Comparison

_MOST_TICKS = 7


class Axis(NamedTuple):
    """Holds the ticks of the chart's score axis."""

    ticks: list[float]

    def percent(self, value: float) -> str:
        """Return the position of a value on the axis, as a CSS percentage."""
        return f"{100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2f}%"


def report_page(comparison: Comparison) -> str:
    """Return the HTML page of a comparison."""
    first, *others = comparison.results
    ends = [first.mean + end for change in comparison.differences.values() for end in (change.low, change.high)]
    return render(
        "workflows/compare/report.html",
        comparison=comparison,
        language=comparison.task.config.language,
        cells=cells(comparison),
        caption=caption(comparison),
        axis=_axis([*ends, *(score for result in comparison.results for score in result.by_seed)]),
        bands=details.by_similarity(comparison),
        borrowed=details.borrowed(comparison),
        extremes={result.name: details.extremes(comparison, result) for result in others},
    )


def _axis(values: list[float]) -> Axis:
    """Return an axis that covers the values, with ticks at round numbers.

    >>> _axis([50.3, 53.1]).ticks
    [50.0, 50.5, 51.0, 51.5, 52.0, 52.5, 53.0, 53.5]
    """
    low = min(values) - 0.1
    high = max(values) + 0.1
    min_step = (high - low) / _MOST_TICKS
    magnitude = 10 ** floor(log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    return Axis([round(number * step, 6) for number in range(floor(low / step), ceil(high / step) + 1)])


def cells(comparison: Comparison) -> list[list[str]]:
    """Return the rows of the table, the header first."""
    others = [name for name in comparison.results[0].means if name != comparison.metric]
    rows = [["setting", comparison.metric, "spread", "difference", "95% interval", "verdict", *others]]
    for result in comparison.results:
        spread = "" if result.spread is None else f"{result.spread:.2f}"
        against_first = ["", "", ""]
        if change := comparison.differences.get(result.name):
            against_first = [f"{change.mean:+.2f}", f"{change.low:+.2f} to {change.high:+.2f}", change.verdict]
        means = [f"{result.means[name]:.2f}" for name in others]
        rows.append([result.name, f"{result.mean:.2f}", spread, *against_first, *means])
    return rows


def as_rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    """Yield a dict for each setting, with its scores and its difference from the first setting."""
    for result in comparison.results:
        change = comparison.differences.get(result.name)
        against_first = (change.mean, change.low, change.high, change.verdict) if change else [None] * 4
        names = ("difference", "low", "high", "verdict")
        scores = {"setting": result.name, **result.means, comparison.metric: result.mean, "spread": result.spread}
        yield scores | dict(zip(names, against_first, strict=True)) | {"also_differs": result.also_differs}


def caption(comparison: Comparison) -> str:
    """Return the sentences under the table, which say how its numbers were computed."""
    seeds = len(comparison.results[0].predictions)
    method = f"Means of {seeds} seeds, whose standard deviation is the spread. Intervals resample rows and seeds."
    alone = "One seed, so the intervals resample only the rows, and are too narrow."
    sentences = [f"{counted(len(comparison.rows), 'row[|s]')}.", method if seeds > 1 else alone]
    for result in comparison.results:
        if result.also_differs:
            values = ", ".join(f"{key}={as_json(value)}" for key, value in result.also_differs.items())
            sentences.append(f"{result.name} also differs from the first setting in {values}.")
    return " ".join(sentences)


def as_markdown(comparison: Comparison) -> str:
    """Return the table in Markdown, followed by its caption and the metric's signature."""
    header, *rows = ([cell.replace("|", r"\|") for cell in row] for row in cells(comparison))
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (map(str.ljust, row, widths) for row in (header, ["-" * width for width in widths], *rows))
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{table}\n\n{caption(comparison)}\n{comparison.scorer.signature}"
