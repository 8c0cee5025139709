"""`gen generate`"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gen import ranks
from gen.chosen_runs import ChosenRuns
from gen.reading.input import Chunk, Input
from gen.reading.reader import Reader
from gen.reading.records import Record, is_stream
from gen.retrieving.items import listed
from gen.tasks.base import Item, Outcome
from gen.writing.files import Files
from gen.writing.layouts import Layout, Rows, with_added
from gen.writing.output import opened
from gen.writing.resumable import ResumableOutput

_MARK = "unreadable"


class _Job(NamedTuple):
    source: Input[Any]
    append: Callable[[Sequence[Record], Rows], object]
    add_column: Callable[[str], None]
    done: int = 0  # rows that an earlier job wrote


def generate(runs: ChosenRuns, input: Path, output: Path, *, explain: bool, overwrite: bool, skip: bool) -> None:
    with ranks.joined(runs.task.config.device), ExitStack() as stack:
        job = ranks.leader_alone(lambda: stack.enter_context(_job(runs, input, output, explain, overwrite, skip)))
        total, done = ranks.from_leader(job and (job.source.total, job.done))
        predictor = runs.load()
        if ranks.by_leader(lambda: job and (total is None or predictor.check_readable(job.source.all_rows()))) and job:
            job.add_column(_MARK)
        with predictor.job("Generating", total, done):
            for number, chunk in enumerate(ranks.each_from_leader(job.source.chunks(ranks.count()) if job else ())):
                if total is None and number == 0:  # a pipe is judged by its first rows
                    predictor.check_readable(chunk.rows)
                items = predictor.items(chunk.rows)
                outcomes = predictor.outcomes(items)
                if job:
                    job.append(chunk.records, list(_results(chunk, items, outcomes, explain)))


@contextmanager
def _job(runs: ChosenRuns, input: Path, output: Path, explain: bool, overwrite: bool, skip: bool) -> Iterator[_Job]:
    added = ["prediction", "neighbours", "model_input"] if explain else ["prediction"]
    with Files([input, *runs.files()], overwrite=overwrite) as files:
        files.rows(output, resumes=True)
        bad_rows = files.side_file(output, skip=skip)
        source = Input(Reader(runs.task, bad_rows), input, added)
        resumable = (
            None if is_stream(output) else ResumableOutput(output, runs.digest(added), source, overwrite=overwrite)
        )
        if not is_stream(input):
            bad_rows.publish()
        if resumable:
            yield _Job(source, resumable.append, resumable.add_column, resumable.rows)
            resumable.finish()
            return
        layout = Layout(output, source.columns)
        with opened(output) as file:
            yield _Job(source, lambda _, rows: (file.write(layout.encode(rows)), file.flush()), layout.add_column)


def _results(
    chunk: Chunk[Any], items: Sequence[Item[Any]], outcomes: Sequence[Outcome[Any]], explain: bool
) -> Iterator[dict[str, Any]]:
    for record, item, outcome in zip(chunk.records, items, outcomes, strict=True):
        details = {"neighbours": listed(item.neighbours), "model_input": outcome.model_input} if explain else {}
        mark = {_MARK: True} if outcome.is_unreadable else {}
        yield with_added(record.fields, {"prediction": to_jsonable_python(outcome.prediction), **details, **mark})
