"""`gen retrieve`"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gen.config.sources import overrides_key
from gen.datasets.input import Input
from gen.datasets.items import listed
from gen.datasets.reader import RowReader
from gen.datasets.splits import training_retrieval
from gen.errors import GenError
from gen.io.encoders import Rows, with_added
from gen.io.files import Files
from gen.io.named_files import protect_config_files
from gen.io.output import write_rows
from gen.io.records import Flags, Record, is_stream
from gen.tasks.base import Retrieves
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.types import Retrieved
from gen.utils.console import log
from gen.utils.inputs import recording_inputs


@recording_inputs()
def retrieve(path: Path, input: Path | None, output: Path, overrides: list[str], flags: Flags) -> None:
    config = load_config(path, overrides)
    task, settings = task_for(config), config.retrieval
    if not isinstance(task, Retrieves):
        raise GenError(f"the task {config.task} does not retrieve. Give the config of one that does.")
    if input and not overrides_key(overrides, "data.encoding") and isinstance(encoding := config.data.encoding, str):
        # It is that of the files that the config names.
        task.config = config.with_values("data", encoding=dict.fromkeys(map(str, config.files()), encoding))
    if settings.k == 0:
        log.warning("retrieval.k is 0, so no row gets neighbours. To see some, add retrieval.k=3.")
    protect_config_files(config)
    with Files(flags) as files:
        with files.together():
            files.rows(output)
            bad_rows = files.side_file(output)
        reader = RowReader(task, bad_rows)
        source = Input(reader, input, ["neighbours"]) if input else None
        batches = _for_new_rows(task, reader, source) if source else [_for_training_rows(reader)]
        if not (input and is_stream(input)):
            bad_rows.publish()
        write_rows(output, batches, source.columns if source else ())


def _for_new_rows(task: Retrieves, reader: RowReader[Any], source: Input[Any]) -> Iterator[Rows]:
    corpus = training_retrieval(reader, reader.task.config, reader.split("train")).corpus
    queries = ((chunk.records, list(map(task.document, chunk.rows))) for chunk in source.chunks())
    return (_results(records, corpus.neighbours(each, corpus.settings.k)) for records, each in queries)


def _for_training_rows(reader: RowReader[Any]) -> Rows:
    read = [each for path in reader.task.config.data.train for each in reader.file(path)]
    found = training_retrieval(reader, reader.task.config, (row for _, row in read)).learned_neighbours()
    return _results((record for record, _ in read), found)


def _results(records: Iterable[Record], found: Iterable[Sequence[Retrieved]]) -> Rows:
    return [with_added(one.fields, {"neighbours": listed(each)}) for one, each in zip(records, found, strict=True)]
