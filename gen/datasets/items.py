"""Adds the retrieved neighbours to rows that are predicted or scored."""

from collections.abc import Sequence
from typing import Any

from gen.corpus.corpus import Corpus
from gen.tasks.base import AnyTask, Retrieves
from gen.types import Item, Retrieved
from gen.utils.console import log, share_of


def with_neighbours(task: AnyTask, rows: Sequence[Any], corpus: Corpus | None) -> list[Item[Any]]:
    """Return rows to predict with their neighbours. A row that has its own examples gets none."""
    k = task.config.retrieval.k
    if isinstance(task, Retrieves) and not k and any(row.examples for row in rows):
        log.warning("Rows have `examples`, which the model is shown. With retrieval.k=0, it may ignore them.")
    if not (corpus and isinstance(task, Retrieves)):
        return list(map(Item, rows))
    found = iter(corpus.neighbours([task.document(row) for row in rows if row.examples is None], k))
    return [Item(row, next(found) if row.examples is None else ()) for row in rows]


def to_evaluate(task: AnyTask, rows: Sequence[Any], corpus: Corpus | None) -> list[Item[Any]]:
    """Return rows to score with their neighbours. At k=0 each gets one, which only a baseline uses."""
    if not (corpus and rows and isinstance(task, Retrieves)):
        return list(map(Item, rows))
    queries = list(map(task.document, rows))
    is_known = corpus.holds(queries)
    skip = None
    if any(is_known):
        known = share_of(sum(is_known), len(rows), "row[|s] to score", "[is|are] also in the training data")
        log.warning(f"{known}. The score may be too high, because the model may remember such a row.")
        gives_away = corpus.self_filter(queries)
        skip = lambda query, other: is_known[query] and gives_away(query, other)  # noqa: E731
    return list(map(Item, rows, corpus.neighbours(queries, max(task.config.retrieval.k, 1), skip)))


def listed(neighbours: Sequence[Retrieved]) -> list[dict[str, Any]]:
    """Return neighbours in the form that the commands write."""
    return [
        {"id" if isinstance(row, str) else "row": row, "target": target, "score": score}
        | ({} if label is None else {"label": label})
        for row, target, score, _, label in neighbours
    ]
