"""`gen retrieve`"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gen.config.loading import load_config, overrides_key
from gen.console import log
from gen.errors import GenError
from gen.reading.input import Input
from gen.reading.reader import Reader
from gen.reading.records import Record, is_stream
from gen.retrieving.items import listed
from gen.retrieving.learning import TrainingRetrieval
from gen.retrieving.rows import Retrieved
from gen.tasks import task_for
from gen.writing.files import Files
from gen.writing.layouts import Rows, with_added
from gen.writing.output import write_rows


def retrieve(
    path: Path, input: Path | None, output: Path, overrides: list[str], *, overwrite: bool, skip: bool
) -> None:
    config = load_config(path, overrides)
    task, settings = task_for(config), config.retrieval
    if not task.retrieves():
        raise GenError(f"the task {config.task} does not retrieve. Give the config of one that does.")
    if input and not overrides_key(overrides, "data.encoding") and isinstance(encoding := config.data.encoding, str):
        # It is that of the files that the config names.
        task = task_for(config.with_values("data", encoding=dict.fromkeys(map(str, config.files()), encoding)))
    if settings.k == 0:
        log.warning("retrieval.k is 0, so no row gets neighbours. To see some, add retrieval.k=3.")
    with Files([path, *config.files(), input], overwrite=overwrite) as files:
        files.rows(output)
        bad_rows = files.side_file(output, skip=skip)
        reader = Reader(task, bad_rows)
        source = Input(reader, input, ["neighbours"]) if input else None
        batches = _for_new_rows(reader, source) if source else [_for_training_rows(reader)]
        if not (input and is_stream(input)):
            bad_rows.publish()
        write_rows(output, batches, source.columns if source else ())


def _for_new_rows(reader: Reader[Any], source: Input[Any]) -> Iterator[Rows]:
    corpus = TrainingRetrieval.of(reader, reader.split("train")).corpus
    queries = ((chunk.records, list(map(reader.task.document, chunk.rows))) for chunk in source.chunks())
    return (_results(records, corpus.neighbours(each, corpus.settings.k)) for records, each in queries)


def _for_training_rows(reader: Reader[Any]) -> Rows:
    read = [each for path in reader.task.config.data.train for each in reader.file(path)]
    found = TrainingRetrieval.of(reader, (row for _, row in read)).learned_neighbours()
    return _results((record for record, _ in read), found)


def _results(records: Iterable[Record], found: Iterable[list[Retrieved]]) -> Rows:
    return [
        with_added(record.fields, {"neighbours": listed(each)}) for record, each in zip(records, found, strict=True)
    ]
