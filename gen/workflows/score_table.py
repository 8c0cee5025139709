"""The short table that `gen train` and `gen evaluate` print on a terminal, in place of their JSON."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unicodedata import east_asian_width

from gen.config.schema import Config
from gen.inference.chosen_runs import ChosenRuns
from gen.tasks.base import AnyTask
from gen.tasks.registry import task_for
from gen.types import Metrics

_MOST_GROUPS = 30


def after_training(config: Config, metrics: Metrics) -> str:
    """Return the scores of a training, and the command that uses its run."""
    names = _names(task_for(config))
    scored: dict[str, Metrics] = {split: metrics[split] for split in ("dev", "test") if split in metrics}
    if folds := metrics.get("folds"):
        mean = metrics["mean"] | {"rows": sum(fold["rows"] for fold in folds)}
        scored = {f"mean of {len(folds)} folds": mean} | scored
    return "\n".join([
        *_table(names, scored),
        "",
        f"All scores: {config.output / 'metrics.json'}",
        f"Next: gen generate --run {shlex.quote(str(config.output))} --input NEW_FILE --output predictions.jsonl",
    ])  # fmt: skip


def after_evaluating(given: ChosenRuns | AnyTask, metrics: Metrics, report: Path | None, words: Sequence[str]) -> str:
    """Return the scores of an evaluation, and the next command. `words` are the arguments that `gen` was given."""
    task = given.task if isinstance(given, ChosenRuns) else given
    groups = list(metrics.get("by", {}).items())
    scored = {"all": metrics} | {f"by {value}": scores for value, scores in groups[:_MOST_GROUPS]}
    lines = _table(_names(task), scored)
    if groups[_MOST_GROUPS:]:
        lines.append(f"The JSON has {len(groups) - _MOST_GROUPS:,} more groups.")
    lines += ["", "All scores, as JSON: add `> scores.json` to the command."]
    if report:
        lines.append(f"Next: open {report} in a browser.")
    elif task.has_report:
        lines.append(f"Next: {shlex.join(['gen', *words])} --report errors.html")
    else:
        lines.append("Next: gen generate --run RUN --input NEW_FILE --output predictions.jsonl")
    return "\n".join(lines)


def _names(task: AnyTask) -> list[str]:
    """Return the names of a task's scores, the main one first."""
    metric = task.metric()
    return list(dict.fromkeys([metric.main, *metric.names]))


def _table(names: Sequence[str], scored: Mapping[str, Metrics]) -> list[str]:
    """Return the lines of a table with a row for each set of scores, and one for its best baseline."""
    rows = [["", "rows", *names]]
    for title, scores in scored.items():
        rows.append([title, f"{scores['rows']:,}", *(f"{scores[name]:.1f}" for name in names)])
        if baselines := scores.get("baselines"):
            best = max(baselines, key=lambda baseline: baselines[baseline][names[0]])
            rows.append([f"  best baseline: {best}", "", *(f"{baselines[best][name]:.1f}" for name in names)])
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for title, *cells in rows:
        padded_title = title + " " * (widths[0] - _width(title))
        lines.append("  ".join([padded_title, *map(str.rjust, cells, widths[1:])]))
    return [*lines, *_accepted(scored)]


def _accepted(scored: Mapping[str, Metrics]) -> Iterator[str]:
    """Yield a sentence for each set of scores that has `accepted`."""
    for title, scores in scored.items():
        accepted = scores.get("accepted")
        if accepted and accepted["fraction"]:
            sentence = "{fraction:.1%} of the rows need no review, and {precision:.1%} of those are correct."
            yield f"{title}: {sentence.format(**accepted)}"
        elif accepted:
            yield f"{title}: every row needs review."


def _width(text: str) -> int:
    """Return how many columns a text takes on a terminal. A Japanese character takes two."""
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
