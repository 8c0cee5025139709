"""The table that `gen compare` prints, and that its report repeats."""

from gen.comparing.results import Comparison
from gen.console import counted


def cells(comparison: Comparison) -> list[list[str]]:
    """The header first."""
    others = [name for name in comparison.task.metric_names if name != comparison.metric]
    rows = [["setting", comparison.metric, "spread", "difference", "95% interval", "verdict", *others]]
    for result in comparison.results:
        spread = "" if result.spread is None else f"{result.spread:.2f}"
        against_first = ["", "", ""]
        if change := comparison.differences.get(result.name):
            against_first = [f"{change.mean:+.2f}", f"{change.low:+.2f} to {change.high:+.2f}", change.verdict]
        means = [f"{result.means[name]:.2f}" for name in others]
        rows.append([result.name, f"{result.mean:.2f}", spread, *against_first, *means])
    return rows


def caption(comparison: Comparison) -> str:
    seeds = len(comparison.results[0].predictions)
    method = f"Means of {seeds} seeds, whose standard deviation is the spread. Intervals resample rows and seeds."
    alone = "One seed, so the intervals resample only the rows, and are too narrow."
    return f"{counted(len(comparison.rows), 'row[|s]')}. {method if seeds > 1 else alone}"


def as_markdown(comparison: Comparison) -> str:
    header, *rows = ([cell.replace("|", r"\|") for cell in row] for row in cells(comparison))
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (map(str.ljust, row, widths) for row in (header, ["-" * width for width in widths], *rows))
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{table}\n\n{caption(comparison)}\n{comparison.task.signature()}"
