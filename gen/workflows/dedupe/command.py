"""Implements `gen dedupe` and `gen.dedupe`."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gen.config.sources import listed_overrides
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.io.files import Files
from gen.io.labelled_pairs import check_has_no_labels
from gen.io.objects import Rows, is_frame
from gen.io.output import beside, is_spreadsheet, is_table, write_rows, write_text
from gen.io.records import STANDARD_STREAM, Flags, is_stream
from gen.tasks.base import AnyTask
from gen.tasks.loading import matching_task
from gen.utils.console import counted, log
from gen.utils.inputs import protect_input
from gen.utils.sequences import in_chunks
from gen.workflows.dedupe.job import Dedupe, linkage_of
from gen.workflows.dedupe.journal import remove_journal
from gen.workflows.dedupe.labels import labels_of_entries, read_labels, rows_to_keep_apart
from gen.workflows.dedupe.pairs import pairs_to_label
from gen.workflows.dedupe.previous import Previous
from gen.workflows.dedupe.selection import DedupeOptions
from gen.workflows.dedupe.solution import Solution
from gen.workflows.dedupe.table import TableRows

_ROWS_AT_ONCE = 4096
Source = str | PathLike[str] | Rows


class DedupeFiles(NamedTuple):
    """Holds the files that the options of `gen dedupe` name."""

    input: Path
    output: Path | None
    against: Path | None = None
    labels: Sequence[Path] = ()
    previous: Path | None = None
    pairs: Path | None = None
    report: Path | None = None
    merged: Path | None = None


def dedupe(
    table: Source,
    overrides: Iterable[str] = (),
    *,
    run: str | Path | None = None,
    against: Source | None = None,
    fields: str | Sequence[str] = (),
    same: str | Sequence[str] = (),
    differ: str | Sequence[str] = (),
    may_differ: str | Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    one_to_one: bool = False,
    candidates: int | None = None,
    labels: Source | Sequence[str | PathLike[str]] | None = None,
    previous: Source | None = None,
    pairs: str | Path | None = None,
    pair_count: int = 200,
    report: str | Path | None = None,
    merged: str | Path | None = None,
    overwrite: bool = False,
) -> Any:
    """Find the duplicates in a table, or link its rows to those of another table.

    Args:
        table: a file, a DataFrame, a list of dicts, or a list of names. The other tables can have the same forms.
        overrides: settings written as on the command line, such as `language=ja`.
        run: a trained run that judges the pairs. Without one, a scorer is fitted to the table.
        against: another table. Each row is then linked to its best match there, and no clusters are made.
        fields: the columns to compare. The default is all columns except ids. `A=B` pairs the column `A` with the
            column `B` of `against`, here and in `same` and `differ`.
        same: columns in which two rows must be equal to be compared.
        differ: columns that tell things apart. Rows that conflict in one of them are never merged.
        may_differ: columns in which a conflict does not count against a match.
        kinds: the kinds of some columns, such as `{"tel": "phone"}`. The others are inferred.
        one_to_one: link at most one row to each row of `against`.
        candidates: how many similar rows are scored for each row.
        labels: labelled pairs, which the result must agree with. This may also be a list of files.
        previous: an earlier result, whose clusters and ids are kept.
        pairs: a file to write the pairs to that are most worth labelling.
        pair_count: how many pairs that file gets.
        report: an HTML file to write.
        merged: a file to write one row for each cluster to.
        overwrite: replace those three files if they exist. A file with labels in it is never replaced.

    Returns:
        Each row with its cluster or link, and with `needs_review`. A DataFrame comes back as a copy with more
        columns, and any other table as a list of dicts.

    Example:
        `gen.dedupe(["Acme Inc.", "ACME Inc", "Orbit Ltd"])` gives three dicts, each with its `cluster`.
    """
    rows = dict[Path, Rows]()

    def named(source: Source, name: str) -> Path:
        if isinstance(source, str | PathLike):
            return Path(source)
        rows[path := Path(f"<{name}>")] = source
        return path

    def label_files(source: Any) -> list[Path]:
        if isinstance(source, list | tuple) and all(isinstance(item, str | PathLike) for item in source):
            return list(map(Path, source))
        return [] if source is None else [named(source, "labels")]

    paths = DedupeFiles(
        named(table, "table"),
        None,
        None if against is None else named(against, "against"),
        label_files(labels),
        None if previous is None else named(previous, "previous"),
        Path(pairs) if pairs else None,
        Path(report) if report else None,
        Path(merged) if merged else None,
    )
    options = DedupeOptions(
        fields=_as_list(fields),
        same=_as_list(same),
        candidates=candidates,
        one_to_one=one_to_one,
        differ=_as_list(differ),
        may_differ=_as_list(may_differ),
        kinds=[f"{name}={kind}" for name, kind in (kinds or {}).items()],
    )
    solution = dedupe_files(matcher(run, overrides), paths, options, pair_count, Flags(overwrite), rows)
    return solution.added_to(table) if is_frame(table) else solution.rows(range(solution.size), as_table=False)


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def matcher(run: str | Path | None, overrides: Iterable[str]) -> ChosenRuns | AnyTask:
    """Return the run that scores pairs or, without one, a match task that is fitted to the table."""
    overrides = listed_overrides(overrides)
    return ChosenRuns([Path(run)], [], overrides) if run else matching_task(overrides)


def dedupe_files(
    given: ChosenRuns | AnyTask,
    paths: DedupeFiles,
    options: DedupeOptions,
    pair_count: int,
    flags: Flags,
    rows: Mapping[Path, Rows] | None = None,
) -> Solution:
    """Write each row with its cluster, or its link to the other table. `rows` stand in for the files of their names."""
    task = given.task if isinstance(given, ChosenRuns) else given
    linkage_of(task)
    _check(paths, options)
    with given.files(flags) if isinstance(given, ChosenRuns) else Files(flags) as files:
        for path in paths.labels:
            protect_input(path)  # before the claims, which would only say that such an output has labels
        with files.together():
            if paths.output:
                files.rows(paths.output)
            files.report(paths.report)
            if paths.pairs:
                files.rows(paths.pairs, role="--pairs")
            if paths.merged:
                files.rows(paths.merged, role="--merged")
            bad_rows = files.side_file(paths.output or STANDARD_STREAM)
        reader = RowReader(task, bad_rows, given=rows)
        wanted = options.names()

        def read(path: Path | None) -> TableRows | None:
            return TableRows(reader.table(path, wanted)) if path else None

        job = Dedupe(given, TableRows(reader.table(paths.input, wanted)), read(paths.against), options)
        labelled = list(read_labels(reader, paths.labels, job.tables))
        job.keep_apart(rows_to_keep_apart(labelled, job.tables))
        labels = labels_of_entries(labelled, job.tables)
        previous = Previous(read(paths.previous), job.tables.table)
        bad_rows.publish()
        work = beside(paths.output, "work") if paths.output and not is_stream(paths.output) else None
        solution = job.solve(labels, previous, work)
        _write(job, solution, paths, pair_count)
        if work:
            remove_journal(work)
    return solution


def _write(job: Dedupe, solution: Solution, paths: DedupeFiles, pair_count: int) -> None:
    if paths.output:
        blocks = in_chunks(range(solution.size), _ROWS_AT_ONCE)
        as_table = is_table(paths.output)
        rounds_scores = is_spreadsheet(paths.output)
        batches = (solution.rows(block, as_table=as_table, rounds_scores=rounds_scores) for block in blocks)
        write_rows(paths.output, batches, solution.columns())
    if paths.merged:
        write_rows(paths.merged, in_chunks(list(solution.merged(job.selection.ids)), _ROWS_AT_ONCE))
    if paths.report:
        write_text(paths.report, solution.page(job.config.language))
    if paths.pairs:
        check_has_no_labels(paths.pairs, "--pairs", must_be_pairs=True)  # it may have been filled in meanwhile
        pairs, columns = pairs_to_label(job.tables, solution.scored, solution.review, pair_count)
        write_rows(paths.pairs, [pairs], columns)
        log.info(f"{paths.pairs} has {counted(len(pairs), 'pair[|s]')} to label: 1 for a match, and 0 for any other.")


def _check(paths: DedupeFiles, options: DedupeOptions) -> None:
    """Refuse options that cannot be used together."""
    if options.one_to_one and not paths.against:
        raise GenError("--one-to-one is for links to another table. Add --against FILE, or leave it out.")
    if paths.previous and paths.against:
        raise GenError(
            "--previous keeps the ids of clusters, and with --against there are none. Leave out one of them."
        )
    if paths.merged and paths.against:
        raise GenError(
            "--merged writes a row for each cluster, and with --against there are none. Leave out one of them."
        )
    outputs = {"--pairs": paths.pairs, "--merged": paths.merged, "--output": paths.output}
    to_stdout = [option for option, path in outputs.items() if path == STANDARD_STREAM]
    if len(to_stdout) > 1:
        raise GenError(f"{to_stdout[0]} and {to_stdout[1]} cannot both be stdout. Name a file.")
