"""The training rows as a body of examples to retrieve from."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any

from gen.tasks import AnyTask
from gen.tasks.base import Item
from gen.user_dictionary import read_user_dictionary
from retrieval import Index, Retriever, SelfFilter


class Corpus:
    """Every row of `data.train`, numbered from 0, before any hold-out."""

    def __init__(self, task: AnyTask, rows: Sequence[Any]) -> None:
        self._task, self._language = task, task.config.language
        self.rows = rows
        self._queries = [task.query(row) for row in self.rows]
        self.user_dictionary = read_user_dictionary(task.config)

    @cached_property
    def retriever(self) -> Retriever:
        index = Index.build(self._queries, self._language, self.user_dictionary)
        return Retriever(index, list(map(self._task.example, self.rows)))

    def items(self, positions: Sequence[int], k: int, held_out: Container[int] = ()) -> list[Item[Any]]:
        """Some of the rows, each with `k` neighbours that are not held out and do not give its answer away."""
        neighbours = self.retriever.neighbours(
            [self._queries[position] for position in positions],
            k,
            skip=lambda query, other: other in held_out or self._self_filter.gives_away(positions[query], other),
        )
        return list(map(Item, (self.rows[position] for position in positions), neighbours))

    @cached_property
    def _self_filter(self) -> SelfFilter:
        return SelfFilter(self._queries, self.retriever.targets, self._language)


def with_neighbours(task: AnyTask, rows: Sequence[Any], retriever: Retriever, k: int) -> list[Item[Any]]:
    """New rows with their neighbours. Nothing is filtered: a like row in the training data is a fair help."""
    return list(map(Item, rows, retriever.neighbours([task.query(row) for row in rows], k)))
