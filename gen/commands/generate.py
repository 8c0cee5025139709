"""`gen generate`"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gen import ranks
from gen.chosen_runs import ChosenRuns
from gen.reading.bad_rows import BadRows
from gen.reading.input import Chunk, Input
from gen.reading.records import Record, is_stream
from gen.retrieving.items import listed
from gen.tasks.base import Item, Outcome
from gen.writing.layouts import Layout, Rows
from gen.writing.locks import alone
from gen.writing.output import check_output, opened
from gen.writing.resumable import ResumableOutput, beside, is_unfinished


class _Files(NamedTuple):
    source: Input[Any]
    append: Callable[[Sequence[Record], Rows], object]
    done: int = 0  # rows that an earlier job wrote


def generate(runs: ChosenRuns, input: Path, output: Path, *, explain: bool, overwrite: bool, skip: bool) -> None:
    with ranks.joined(runs.task.config.device), ExitStack() as stack:
        files = ranks.leader_alone(lambda: stack.enter_context(_files(runs, input, output, explain, overwrite, skip)))
        total, done = ranks.from_leader(files and (files.source.total, files.done))
        predictor = runs.load()
        with predictor.job("Generating", total, done):
            for chunk in ranks.each_from_leader(files.source.chunks(ranks.count()) if files else ()):
                items = predictor.items(chunk.rows)
                outcomes = predictor.outcomes(items)
                if files:
                    files.append(chunk.records, list(_results(chunk, items, outcomes, explain)))


@contextmanager
def _files(runs: ChosenRuns, input: Path, output: Path, explain: bool, overwrite: bool, skip: bool) -> Iterator[_Files]:
    added = ["prediction", "neighbours", "model_input"] if explain else ["prediction"]
    with BadRows.beside(output, skip=skip) as bad_rows:
        if is_stream(output):
            source = Input(runs.reader(bad_rows), input, added)
            layout = Layout(output, source.columns)
            with opened(output) as file:
                yield _Files(source, lambda _, rows: (file.write(layout.encode(rows)), file.flush()))
            return
        with alone(output, beside(output, "lock")):
            check_output(output, [input], overwrite or is_unfinished(output))
            source = Input(runs.reader(bad_rows), input, added)
            resumable = ResumableOutput(output, runs.digest(added), source, overwrite=overwrite)
            yield _Files(source, resumable.append, resumable.rows)
            resumable.finish()


def _results(
    chunk: Chunk[Any], items: Sequence[Item[Any]], outcomes: Sequence[Outcome[Any]], explain: bool
) -> Iterator[dict[str, Any]]:
    for record, item, outcome in zip(chunk.records, items, outcomes, strict=True):
        details = {"neighbours": listed(item.neighbours), "model_input": outcome.model_input} if explain else {}
        yield {**record.fields, "prediction": to_jsonable_python(outcome.prediction), **details}
