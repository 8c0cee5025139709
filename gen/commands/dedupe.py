"""`gen dedupe`"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from gen.chosen_runs import ChosenRuns
from gen.console import counted, log, share_of
from gen.deduping.clusters import Judge, Pair, clusters
from gen.deduping.table import Table
from gen.errors import GenError
from gen.reading.reader import Reader
from gen.views import in_chunks
from gen.writing.files import Files
from gen.writing.layouts import with_added
from gen.writing.output import write_rows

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
    with Files([input, against, *runs.files()], overwrite=overwrite) as files:
        files.rows(output)
        bad_rows = files.side_file(output, skip=skip)
        reader = Reader(task, bad_rows)
        table = Table(reader.table(input, fields), fields, task.other_spellings)
        other = Table(reader.table(against, fields), fields, task.other_spellings) if against else table
        bad_rows.publish()
        if empty := table.entries.count(None):
            log.warning(counted(empty, "row[ has|s have] nothing to compare, and [matches|match] no other."))
        predictor = runs.load()
        unreadable, others_unreadable = (
            set(predictor.check_readable(task.row_type(left=entry) for entry in each.distinct))
            for each in (table, other)
        )

        def judge(pairs: Sequence[Pair]) -> list[float | None]:
            """Unknown tokens make any two texts look alike, so such an entry matches only its equals."""
            asked = [pair for pair in pairs if pair[0] not in unreadable and pair[1] not in others_unreadable]
            scores = dict[Pair, float]()
            for chunk in in_chunks(asked, _PAIRS_AT_ONCE):
                rows = [task.row_type(left=table.distinct[one], right=other.distinct[two]) for one, two in chunk]
                verdicts = (outcome.prediction for outcome in predictor.outcomes(predictor.items(rows)))
                scores |= {pair: each.score for pair, each in zip(chunk, verdicts, strict=True) if each.match}
            return list(map(scores.get, pairs))

        with predictor.job("Scoring pairs"):
            values = _links(table, other, k, judge) if against else _clusters(table, k, judge)
        marks = [{"unreadable": True} if entry in unreadable else {} for entry in table.entries]
        if marked := sum(map(bool, marks)):
            log.warning(counted(marked, "row[ is|s are] mostly unknown to the tokenizer, and marked as unreadable."))
        added = ({"link" if against else "cluster": value} | mark for value, mark in zip(values, marks, strict=True))
        write_rows(
            output, [[with_added(record.fields, each) for record, each in zip(table.records, added, strict=True)]]
        )


def _clusters(table: Table, k: int, judge: Judge) -> list[Any]:
    """Numbered in the order of their first rows."""
    candidates = table.likely_pairs(k)
    log.info(
        f"{counted(len(table.records), 'row[ has|s have]')} {counted(len(table.distinct), 'distinct entr[y|ies]')} "
        f"and {counted(len(candidates), 'likely pair[|s]')}."
    )
    leaders = clusters(len(table.distinct), candidates, judge)
    numbers = defaultdict[int, int](count().__next__)
    found = [numbers[~row if entry is None else leaders[entry]] for row, entry in enumerate(table.entries)]
    log.info(f"That makes {counted(len(numbers), 'cluster[|s]')}.")
    return found


def _links(table: Table, other: Table, k: int, judge: Judge) -> list[Any]:
    """An equal entry is linked without asking the model."""
    best = {entry: (1.0, other.by_key[key]) for key, entry in table.by_key.items() if key in other.by_key}
    pairs = [(entry, each) for entry, near in enumerate(table.nearest(other, k)) if entry not in best for each in near]
    for (entry, each), score in zip(pairs, judge(pairs), strict=True):
        if score is not None and (entry not in best or score > best[entry][0]):
            best[entry] = (score, each)
    links = {entry: {"row": other.first_rows[each], "score": score} for entry, (score, each) in best.items()}
    found = [None if entry is None else links.get(entry) for entry in table.entries]
    log.info(share_of(len(found) - found.count(None), len(found), "row[|s]", "[has|have] a link."))
    return found
