"""`gen retrieve`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gen.config.loading import load_config
from gen.console import log
from gen.corpus import Corpus, with_neighbours
from gen.input import Input
from gen.output import check_output, write_rows
from gen.records import Record
from gen.tasks import task_for
from gen.tasks.base import Item


def retrieve(path: Path, input: Path | None, output: Path, overrides: list[str], *, overwrite: bool) -> None:
    config = load_config(path, overrides)
    task, data, k = task_for(config), config.data, config.retrieval.k
    read = [path, *data.train, *(data.dev or []), *(data.test or []), config.retrieval.user_dictionary, input]
    check_output(output, list(filter(None, read)), overwrite)
    if k == 0:
        log.warning("retrieval.k is 0, so no row gets neighbours. To see some, add retrieval.k=3.")
    if input:
        source = Input(input, task, ["neighbours"])
        retriever = Corpus(task, task.read("train")).retriever
        batches = (_results(records, with_neighbours(task, rows, retriever, k)) for records, rows in source.chunks())
        write_rows(output, batches)
    else:
        records = [record for file in data.train for record in task.records(file)]
        corpus = Corpus(task, task.reader(gold=True).read(records))
        write_rows(output, [_results(records, corpus.items(range(len(records)), k))])


def _results(records: Iterable[Record], items: Iterable[Item[Any]]) -> list[dict[str, Any]]:
    return [
        {**record.fields, "neighbours": [neighbour._asdict() for neighbour in item.neighbours]}
        for record, item in zip(records, items, strict=True)
    ]
