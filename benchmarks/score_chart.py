"""Draws the chart of score against training time, with one panel for each data set that has a baseline.

python benchmarks/score_chart.py    # writes docs/results.svg
"""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from measuring import ROOT
from score_tables import GEN, PUBLISHED, Result, cells_of, method_title, metric_title, named_data_sets, read_results

_COLUMNS = 3
_PANEL_INCHES = (3.4, 2.2)
_TICKS = {1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min"}
_SECONDS = (0.05, 2000)
# Text stays text, and the same results give the same file.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "gen", "font.size": 8}


def draw(path: Path) -> None:
    """Write the chart of the published results."""
    results = read_results(PUBLISHED)
    panels = {}
    for name, data in named_data_sets().items():
        measured = [result for result in cells_of(results, name).values() if result]
        if len(measured) > 1:
            panels[data.title] = measured
    rows = ceil(len(panels) / _COLUMNS)
    width, height = _PANEL_INCHES
    with rc_context(_STYLE):
        figure = Figure((_COLUMNS * width, rows * height), layout="constrained")
        for number, (title, measured) in enumerate(panels.items(), start=1):
            _draw_panel(figure.add_subplot(rows, _COLUMNS, number), title, measured)
        figure.supxlabel("training time")
        figure.savefig(path, metadata={"Date": None})


def _draw_panel(axes: Any, title: str, measured: Sequence[Result]) -> None:
    for rank, result in enumerate(sorted(measured, key=lambda result: -result.score)):
        point = (max(result.training_seconds or 0, _SECONDS[0]), result.score)
        colour = "#c2410c" if result.method == GEN else "#475569"
        axes.scatter(*point, color=colour)
        is_on_right = point[0] > 10
        axes.annotate(
            fill(method_title(result.method).replace("`", ""), 26),
            point,
            xytext=(-6 if is_on_right else 6, -2 if rank else 2),
            textcoords="offset points",
            horizontalalignment="right" if is_on_right else "left",
            verticalalignment="top" if rank else "bottom",
            color=colour,
        )
    scores = [result.score for result in measured]
    margin = max(0.35 * (max(scores) - min(scores)), 2)
    axes.set(xscale="log", xlim=_SECONDS, ylim=(min(scores) - margin, max(scores) + margin))
    axes.set(title=fill(title, 38), ylabel=metric_title(measured[0]))
    axes.set_xticks(list(_TICKS), _TICKS.values())
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    draw(ROOT / "docs/results.svg")
