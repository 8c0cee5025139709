"""Implements `gen retrieve`, which writes rows with the neighbours that the model would be shown."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gen.config.schema import Config
from gen.config.sources import overrides_key
from gen.datasets.input import Input
from gen.datasets.items import listed
from gen.datasets.reader import RowReader
from gen.datasets.splits import SplitRows, Splits, read_training_rows
from gen.errors import GenError
from gen.inference.run_folder import protect_run_files
from gen.io.encoders import Rows, with_added
from gen.io.files import Files
from gen.io.named_files import protect_config_files
from gen.io.output import write_rows
from gen.io.records import Flags, Record, is_stream
from gen.recipe.stats import DatasetStats
from gen.tasks.base import Retrieves
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.training.resolution import resolve
from gen.types import Retrieved
from gen.utils.console import log
from gen.utils.inputs import recording_inputs


@recording_inputs()
def retrieve(path: Path, input: Path | None, output: Path, overrides: list[str], flags: Flags) -> None:
    """Write each input row, or each training row, with the neighbours that training or its run would use."""
    config = load_config(path, overrides)
    task = task_for(config)
    if not isinstance(task, Retrieves):
        raise GenError(f"the task {config.task} does not retrieve. Give the config of one that does.")
    protect_config_files(config)
    protect_run_files(Path(config.model))
    protect_run_files(config.output)
    with Files(flags) as files:
        with files.together():
            files.rows(output)
            bad_rows = files.side_file(output)
        reader = RowReader(task, bad_rows)
        source = Input(reader.with_config(_for_input(config, overrides)), input, ["neighbours"]) if input else None
        batches = _for_new_rows(reader, source) if source else [_for_training_rows(reader)]
        if not (input and is_stream(input)):
            bad_rows.publish()
        write_rows(output, batches, source.columns if source else ())


def _for_input(config: Config, overrides: list[str]) -> Config:
    """Return the config for reading `--input`. A single encoding in the file is only for the files that it names."""
    if isinstance(config.data.encoding, str) and not overrides_key(overrides, "data.encoding"):
        return config.updated({"data.encoding": "utf-8"})
    return config


def _splits(reader: RowReader[Any], rows: SplitRows) -> Splits:
    """Return the splits under the config that a training would choose."""
    config = resolve(reader.task.config, DatasetStats(rows.train)).config
    if not config.retrieval.k:
        log.warning("retrieval.k is 0, so no row gets neighbours. To see some, add retrieval.k=3.")
    return Splits(reader.with_config(config), rows)


def _for_new_rows(reader: RowReader[Any], source: Input[Any]) -> Iterator[Rows]:
    splits = _splits(reader, read_training_rows(reader))
    task = splits.task
    corpus = splits.corpus
    assert corpus and isinstance(task, Retrieves)
    queries = ((chunk.records, list(map(task.document, chunk.rows))) for chunk in source.chunks())
    return (_results(records, corpus.neighbours(documents, corpus.settings.k)) for records, documents in queries)


def _for_training_rows(reader: RowReader[Any]) -> Rows:
    read = [pair for path in reader.task.config.data.train for pair in reader.file(path)]
    if not read:
        return []
    splits = _splits(reader, SplitRows([row for _, row in read], files=()))
    return _results((record for record, _ in read), splits.neighbours_of_training_rows())


def _results(records: Iterable[Record], found: Iterable[Sequence[Retrieved]]) -> Rows:
    return [
        with_added(record.fields, {"neighbours": listed(neighbours)})
        for record, neighbours in zip(records, found, strict=True)
    ]
