"""What every search back end offers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Hit(NamedTuple):
    row: int
    score: float


class Searcher(Protocol):
    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        """For each query, up to `k` rows that share a term with it: best first, ties by row.

        A query is plain text, never query syntax.
        """
        ...
