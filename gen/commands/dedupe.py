"""`gen dedupe`"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from gen.chosen_runs import ChosenRuns
from gen.console import log
from gen.deduping.clusters import clusters
from gen.deduping.table import Table
from gen.errors import GenError
from gen.reading.bad_rows import BadRows
from gen.writing.output import check_output, write_rows

Judge = Callable[[Iterable[tuple[str, str]]], list[float | None]]  # the score of each pair that matches

_SIDES = ("left", "right")
_PAIRS_AT_ONCE = 4096


def dedupe(
    runs: ChosenRuns,
    input: Path,
    output: Path,
    fields: Sequence[str],
    against: Path | None,
    k: int,
    *,
    overwrite: bool,
    skip: bool,
) -> None:
    """`k` is how many candidates each row gets."""
    task = runs.task
    if task.input_fields != _SIDES:
        raise GenError(f"this run is for {task.config.task}, and cannot compare rows. Give one with task: match.")
    check_output(output, [input, *filter(None, [against])], overwrite)
    with BadRows.beside(output, skip=skip) as bad_rows:
        reader = runs.reader(bad_rows)
        table, other = (
            Table(reader.table(input, fields), fields, task.other_spellings),
            against and Table(reader.table(against, fields), fields, task.other_spellings),
        )
    if empty := table.entries.count(None):
        log.warning(f"{empty:,} rows have nothing to compare, and match no other.")
    added = "link" if other else "cluster"
    if any(added in record.fields for record in table.records):
        log.warning(f"The input already had {added}; the output holds the new values.")
    predictor = runs.load()

    def judge(pairs: Iterable[tuple[str, str]]) -> list[float | None]:
        remaining, scores = (task.row_type(left=left, right=right) for left, right in pairs), []
        while rows := list(islice(remaining, _PAIRS_AT_ONCE)):
            verdicts = (outcome.prediction for outcome in predictor.outcomes(predictor.items(rows)))
            scores += [verdict.score if verdict.match else None for verdict in verdicts]
        return scores

    with predictor.job("Scoring pairs"):
        values = _links(table, other, k, judge) if other else _clusters(table, k, judge)
    write_rows(output, [[{**record.fields, added: value} for record, value in zip(table.records, values, strict=True)]])


def _clusters(table: Table, k: int, judge: Judge) -> list[Any]:
    """Numbered in the order of their first rows."""
    texts, candidates = table.texts, table.likely_pairs(k)
    log.info(f"{len(table.records):,} rows have {len(texts):,} distinct entries and {len(candidates):,} likely pairs.")
    leaders = clusters(len(texts), candidates, lambda pairs: judge((texts[one], texts[other]) for one, other in pairs))
    numbers = defaultdict[int, int](count().__next__)
    found = [numbers[~row if entry is None else leaders[entry]] for row, entry in enumerate(table.entries)]
    log.info(f"They fall into {len(numbers):,} clusters.")
    return found


def _links(table: Table, other: Table, k: int, judge: Judge) -> list[Any]:
    """An equal entry is linked without asking the model."""
    equal = {text: entry for entry, text in enumerate(other.texts)}
    best = {entry: (1.0, equal[text]) for entry, text in enumerate(table.texts) if text in equal}
    pairs = [(entry, each) for entry, near in enumerate(table.nearest(other, k)) if entry not in best for each in near]
    scores = judge((table.texts[entry], other.texts[each]) for entry, each in pairs)
    for (entry, each), score in zip(pairs, scores, strict=True):
        if score is not None and (entry not in best or score > best[entry][0]):
            best[entry] = (score, each)
    links = {entry: {"row": other.first_rows[each], "score": score} for entry, (score, each) in best.items()}
    found = [None if entry is None else links.get(entry) for entry in table.entries]
    log.info(f"{len(found) - found.count(None):,} of {len(found):,} rows have a link.")
    return found
