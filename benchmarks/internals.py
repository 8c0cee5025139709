"""All that the benchmarks take from the inside of gen. The other files use only commands and documented names."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from unittest.mock import patch

from measuring import peak_gigabytes, timed
from pydantic import TypeAdapter

from gen.cli import app
from gen.datasets.reader import RowReader
from gen.metrics.clusters import cluster_scores, link_scores
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from templates.text.words import primary_language, split_words

__all__ = ["cluster_scores", "link_scores", "primary_language", "split_words"]  # beside what is defined here

_EXACT_QUERIES = 2000

# A row of any task. It has the task's fields as attributes, and `model_dump()`.
Row = Any


class Corpus:
    """Reads rows and scores predictions as a config says, so that gen and every baseline get the same."""

    def __init__(self, config: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> None:
        self.config = load_config(config, overrides)
        self._task = task_for(self.config)

    @property
    def metric(self) -> str:
        """The name of the task's main score."""
        return self._task.metric().main

    def split(self, name: Any) -> list[Row]:
        """Read the `train`, `dev` or `test` rows. There are none if the config names no such file."""
        return list(RowReader(self._task).split(name))

    def read(self, path: str | Path) -> list[Row]:
        """Read the labelled rows of a file."""
        return [row for _, row in RowReader(self._task).input(Path(path), gold=True)]

    def parse(self, rows: Sequence[dict[str, Any]]) -> list[Row]:
        """Read labelled rows that are in memory."""
        return RowReader(self._task).objects(rows, gold=True)

    def score(self, rows: Sequence[Row], predictions: Sequence[Any], metric: str | None = None) -> float:
        """Return the main score, or another metric, of predictions that are in the form that `gen generate` writes."""
        parsed = map(TypeAdapter(self._task.prediction_type).validate_python, predictions)
        return float(self._task.metric().evaluate(rows, parsed)[metric or self.metric])


def inputs_of(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Return rows as `Run.predict` takes them, without their gold fields."""
    return [
        row.model_dump(include={*row.input_fields, *row.optional_template_fields}, exclude_unset=True) for row in rows
    ]


def command(*arguments: object) -> None:
    """Run a gen command in this process."""
    app(list(map(str, arguments)), standalone_mode=False)


def answer_span(row: Row) -> tuple[int, int] | None:
    """Return the offsets of the gold answer that gen would train on, if the context has one."""
    from gen.tasks.qa.rows import locate

    found = locate(row)
    return (found.start, found.end) if found else None


def value_in_text(text: str, value: str, language: str) -> str | None:
    """Return a field's value as its text spells it: empty if the field is absent, and None if the text lacks it."""
    from gen.tasks.extract.values import ValueFinder

    places = ValueFinder(text, language).places(value)
    return text[slice(*places[0])] if places else None if value else ""


def has_bf16(device: str) -> bool:
    """Tell whether gen would use bf16 on the device."""
    from gen.models import devices

    return devices.has_bf16(device)


@contextmanager
def gpu_batches_on_cpu() -> Iterator[None]:
    """Give the CPU the batch sizes of a GPU, so that it makes the same calls."""
    from gen.decoding import batching
    from templates.scoring import device

    with patch.dict(device.LIMITS, cpu=device.LIMITS["cuda"]), patch.dict(batching.LIMITS, cpu=batching.LIMITS["cuda"]):
        yield


def onnx_calls(run: Any, inputs: Sequence[dict[str, Any]]) -> list[Callable[[], object]]:
    """Return for each row a function that repeats only the calls of ONNX Runtime that predict it.

    The list is empty if the run uses another engine.
    """
    run.predict(inputs[0])  # which loads the engine
    if "onnxruntime" not in sys.modules:
        return []
    session_class = sys.modules["onnxruntime"].InferenceSession
    original = session_class.run

    def repeat(calls: Sequence[Any]) -> None:
        for call in calls:
            original(*call.args, **call.kwargs)

    by_row = []
    for row in inputs:
        with patch.object(session_class, "run", autospec=True, side_effect=original) as recorder:
            run.predict(row)
        by_row.append(recorder.call_args_list)
    return [partial(repeat, calls) for calls in by_row] if any(by_row) else []


def terms(text: str, language: str) -> list[str]:
    """Return the terms under which the index files a text."""
    from retrieval.analyzers import analyzer_for

    return list(analyzer_for(language)(text))


def server_index(url: str, sources: list[str], targets: list[str], language: str) -> Any:
    """Load rows into OpenSearch, and return a `retrieval.Searcher` for them."""
    from retrieval.documents import Document, Documents
    from retrieval.server.clients import Access
    from retrieval.server.connection import Connection
    from retrieval.server.own_index import ServerIndex

    connection = Connection(Access("opensearch", url), patience=60)
    return ServerIndex(connection, Documents.of(map(Document, sources, targets)), language, prefix="gen-test")


class SearchAtScale(NamedTuple):
    seconds: float
    gigabytes: float
    exact_seconds: float
    recall: float  # of the exact search's best three


def search_at_scale(articles: Iterable[tuple[str, str]], k: int) -> SearchAtScale:
    """Find the neighbours of every article as a training does, with the rows and the index in files.

    The exact search is timed on a sample of the queries, and scaled.
    """
    from gen.config.schema import Retrieval
    from gen.corpus import corpus as corpora
    from gen.utils.cache import cache_root
    from retrieval.documents import Document, Documents

    rows = Documents.memory_mapped((Document(*article) for article in articles), cache_root())
    corpus = corpora.Corpus(Retrieval(), "en", rows)
    building, index = timed(corpus.embedded_index)
    searching, _ = timed(deque, corpus.candidates(rows, k, corpus.self_filter(rows)), 0)
    gigabytes = peak_gigabytes()
    queries = [rows[row] for row in Random(0).sample(range(len(rows)), min(len(rows), _EXACT_QUERIES))]

    def best_three() -> list[list[Any]]:
        return [found[:3] for found in corpus.candidates(queries, k, corpus.self_filter(queries))]

    approximate = best_three()
    index.exact = True
    preparing, _ = timed(index.search, ["oil"])
    seconds, exact = timed(best_three)
    # A row that ties with the third is as good.
    kept = sum(hit.score >= best[-1].score - 1e-6 for own, best in zip(approximate, exact, strict=True) for hit in own)
    exact_seconds = building + preparing + seconds * len(rows) / len(queries)
    return SearchAtScale(building + searching, gigabytes, exact_seconds, kept / sum(map(len, exact)))
