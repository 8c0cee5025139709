"""Runs one deduplication, from the rows that were read to what is added to each."""

import json
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gen.config.schema import Config
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.io.entries import is_row_id
from gen.linkage.kinds import sample_of
from gen.linkage.normalisation import Kind
from gen.linkage.unsupervised import Scores
from gen.models.cores import usable_cores
from gen.models.coverage import UNREADABLE
from gen.recipe.language import detect_language
from gen.tasks.base import AnyTask, ComparesEntries, Linkage
from gen.tasks.registry import MATCHING_TASK
from gen.utils.cache import code_digest
from gen.utils.console import counted, log
from gen.utils.sequences import in_chunks
from gen.workflows.dedupe.candidates import Candidates
from gen.workflows.dedupe.clusters import Pair
from gen.workflows.dedupe.differ import MustAgree
from gen.workflows.dedupe.fitting import TableJudge
from gen.workflows.dedupe.grouping import Grouping, clustered, linked
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.labels import Label
from gen.workflows.dedupe.previous import Previous
from gen.workflows.dedupe.review import Review
from gen.workflows.dedupe.scoring import Judge, RunJudge, ScoredPairs
from gen.workflows.dedupe.selection import DedupeOptions, select_columns
from gen.workflows.dedupe.solution import Solution
from gen.workflows.dedupe.table import Table, TableRows, Tables

CANDIDATES = 5
# Multiples of the threshold's odds that the members of a cluster need. Without a run, the score of every pair except a
# row's closest is already lowered. A run's score ignores the other candidates, so it must be stricter.
_STRICTNESS_OF_TABLE = 0.04
_STRICTNESS_OF_RUN = 2.5
_RECORDS_PER_DIGEST = 4096
_WORDED_KINDS = (Kind.PERSON, Kind.ORGANISATION, Kind.ADDRESS, Kind.LIST, Kind.TEXT)


class Dedupe:
    """Runs one job. Its tables and options are checked when it is created.

    Args:
        given: The job's runs, or a task that has only settings.
        rows: The table.
        against: The other table, if rows are to be linked to one.
        options: What the user has asked for.
    """

    def __init__(
        self, given: ChosenRuns | AnyTask, rows: TableRows, against: TableRows | None, options: DedupeOptions
    ) -> None:
        self._runs = given if isinstance(given, ChosenRuns) else None
        self._task = given.task if isinstance(given, ChosenRuns) else given
        self._options = options
        self._linkage = linkage_of(self._task)
        if self._runs and options.may_differ:
            raise GenError(
                "--may-differ is for a job without --run, because a run weighs every field as it was trained to. "
                "To leave a field out, name the others with --field."
            )
        self._read = [rows, against] if against else [rows]
        self.selection = select_columns(self._read, options, self._linkage.fields if self._runs else None)
        self.tables = self._tables()
        self._log_columns()
        self.config = self._with_language(self._task.config)

    def _tables(self, alone: Collection[int] = ()) -> Tables:
        columns = self.selection.tables
        profiles = self.selection.profiles
        table = Table(self._read[0], columns[0], profiles, alone=alone)
        other = Table(self._read[1], columns[1], profiles, len(table.distinct)) if len(self._read) > 1 else None
        return Tables(table, other, profiles)

    def keep_apart(self, rows: Collection[int]) -> None:
        """Give each of these rows an entry of its own, so that a label can tell it from its equals."""
        if rows:
            self.tables = self._tables(rows)

    def _log_columns(self) -> None:
        selection = self.selection
        lists = dict.fromkeys(", ".join(own.sources.get(name, name) for name in own.fields) for own in selection.tables)
        left_out = f" Left out as ids: {', '.join(selection.ids)}." if selection.ids else ""
        log.info(f"Comparing {' with '.join(lists)}.{left_out}")
        if self.tables.links and (sources := selection.tables[-1].sources):
            log.info(f"Paired columns: {', '.join(f'{name}={source}' for name, source in sources.items())}.")
        if kinds := [f"{name}={field.profile.kind}" for name, field in self.tables.fields.items()]:
            log.info(f"The kinds of the fields are: {', '.join(kinds)}. --kind FIELD=KIND sets another.")
        for name, profile in selection.profiles.items():
            if profile.dummies:
                log.info(
                    f"In {name}, these are read as missing, because many unrelated rows have them: "
                    f"{', '.join(profile.dummies)}. If they are real, add --kind {shlex.quote(f'{name}=text')}."
                )
        table = self.tables.table
        skipped = [table.rows.records[row] for row, entry in enumerate(table.entries) if entry is None]
        empty = sum(not table.columns.entry_of(record, table.columns.sources) for record in skipped)
        for count, what in ((empty, "nothing"), (len(skipped) - empty, "too little")):
            if count:
                log.warning(counted(count, f"row[ has|s have] {what} to compare, and [matches|match] no other."))

    def _with_language(self, config: Config) -> Config:
        if self._runs or config.has_set("language") or not self.tables.entries:
            return config
        # Cell by cell, because a row of names and codes would be taken for a sentence.
        worded = [name for name, profile in self.selection.profiles.items() if profile.kind in _WORDED_KINDS]
        cells = [record[name] for record in sample_of(self.tables.records) for name in worded if name in record]
        language = detect_language(cells)
        if language != config.language:
            log.info(f"The language is {language}, as detected in the rows.")
        return config.model_copy(update={"language": language})

    def solve(self, labels: Mapping[Pair, Label], previous: Previous, work: Path | None) -> Solution:
        """Find the clusters or the links.

        Args:
            labels: The pairs that the user has labelled.
            previous: The clusters of an earlier result.
            work: A folder for the journal, or None to keep nothing.
        """
        tables = self.tables
        labelled = {pair: label.is_match for pair, label in labels.items()}
        certain = self._equal_pairs() | labelled
        k = self._options.candidates or CANDIDATES
        journal = Journal(work, self._digest(certain) if work else "")
        must_agree = MustAgree(tables.differ_fields)
        unreadable: Collection[int] = ()
        field_names: Sequence[str] = ()
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(usable_cores(), "blas"))
            judge: Judge
            if self._runs:
                predictor = self._runs.load()
                judge = by_run = RunJudge(tables, predictor, stack.enter_context(predictor.job()), journal)
                pairs = self._still_open(Candidates(tables, self.config, journal).screened(k, self._linkage), certain)
                self._log_size(pairs)
                scores = Scores.plain(by_run(pairs, "Scoring"))
                unreadable = by_run.unreadable
            else:
                judge = by_table = TableJudge(tables, self.config, journal, self.selection.may_differ)
                pairs, scores = by_table.score_candidates(k, self._linkage, labelled)
                self._log_size(pairs)
                field_names = by_table.field_names
            strictness = _STRICTNESS_OF_RUN if self._runs else _STRICTNESS_OF_TABLE
            scored = ScoredPairs(pairs, scores, certain, must_agree, self._linkage.threshold)
            if tables.links:
                grouping = linked(tables, scored, labels, self._options.one_to_one)
            else:
                agree = scored.agreement(judge, strictness, judges_candidates=not self._runs)
                grouping = clustered(tables.table, scored, agree, labels, must_agree, previous)
        if marked := sum(entry in unreadable for entry in tables.table.entries):
            log.warning(counted(marked, " ".join(UNREADABLE)))
        self._log_dropped_columns(grouping)
        review = Review(tables, scored, field_names, grouping.of_entries)
        review.log()
        return Solution(tables, scored, grouping, review, unreadable)

    def _log_size(self, pairs: np.ndarray) -> None:
        table = self.tables.table
        log.info(
            f"{counted(len(table.entries), 'row[ has|s have]')} {counted(len(table.distinct), 'distinct entr[y|ies]')} "
            f"and {counted(len(pairs), 'candidate pair[|s]')}."
        )

    def _log_dropped_columns(self, grouping: Grouping) -> None:
        """Count the merged rows that are equal but for their ids, since an id may be all that tells them apart."""
        table = self.tables.table
        equal = [rows for rows in table.rows_of.values() if len(rows) > 1 and grouping.ids is not None]
        for name in self.selection.ids:
            if count := sum(len(rows) for rows in equal if len({table.cell(row, name) for row in rows}) > 1):
                say = log.info if is_row_id(name) else log.warning
                say(
                    f"{count:,} merged rows differ only in {name}, which was left out as an id. "
                    f"If it tells them apart, add --differ {shlex.quote(name)}."
                )

    def _equal_pairs(self) -> dict[Pair, bool]:
        """Return the pairs of equal entries in two tables, which always match."""
        if not self.tables.links:
            return {}
        others = self.tables.other.by_key
        return {(entry, others[key]): True for key, entry in self.tables.table.by_key.items() if key in others}

    def _still_open(self, pairs: np.ndarray, certain: Mapping[Pair, bool]) -> np.ndarray:
        """Return the pairs without those of an entry whose link is certain."""
        if not self.tables.links or self._options.one_to_one:
            return pairs
        return pairs[~np.isin(pairs[:, 0], [first for (first, _), is_match in certain.items() if is_match])]

    def _digest(self, certain: Mapping[Pair, bool]) -> str:
        """Return a digest of all that decides the candidates and their scores."""
        tables = self.tables
        settings = self._runs.digest() if self._runs else self.config.model_dump_json()
        choices = [repr(self._options), repr(self.selection), list(certain.items()), tables.other.first]
        digest = sha256(json.dumps([code_digest(), settings, *choices]).encode() + tables.groups.tobytes())
        for field in tables.differ_fields.values():
            digest.update(field.of.tobytes())
        for records in in_chunks(tables.records, _RECORDS_PER_DIGEST):
            digest.update(json.dumps(records).encode())
        return digest.hexdigest()


def linkage_of(task: AnyTask) -> Linkage:
    """Return how a task compares rows, or refuse a task that cannot."""
    if not isinstance(task, ComparesEntries):
        raise GenError(
            f"this run is for {task.config.task}, and cannot compare rows. Give one with task: {MATCHING_TASK}."
        )
    return task.linkage()
