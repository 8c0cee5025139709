"""`gen generate`"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from gen.datasets.input import Input
from gen.datasets.reader import RowReader
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.output_rows import UNREADABLE_FIELD, OutputRows
from gen.inference.resumable import ResumableOutput
from gen.io.encoders import RowEncoder, Rows
from gen.io.files import Files
from gen.io.output import beside, convert, opened
from gen.io.records import Flags, Record, is_stream
from gen.models import processes
from gen.utils.prefetch import prepared


class _Ends(NamedTuple):
    source: Input[Any]
    append: Callable[[Sequence[Record], Rows], object]
    add_column: Callable[[str], None]
    done: int = 0  # rows that an earlier job wrote


def generate(runs: ChosenRuns, input: Path, output: Path, format: str | None, explain: bool, flags: Flags) -> None:
    written = OutputRows(runs.task, output, format, explain)
    with processes.joined(runs.task.config.device), ExitStack() as stack:
        ends = processes.only_on_main(lambda: stack.enter_context(_ends(runs, input, output, written, flags)))
        total, done = processes.broadcast(ends and (ends.source.total, ends.done))
        predictor, numbers = runs.load(), count(done + 1)
        rows = ends.source.all_rows() if ends and total is not None else ()
        # A table's header comes first, so it must be known now whether any row will be marked.
        if processes.only_on_main(lambda: total is None or predictor.check_readable(rows)) and ends:
            ends.add_column(UNREADABLE_FIELD)
        chunks = processes.broadcast_each(ends.source.chunks(processes.count()) if ends else ())
        with predictor.job("Generating", total, done) as job:
            # A pipe's next rows may wait for these answers, and processes must call each other in step.
            ahead = predictor.generator.backbone.device != "cpu" and total is not None and processes.count() == 1
            found = prepared(lambda chunk: predictor.items(chunk.rows), chunks, ahead=ahead)
            for number, (chunk, items) in enumerate(found):
                if total is None and number == 0:  # a pipe is judged by its first rows
                    predictor.check_readable(chunk.rows)
                outcomes = predictor.outcomes(items, job)
                if ends:
                    fields = [record.fields for record in chunk.records]
                    results = map(written.rows, islice(numbers, len(items)), fields, items, outcomes)
                    ends.append(chunk.records, list(chain.from_iterable(results)))


@contextmanager
def _ends(runs: ChosenRuns, input: Path, output: Path, written: OutputRows, flags: Flags) -> Iterator[_Ends]:
    with Files(flags, runs.inputs) as files:
        with files.together():
            files.rows(output, resumes=True, as_conll=written.format == "conll")
            bad_rows = files.side_file(output)
        source = Input(RowReader(runs.task, bad_rows), input, written.columns)
        if is_stream(output) and not written.converter:
            if not is_stream(input):
                bad_rows.publish()
            encoder = RowEncoder(output, source.columns)
            with opened(output) as file:
                yield _Ends(
                    source, lambda _, rows: (file.write(encoder.encode(rows)), file.flush()), encoder.add_column
                )
            return
        # What cannot be appended to is gathered as JSONL, so that such a job too goes on after a kill.
        gathered = (
            Path(files.enter_context(TemporaryDirectory()), "rows") if is_stream(output) else beside(output, "rows")
        )
        path = gathered if written.converter else output
        resumable = ResumableOutput(path, runs.digest(written.identity), source, overwrite=flags.overwrite)
        written.continue_table(resumable.columns)
        if not is_stream(input):
            bad_rows.publish()

        def append(records: Sequence[Record], rows: Rows) -> None:
            resumable.append(records, rows)
            if path != output and output.is_file():
                output.write_bytes(b"")  # or going on would need --overwrite, which starts again

        yield _Ends(source, append, resumable.add_column, resumable.rows)
        if written.converter:
            convert(path, output, written.converter)
        resumable.finish()
