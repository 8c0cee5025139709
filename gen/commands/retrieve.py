"""`gen retrieve`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gen.config.loading import load_config
from gen.console import log
from gen.errors import GenError
from gen.input import Input
from gen.output import check_output, write_rows
from gen.records import Record
from gen.retrieving.items import listed
from gen.retrieving.learning import TrainingRetrieval
from gen.tasks import task_for
from retrieval import Neighbour


def retrieve(path: Path, input: Path | None, output: Path, overrides: list[str], *, overwrite: bool) -> None:
    config = load_config(path, overrides)
    task, settings = task_for(config), config.retrieval
    if not task.retrieves():
        raise GenError(f"the task {config.task} does not retrieve. Give the config of one that does.")
    check_output(output, [path, *config.files(), *filter(None, [input])], overwrite)
    if settings.k == 0:
        log.warning("retrieval.k is 0, so no row gets neighbours. To see some, add retrieval.k=3.")
    if input:
        source = Input(input, task, ["neighbours"])
        corpus = TrainingRetrieval.of(task, task.read("train")).corpus
        found = ((each.records, list(map(task.document, each.rows))) for each in source.chunks())
        write_rows(output, (_results(records, corpus.neighbours(queries, settings.k)) for records, queries in found))
    else:
        records = [record for file in config.data.train for record in task.records(file)]
        training = TrainingRetrieval.of(task, task.reader(gold=True).read(records))
        write_rows(output, [_results(records, training.learned_neighbours())])


def _results(records: Iterable[Record], found: Iterable[list[Neighbour]]) -> list[dict[str, Any]]:
    return [{**record.fields, "neighbours": listed(each)} for record, each in zip(records, found, strict=True)]
