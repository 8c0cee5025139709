"""What every search back end offers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Hit(NamedTuple):
    row: int
    score: float


class Scope(NamedTuple):
    """Where a text stands. A query with a group finds only that group, and one with a time only what is earlier."""

    group: str | None = None
    time: int | None = None  # milliseconds since 1970


class Searcher(Protocol):
    def search(self, queries: Sequence[str], k: int, scopes: Sequence[Scope] = ()) -> list[list[Hit]]:
        """For each query, up to `k` rows that share a term with it: best first, ties by row.

        A query is plain text, never query syntax. Its scope narrows the rows, and leaves their scores as they are.
        """
        ...


def check_texts(texts: Sequence[str], scopes: Sequence[Scope], k: int = 0) -> None:
    if isinstance(texts, str):
        raise TypeError("expected a list of strings; put a single text in a list.")
    if scopes and len(scopes) != len(texts):
        raise ValueError(f"there are {len(texts)} texts but {len(scopes)} scopes. Give one for each, or none.")
    if k < 0:
        raise ValueError(f"k must be 0 or more, not {k}.")
