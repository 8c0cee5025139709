"""`gen retrieve`"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gen.config.loading import load_config
from gen.console import log
from gen.errors import GenError
from gen.reading.bad_rows import BadRows
from gen.reading.input import Input
from gen.reading.reader import Reader
from gen.reading.records import Record
from gen.retrieving.items import listed
from gen.retrieving.learning import TrainingRetrieval
from gen.tasks import task_for
from gen.writing.layouts import Rows
from gen.writing.output import check_output, write_rows
from retrieval import Neighbour


def retrieve(
    path: Path, input: Path | None, output: Path, overrides: list[str], *, overwrite: bool, skip: bool
) -> None:
    config = load_config(path, overrides)
    task, settings = task_for(config), config.retrieval
    if not task.retrieves():
        raise GenError(f"the task {config.task} does not retrieve. Give the config of one that does.")
    check_output(output, [path, *config.files(), *filter(None, [input])], overwrite)
    if settings.k == 0:
        log.warning("retrieval.k is 0, so no row gets neighbours. To see some, add retrieval.k=3.")
    with BadRows.beside(output, skip=skip) as bad_rows:
        reader = Reader(task, bad_rows)
        if input:
            source = Input(reader, input, ["neighbours"])
            write_rows(output, _for_new_rows(reader, source), source.columns)
        else:
            write_rows(output, [_for_training_rows(reader)])


def _for_new_rows(reader: Reader[Any], source: Input[Any]) -> Iterator[Rows]:
    corpus = TrainingRetrieval.of(reader, reader.split("train")).corpus
    queries = ((chunk.records, list(map(reader.task.document, chunk.rows))) for chunk in source.chunks())
    return (_results(records, corpus.neighbours(each, corpus.settings.k)) for records, each in queries)


def _for_training_rows(reader: Reader[Any]) -> Rows:
    read = [each for path in reader.task.config.data.train for each in reader.file(path)]
    found = TrainingRetrieval.of(reader, (row for _, row in read)).learned_neighbours()
    return _results((record for record, _ in read), found)


def _results(records: Iterable[Record], found: Iterable[list[Neighbour]]) -> Rows:
    return [{**record.fields, "neighbours": listed(each)} for record, each in zip(records, found, strict=True)]
