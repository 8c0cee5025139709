"""Reads the rows of `gen pick`, chooses among them, and writes the chosen ones."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gen.config.schema import Config
from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.output_rows import OutputRows
from gen.inference.review import confidence_of
from gen.io.files import Files
from gen.io.output import has_content, opened, to_convert, write_rows
from gen.io.plain_text import TEXT_FORMATS
from gen.io.records import Flags, Record, is_stream
from gen.recipe.default_models import MINILM, MULTILINGUAL_MINILM
from gen.recipe.language import detect_language
from gen.recipe.stats import ENOUGH_ROWS
from gen.tasks.base import AnyTask
from gen.tasks.loading import matching_task
from gen.tasks.rows import Row
from gen.utils.console import captured, counted, log, progress
from gen.utils.extras import is_installed
from gen.utils.inputs import without_recording
from gen.utils.sequences import in_chunks
from gen.workflows.pick.pool import Pool, PoolRow, filled_columns, gold_rows, plain_rows, read_pool, task_rows
from gen.workflows.pick.selection import ngram_vectors, uncertain_and_varied, varied
from retrieval.neighbours import source_key
from retrieval.words import primary_language

_PLAIN_PREDICTIONS = "predictions"
_OUTPUT_FORMATS = (_PLAIN_PREDICTIONS, "label-studio", "doccano", "conll")
_NO_ENCODER = "none"
_ROWS_AT_ONCE = 1024
_MOST_CHARACTERS = 2000  # of a text that the encoder is given


class PickOptions(NamedTuple):
    """The options of `gen pick`, apart from the runs."""

    input: Path
    output: Path
    rows: int  # to pick
    pool: int  # the most rows to choose among
    exclude: Sequence[Path] = ()
    fields: Sequence[str] = ()
    encoder: str | None = None
    format: str | None = None


class _PlainRow(Row):
    """Gives a line or a file of plain text the field name `text`."""

    input_fields = ("text",)
    gold_fields = ()

    text: str = ""


def pick_varied(options: PickOptions, overrides: Sequence[str], flags: Flags) -> None:
    """Write varied rows of the input. This needs no run."""
    if options.format:
        raise GenError(f"--output-format {options.format} writes a run's predictions. Add --run DIR, or leave it out.")
    task = _plain_task(overrides)
    with Files(flags) as files:
        with files.together():
            files.rows(options.output)
            bad_rows = files.side_file(options.output)
        fields, rows = plain_rows(RowReader(task, bad_rows), options.input, options.fields)
        labelled = _keys(row for path in options.exclude for row in plain_rows(RowReader(task), path, fields)[1])
        pool = _checked_pool(rows, labelled, options, task.config.seed)
        bad_rows.publish()
        vectors = _vectors([row.text for row in pool.rows], options.encoder, task.config)
        chosen = varied(vectors, options.rows, task.config.seed)
        _write(options.output, [pool.rows[index].record.fields for index in chosen])


def pick_uncertain(runs: ChosenRuns, options: PickOptions, flags: Flags) -> None:
    """Write varied rows of the input that the runs are uncertain of, with their predictions if a format is given."""
    if options.fields or options.encoder:
        raise GenError("--field and --encoder are for picking without a run. With --run, leave them out.")
    if options.format not in (None, *_OUTPUT_FORMATS):
        raise GenError(
            f"--output-format: unknown format {options.format!r}; {suggest(options.format or '', _OUTPUT_FORMATS)}"
        )
    task = runs.task
    written = None
    if options.format:
        format = None if options.format == _PLAIN_PREDICTIONS else options.format
        written = OutputRows(task, options.output, format, explain=False, is_begun=True)
    with runs.files(flags) as files:
        with files.together():
            files.rows(options.output, is_text=bool(written and written.format == "conll"))
            bad_rows = files.side_file(options.output)
        labelled = _keys(row for path in options.exclude for row in task_rows(RowReader(task), path))
        rows = task_rows(RowReader(task, bad_rows), options.input)
        pool = _checked_pool(rows, labelled | _keys(_rows_of_the_run(task)), options, task.config.seed, written)
        bad_rows.publish()

        predictor = runs.load()
        predictor.check_readable(row.row for row in pool.rows)
        items = predictor.items([row.row for row in pool.rows])
        with predictor.job("Predicting", len(items)) as job:
            outcomes = [found for chunk in in_chunks(items, _ROWS_AT_ONCE) for found in predictor.outcomes(chunk, job)]
        confidences = [confidence_of(task, item.row, outcome) for item, outcome in zip(items, outcomes, strict=True)]
        chosen = uncertain_and_varied([row.text for row in pool.rows], confidences, options.rows, task.config.seed)
        if written is None:
            _write(options.output, [pool.rows[index].record.fields for index in chosen])
            return
        annotated = list[Any]()
        for index in chosen:
            annotated += written.rows(
                pool.rows[index].number, pool.rows[index].record.fields, items[index], outcomes[index]
            )
        _write(options.output, annotated, written)


def _plain_task(overrides: Sequence[str] = ()) -> AnyTask:
    """Return a task that only says how files are read. The rows are of no task yet."""
    return matching_task(overrides).replaced(row_type=_PlainRow, formats=TEXT_FORMATS, layouts=())


def _keys(rows: Iterable[PoolRow]) -> set[int]:
    return {source_key(row.text) for row in rows}


def _rows_of_the_run(task: AnyTask) -> Iterator[PoolRow]:
    """Yield the labelled rows that a run was trained and scored on, as far as its files can still be read."""
    data = task.config.data
    for path in [*data.train, *(data.dev or ()), *(data.test or ())]:
        try:
            yield from gold_rows(task, path)
        except GenError:
            log.warning(
                f"The run's data in {path} cannot be read, so its rows may be picked again. Add --exclude FILE."
            )


def _checked_pool(
    rows: Iterable[PoolRow], labelled: set[int], options: PickOptions, seed: int, written: OutputRows | None = None
) -> Pool:
    """Read the pool, and refuse it if it is empty or the output holds somebody's labels."""
    pool = read_pool(rows, labelled, max(options.pool, options.rows), seed)
    if not pool.rows:
        raise GenError(f"{options.input} has no rows left to pick. Name a file with new texts.")
    if len(pool.rows) < options.rows:
        log.warning(f"--count is {options.rows:,}, but only {counted(len(pool.rows), 'row[|s]')} can be picked.")
    if not (written and written.format):  # a tool's own export is another file
        _check_is_unlabelled(options.output, {*pool.filled_columns, *(written.columns if written else ())})
    return pool


def _check_is_unlabelled(output: Path, own_columns: set[str]) -> None:
    """Refuse to replace an output that has values in a column which the input has left empty, or lacks."""
    if is_stream(output) or not has_content(output):
        return
    filled = set[str]()
    with without_recording(), captured(), suppress(GenError):
        for record in RowReader(_plain_task()).stored_records(output):
            filled.update(filled_columns(record) if isinstance(record, Record) else ())
    if added := sorted(filled - own_columns):
        raise GenError(
            f"--output {output} has values in {added[0]!r}, which may be somebody's labels, so it is never replaced. "
            "Name another file, or delete this one yourself."
        )


def _vectors(texts: Sequence[str], encoder: str | None, config: Config) -> np.ndarray:
    """Return a vector for each text: from a sentence encoder, or from its n-grams if the default one cannot be had."""
    if encoder == _NO_ENCODER:
        return ngram_vectors(texts)
    language = config.language if config.has_set("language") else detect_language(texts[:ENOUGH_ROWS])
    name = encoder or (MINILM if primary_language(language) == "en" else MULTILINGUAL_MINILM).name
    try:
        if not is_installed("torch"):
            raise GenError("--encoder needs torch, which is not installed.")
        from gen.models.sentences import SentenceEncoder

        model = SentenceEncoder(name, config, "--encoder")
    except GenError as error:
        if encoder:
            raise
        log.warning(f"Rows are compared by their character n-grams, because {name} cannot be loaded. {error}")
        return ngram_vectors(texts)
    parts = []
    with progress("Embedding", len(texts), "row") as bar:
        for chunk in in_chunks(texts, _ROWS_AT_ONCE):
            parts.append(model.encode([text[:_MOST_CHARACTERS] for text in chunk]))
            bar.update(len(chunk))
    return np.concatenate(parts)


def _write(output: Path, rows: Sequence[Any], written: OutputRows | None = None) -> None:
    if written and written.converter:
        with opened(output) as file:
            written.converter(lambda: to_convert(rows, written.converter), file)
    else:
        write_rows(output, [rows], list(dict.fromkeys(name for row in rows for name in row)))
    log.info(f"Picked {counted(len(rows), 'row[|s]')}. Label them from the top.")
