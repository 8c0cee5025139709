"""Implements `gen generate`, which writes each input row with its prediction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, NamedTuple

from gen.datasets.input import Input
from gen.datasets.reader import RowReader
from gen.errors import GenError, writing
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.output_rows import MASKED, UNREADABLE_FIELD, OutputRows
from gen.inference.resumable import ResumableOutput, is_being_replaced
from gen.io.encoders import RowEncoder, Rows
from gen.io.files import Files
from gen.io.masking.text_files import check_masked_folder, write_masked_folder
from gen.io.output import (
    REMEDY,
    beside,
    convert,
    is_unfinished,
    names_a_folder,
    opened,
    output_file,
    spooled_rows,
    to_convert,
)
from gen.io.parallel import PARALLEL, read_sources
from gen.io.plain_text import TEXT_LINES, read_exact_lines
from gen.io.records import Flags, Format, Record, is_stream
from gen.io.side_file import SideFile
from gen.models import processes
from gen.tasks.base import Masks
from gen.utils.prefetch import prepared


class _OpenFiles(NamedTuple):
    """The input and the output, which only the main process opens."""

    source: Input[Any]
    append: Callable[[Sequence[Record], Rows], object]
    add_column: Callable[[str], None]
    done: int = 0  # rows that an earlier job wrote


class _ExactLineReader(RowReader[Any]):
    """Reads plain text with its line breaks, so that the masked text keeps them."""

    def format(self, path: Path) -> Format:
        found = super().format(path)
        return found._replace(read=read_exact_lines) if found == TEXT_LINES else found


class _EveryLineReader(RowReader[Any]):
    """Reads parallel text without its targets, so that no line is left out for being blank on both sides."""

    def format(self, path: Path) -> Format:
        found = super().format(path)
        return found._replace(read=read_sources) if found == PARALLEL else found


def generate(
    runs: ChosenRuns,
    input: Path,
    output: str | Path,
    format: str | None,
    explain: bool,
    flags: Flags,
    alternatives: int = 0,
) -> None:
    """Predict each row of the input, and write it with its prediction. An unfinished output is resumed."""
    is_folder = format == MASKED and input.is_dir() and _may_be_a_folder(output)
    output = Path(output) if is_folder else output_file(output)
    if format == MASKED and isinstance(runs.task, Masks):
        runs = runs.with_defaults(runs.task.masking_overrides())
    is_begun = is_unfinished(output) and not flags.overwrite
    written = OutputRows(
        runs.task, output, format, explain, is_begun=is_begun, alternatives=alternatives, is_folder=is_folder
    )
    if written.is_plain_lines and flags.skip and not is_folder:
        raise GenError(
            f"--output {output} has one line for each input row, so no row can be skipped. "
            "Leave out --skip-bad-rows, or use .jsonl."
        )
    with processes.joined(runs.task.config.device), ExitStack() as stack:
        files = processes.only_on_main(lambda: stack.enter_context(_open_files(runs, input, output, written, flags)))
        total, done = processes.broadcast(files and (files.source.total, files.done))
        predictor = runs.load().varied(alternatives, {})
        numbers = count(done + 1)
        rows = files.source.all_rows() if files and total is not None else ()
        # A table's header comes first, so it must be known now whether any row will be marked.
        has_unreadable = processes.only_on_main(lambda: total is None or predictor.check_readable(rows))
        if files and (has_unreadable or predictor.may_lose_words(files.source.all_rows())):
            files.add_column(UNREADABLE_FIELD)
        chunks = processes.broadcast_each(files.source.chunks(processes.count()) if files else ())
        with predictor.job("Generating", total, done) as job:
            # A pipe's next rows may wait for these answers, and processes must call each other in step.
            ahead = predictor.generator.has_accelerator and total is not None and processes.count() == 1
            found = prepared(lambda chunk: predictor.items(chunk.rows), chunks, ahead=ahead)
            for number, (chunk, items) in enumerate(found):
                if total is None and number == 0:  # a pipe is judged by its first rows
                    predictor.check_readable(chunk.rows)
                outcomes = predictor.outcomes(items, job)
                if files:
                    fields = [record.fields for record in chunk.records]
                    results = map(written.rows, islice(numbers, len(items)), fields, items, outcomes)
                    files.append(chunk.records, to_convert(list(chain.from_iterable(results)), written.converter))


def _may_be_a_folder(output: str | Path) -> bool:
    path = Path(output)
    return names_a_folder(output) or path.is_dir() or not (path.suffix or is_stream(path))


@contextmanager
def _open_files(runs: ChosenRuns, input: Path, output: Path, written: OutputRows, flags: Flags) -> Iterator[_OpenFiles]:
    """Claim the output and check the input. When the block ends without an error, the output is completed."""
    with runs.files(flags) as files:
        if written.is_folder:
            output = output.resolve()  # `.` has no name for the working files beside it
            bad_rows = _claim_folder(files, output, input)
        else:
            bad_rows = _claim_output(files, output, written, flags)
        line_reader = _ExactLineReader if written.format == MASKED else _EveryLineReader
        reader_type = line_reader if written.is_plain_lines else RowReader
        source = Input(reader_type(runs.task, bad_rows), input, written.columns)
        if is_stream(output) and not written.converter:
            if not is_stream(input):
                bad_rows.publish()
            with _streamed(source, output) as open_files:
                yield open_files
            return
        path = _spool(files, output, written) if written.converter else output
        if is_stream(input) and flags.overwrite and is_unfinished(path):
            source.save_skipped_rows(files.enter_context(_scratch_file(path)))
        job = runs.digest(written.identity)
        resumable = ResumableOutput(path, job, source, output=output, overwrite=flags.overwrite)
        written.continue_table(resumable.columns)
        if not is_stream(input):
            bad_rows.publish()
        yield _OpenFiles(source, resumable.append, resumable.add_column, resumable.rows)
        if written.is_folder:
            write_masked_folder(lambda: spooled_rows(path), output)
        elif written.converter:
            convert(path, output, written.converter)
        resumable.finish()


def _claim_output(files: Files, output: Path, written: OutputRows, flags: Flags) -> SideFile:
    can_resume = is_being_replaced if written.converter else is_unfinished
    is_text = written.is_plain_lines or written.format == "conll"
    with files.together():
        files.rows(output, may_exist=not flags.overwrite and can_resume(output), is_text=is_text)
        return files.side_file(output)


def _claim_folder(files: Files, folder: Path, input: Path) -> SideFile:
    check_masked_folder(folder, input)
    with files.together():
        files.claim(beside(folder, "rows"), "--output", may_exist=True)
        return files.side_file(folder)


@contextmanager
def _streamed(source: Input[Any], output: Path) -> Iterator[_OpenFiles]:
    encoder = RowEncoder(output, source.columns)
    with opened(output) as file:

        def append(_: Sequence[Record], rows: Rows) -> None:
            file.write(encoder.encode(rows))
            file.flush()

        yield _OpenFiles(source, append, encoder.add_column)


@contextmanager
def _scratch_file(output: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file on the output's disk. Closing it never fails, since its content is not kept."""
    with writing(output, REMEDY):
        file = TemporaryFile(dir=output.parent)  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()


def _spool(files: Files, output: Path, written: OutputRows) -> Path:
    """Return the JSONL file that gathers the rows of a format that is written at the end.

    It is beside the output, so that the job can resume. Texts that are yet to be masked must never be left there.
    """
    is_unmasked = written.format == MASKED and written.is_plain_lines
    if not (is_stream(output) or is_unmasked):
        return beside(output, "rows")
    with writing("the temporary folder", "Free some space there, or set TMPDIR to another folder."):
        return Path(files.enter_context(TemporaryDirectory()), "rows")
