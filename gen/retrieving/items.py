"""New rows with their neighbours. Nothing is filtered: a like row in the corpus is a fair help."""

from collections.abc import Sequence
from typing import Any

from gen.console import log
from gen.retrieving.corpus import Corpus
from gen.tasks import AnyTask
from gen.tasks.base import Item
from retrieval import Neighbour
from retrieval.self_filter import source_key


def with_neighbours(task: AnyTask, rows: Sequence[Any], corpus: Corpus | None) -> list[Item[Any]]:
    """A row that brings its own examples is not searched for."""
    if not corpus:
        return list(map(Item, rows))
    k = task.config.retrieval.k
    if not k and any(row.examples for row in rows):
        log.warning("Rows bring `examples`, and the model is shown them. At retrieval.k=0 it may not know their use.")
    found = iter(corpus.neighbours([task.document(row) for row in rows if row.examples is None], k))
    return [Item(row, next(found) if row.examples is None else ()) for row in rows]


def to_evaluate(task: AnyTask, rows: Sequence[Any], corpus: Corpus | None) -> list[Item[Any]]:
    """With a neighbour even at k=0: the model does not see it, but a baseline does."""
    if not corpus:
        return list(map(Item, rows))
    queries = list(map(task.document, rows))
    found = corpus.neighbours(queries, max(task.config.retrieval.k, 1))
    if themselves := sum(
        any(other.target == query.target and source_key(other.source) == source_key(query.source) for other in each)
        for query, each in zip(queries, found, strict=True)
    ):
        log.warning(f"{themselves:,} of {len(rows):,} rows to score find themselves, which flatters retrieval.")
    return list(map(Item, rows, found))


def listed(neighbours: Sequence[Neighbour]) -> list[dict[str, Any]]:
    """As the commands write them."""
    return [
        {"id" if isinstance(row, str) else "row": row, "target": target, "score": score}
        for row, target, score, _ in neighbours
    ]
