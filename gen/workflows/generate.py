"""`gen generate`"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gen.datasets.input import Chunk, Input
from gen.datasets.items import listed
from gen.datasets.reader import RowReader
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.resumable import ResumableOutput
from gen.io.files import Files
from gen.io.layouts import Layout, Rows, with_added
from gen.io.output import opened
from gen.io.records import Flags, Record, is_stream
from gen.models import processes
from gen.types import Item, Outcome

_MARK = "unreadable"


class _Ends(NamedTuple):
    source: Input[Any]
    append: Callable[[Sequence[Record], Rows], object]
    add_column: Callable[[str], None]
    done: int = 0  # rows that an earlier job wrote


def generate(runs: ChosenRuns, input: Path, output: Path, explain: bool, flags: Flags) -> None:
    with processes.joined(runs.task.config.device), ExitStack() as stack:
        ends = processes.only_on_main(lambda: stack.enter_context(_ends(runs, input, output, explain, flags)))
        total, done = processes.broadcast(ends and (ends.source.total, ends.done))
        predictor = runs.load()
        rows = ends.source.all_rows() if ends and total is not None else ()
        # A table's header comes first, so it must be known now whether any row will be marked.
        if processes.only_on_main(lambda: total is None or predictor.check_readable(rows)) and ends:
            ends.add_column(_MARK)
        chunks = processes.broadcast_each(ends.source.chunks(processes.count()) if ends else ())
        with predictor.job("Generating", total, done) as job:
            for number, chunk in enumerate(chunks):
                if total is None and number == 0:  # a pipe is judged by its first rows
                    predictor.check_readable(chunk.rows)
                items = predictor.items(chunk.rows)
                outcomes = predictor.outcomes(items, job)
                if ends:
                    ends.append(chunk.records, list(_results(chunk, items, outcomes, explain)))


@contextmanager
def _ends(runs: ChosenRuns, input: Path, output: Path, explain: bool, flags: Flags) -> Iterator[_Ends]:
    added = ["prediction", "neighbours", "model_input"] if explain else ["prediction"]
    with Files([input, *runs.files()], flags) as files:
        files.rows(output, resumes=True)
        bad_rows = files.side_file(output)
        source = Input(RowReader(runs.task, bad_rows), input, added)
        digest = None if is_stream(output) else runs.digest(added)
        resumable = digest and ResumableOutput(output, digest, source, overwrite=flags.overwrite)
        if not is_stream(input):
            bad_rows.publish()
        if resumable:
            yield _Ends(source, resumable.append, resumable.add_column, resumable.rows)
            resumable.finish()
            return
        layout = Layout(output, source.columns)
        with opened(output) as file:
            yield _Ends(source, lambda _, rows: (file.write(layout.encode(rows)), file.flush()), layout.add_column)


def _results(
    chunk: Chunk[Any], items: Sequence[Item[Any]], outcomes: Sequence[Outcome[Any]], explain: bool
) -> Iterator[dict[str, Any]]:
    for record, item, outcome in zip(chunk.records, items, outcomes, strict=True):
        details = {"neighbours": listed(item.neighbours), "model_input": outcome.model_input} if explain else {}
        mark = {_MARK: True} if outcome.is_unreadable else {}
        yield with_added(record.fields, {"prediction": to_jsonable_python(outcome.prediction), **details, **mark})
