"""`gen dedupe`"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.io.encoders import with_added
from gen.io.files import Files
from gen.io.flat import flat
from gen.io.output import is_table, write_rows
from gen.io.records import Flags
from gen.models.coverage import UNREADABLE
from gen.tasks.base import ComparesEntries
from gen.utils.console import counted, log, share_of
from gen.utils.sequences import in_chunks
from gen.workflows.dedupe.clusters import Judge, Pair, clusters
from gen.workflows.dedupe.table import Table

_PAIRS_AT_ONCE = 4096


def dedupe(
    runs: ChosenRuns, input: Path, output: Path, fields: Sequence[str], against: Path | None, k: int, flags: Flags
) -> None:
    """Write each row with its cluster, or its link to `against`. Blocking gives each row `k` candidates."""
    task = runs.task
    if not isinstance(task, ComparesEntries):
        raise GenError(f"this run is for {task.config.task}, and cannot compare rows. Give one with task: match.")
    with Files([input, against, *runs.files()], flags) as files:
        files.rows(output)
        bad_rows = files.side_file(output)
        reader = RowReader(task, bad_rows)
        table = Table(reader.table(input, fields), fields, task.other_spellings)
        other = Table(reader.table(against, fields), fields, task.other_spellings) if against else table
        bad_rows.publish()
        if empty := table.entries.count(None):
            log.warning(counted(empty, "row[ has|s have] nothing to compare, and [matches|match] no other."))
        predictor = runs.load()
        unreadable, others_unreadable = (
            set(predictor.check_readable(task.pair(entry, "") for entry in each.distinct)) for each in (table, other)
        )

        def judge(pairs: Sequence[Pair]) -> list[float | None]:
            """Unknown tokens make any two texts look alike, so such an entry matches only its equals."""
            asked = [pair for pair in pairs if pair[0] not in unreadable and pair[1] not in others_unreadable]
            scores = dict[Pair, float | None]()
            for chunk in in_chunks(asked, _PAIRS_AT_ONCE):
                rows = [task.pair(table.distinct[one], other.distinct[two]) for one, two in chunk]
                outcomes = predictor.outcomes(predictor.items(rows), job)
                scores |= {pair: task.match_score(each.prediction) for pair, each in zip(chunk, outcomes, strict=True)}
            return list(map(scores.get, pairs))

        with predictor.job("Scoring pairs") as job:
            values = _links(table, other, k, judge) if against else _clusters(table, k, judge)
        marks = [{"unreadable": True} if entry in unreadable else {} for entry in table.entries]
        if marked := sum(map(bool, marks)):
            log.warning(counted(marked, " ".join(UNREADABLE)))
        if against and is_table(output):
            found = [flat("link", link and {"id": link["row"]} | link, ("id", "row", "score")) for link in values]
        else:
            found = [{"link" if against else "cluster": value} for value in values]
        added = (each | mark for each, mark in zip(found, marks, strict=True))
        write_rows(output, [list(map(with_added, (record.fields for record in table.records), added))])


def _clusters(table: Table, k: int, judge: Judge) -> list[Any]:
    """The cluster of each row, numbered in the order of their first rows."""
    candidates = table.candidate_pairs(k)
    log.info(
        f"{counted(len(table.records), 'row[ has|s have]')} {counted(len(table.distinct), 'distinct entr[y|ies]')} "
        f"and {counted(len(candidates), 'candidate pair[|s]')}."
    )
    representatives = clusters(len(table.distinct), candidates, judge)
    numbers = defaultdict[int, int](count().__next__)
    found = [numbers[~row if entry is None else representatives[entry]] for row, entry in enumerate(table.entries)]
    log.info(f"That makes {counted(len(numbers), 'cluster[|s]')}.")
    return found


def _links(table: Table, other: Table, k: int, judge: Judge) -> list[Any]:
    """The link of each row. An equal entry is linked without asking the model."""
    best = {entry: (1.0, other.by_key[key]) for key, entry in table.by_key.items() if key in other.by_key}
    pairs = [(entry, each) for entry, near in enumerate(table.nearest(other, k)) if entry not in best for each in near]
    for (entry, each), score in zip(pairs, judge(pairs), strict=True):
        if score is not None and (entry not in best or score > best[entry][0]):
            best[entry] = (score, each)
    links = {entry: other.link(each, score) for entry, (score, each) in best.items()}
    found = [None if entry is None else links.get(entry) for entry in table.entries]
    log.info(share_of(len(found) - found.count(None), len(found), "row[|s]", "[has|have] a link."))
    return found
