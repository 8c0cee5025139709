"""One deduplication, from the rows that were read to what is added to each."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.io.entries import is_row_id
from gen.linkage import unsupervised
from gen.linkage.columns import MAX_FIELDS
from gen.models.cores import usable_cores
from gen.models.coverage import UNREADABLE
from gen.tasks.base import AnyTask, ComparesEntries, Linkage
from gen.tasks.registry import MATCHING_TASK
from gen.utils.cache import code_digest
from gen.utils.console import counted, log
from gen.workflows.dedupe.candidates import Candidates
from gen.workflows.dedupe.clusters import Pair
from gen.workflows.dedupe.grouping import cluster_ids, links
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.labels import Label
from gen.workflows.dedupe.previous import Previous
from gen.workflows.dedupe.scoring import Judge, RunJudge, ScoredPairs, by_table
from gen.workflows.dedupe.solution import Solution
from gen.workflows.dedupe.table import Table, TableRows, Tables, id_fields

CANDIDATES = 5
# A score from the table marks down each pair but a row's closest, while a run's takes no heed of rivals.
_STRICTNESS_OF_TABLE = 0.04
_STRICTNESS_OF_RUN = 2.5


@dataclass(frozen=True)
class DedupeOptions:
    fields: Sequence[str] = ()
    same: Sequence[str] = ()
    candidates: int | None = None
    one_to_one: bool = False


class Dedupe:
    """The tables of a job, checked. `given` is its runs, or a task that has only settings."""

    def __init__(
        self, given: ChosenRuns | AnyTask, rows: TableRows, against: TableRows | None, options: DedupeOptions
    ) -> None:
        self._runs = given if isinstance(given, ChosenRuns) else None
        self._task = given.task if isinstance(given, ChosenRuns) else given
        self._options, self._how = options, linkage_of(self._task)
        read = [rows, against] if against else [rows]
        for each in read:
            each.require(options.fields, "--field")
            each.require(options.same, "--same")
        _check_width(read, options)
        ids = [] if options.fields else id_fields(read, [*self._how.fields, *options.same])
        skipped = set(ids)
        fields = [options.fields or [name for name in source.own_names() if name not in skipped] for source in read]
        table = Table(rows, fields[0], options.same)
        self.tables = Tables(table, Table(against, fields[1], options.same, len(table.distinct)) if against else None)
        if rows.records and not table.fields:
            raise GenError(f"{rows.records[0].place}: the table has only ids. Name what to compare with --field.")
        left_out = f" Left out as ids: {', '.join(ids)}." if ids else ""
        log.info(f"Comparing {' with '.join(dict.fromkeys(', '.join(each) for each in fields))}.{left_out}")
        if empty := table.entries.count(None):
            log.warning(counted(empty, "row[ has|s have] nothing to compare, and [matches|match] no other."))

    def solve(self, labels: Mapping[Pair, Label], previous: Previous, work: Path | None) -> Solution:
        """`work` is a folder for the journal."""
        tables, labelled = self.tables, {pair: each.is_match for pair, each in labels.items()}
        certain, k = self._equal_pairs() | labelled, self._options.candidates or CANDIDATES
        journal, unreadable = Journal(work, self._digest(certain)), set[int]()
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(usable_cores(), "blas"))
            candidates = Candidates(tables, self._task.config, journal)
            judge: Judge
            if self._runs:
                predictor = self._runs.load()
                judge = by_run = RunJudge(tables, predictor, stack.enter_context(predictor.job()), journal)
                pairs = self._counted(self._still_open(candidates.screened(k, self._how), certain))
                scores, unreadable = by_run(pairs, "Scoring"), by_run.unreadable
            else:
                pairs = candidates.nearest(max(k, unsupervised.CANDIDATES), self._how)
                pairs = self._counted(candidates.with_reverse_candidates(pairs) if tables.links else pairs)
                scores, judge = by_table(tables, candidates.columns, pairs, labelled, journal)
            scored = ScoredPairs(
                pairs,
                scores,
                judge,
                certain,
                self._how.threshold,
                _STRICTNESS_OF_RUN if self._runs else _STRICTNESS_OF_TABLE,
            )
            found = links(tables, scored, self._options.one_to_one) if tables.links else None
            ids = None if tables.links else cluster_ids(tables.table, scored, labels, previous)
        if marked := sum(entry in unreadable for entry in tables.table.entries):
            log.warning(counted(marked, " ".join(UNREADABLE)))
        return Solution(tables, scored, ids, found, unreadable)

    def _counted(self, pairs: np.ndarray) -> np.ndarray:
        rows, entries = len(self.tables.table.entries), len(self.tables.table.distinct)
        log.info(
            f"{counted(rows, 'row[ has|s have]')} {counted(entries, 'distinct entr[y|ies]')} and "
            f"{counted(len(pairs), 'candidate pair[|s]')}."
        )
        return pairs

    def _equal_pairs(self) -> dict[Pair, bool]:
        table, other = self.tables.table, self.tables.other
        shared = [key for key in table.by_key if key in other.by_key] if self.tables.links else []
        return {(table.by_key[key], other.by_key[key]): True for key in shared}

    def _still_open(self, pairs: np.ndarray, certain: Mapping[Pair, bool]) -> np.ndarray:
        """Without those of an entry whose link is certain."""
        if not self.tables.links or self._options.one_to_one:
            return pairs
        return pairs[~np.isin(pairs[:, 0], [first for (first, _), is_match in certain.items() if is_match])]

    def _digest(self, certain: Mapping[Pair, bool]) -> str:
        """Of all that decides the candidates and their scores."""
        settings = self._runs.digest() if self._runs else self._task.config.model_dump_json()
        about = [code_digest(), settings, repr(self._options), list(certain.items()), self.tables.other.first]
        digest = sha256(json.dumps(about).encode() + self.tables.groups.tobytes())
        for record in self.tables.records:
            digest.update(json.dumps(record).encode())
        return digest.hexdigest()


def _check_width(tables: Sequence[TableRows], options: DedupeOptions) -> None:
    """Refuse a job with too many fields to compare. A field that only one of two tables has does not count."""
    shared = set.intersection(*(set(table.own_names()) for table in tables))
    compared = set(options.fields) or {name for name in shared if not is_row_id(name)}
    count = len(compared - set(options.same))
    if count > MAX_FIELDS and tables[0].records:
        raise GenError(
            f"{tables[0].records[0].place}: there are {count:,} fields to compare, and the limit is {MAX_FIELDS}. "
            "Name the fields that identify a row, such as its name and address, with --field."
        )


def linkage_of(task: AnyTask) -> Linkage:
    if not isinstance(task, ComparesEntries):
        raise GenError(
            f"this run is for {task.config.task}, and cannot compare rows. Give one with task: {MATCHING_TASK}."
        )
    return task.linkage()
