"""Defines the interface that every search back end has."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Hit(NamedTuple):
    """Holds one result of a search.

    Args:
        row: The number of the text that was found, from 0, in the order in which the texts were indexed.
        score: Its BM25 score for the query. A higher score is a better match.

    Example:
        >>> from retrieval import Index
        >>> hit = Index.build(["Wheat exports fell", "Oil prices rose"]).search(["oil"])[0][0]
        >>> hit.row, round(hit.score, 2)
        (1, 0.32)
    """

    row: int
    score: float


class Scope(NamedTuple):
    """Restricts which rows a query may find. Give one to each indexed text, and one to each query.

    Args:
        group: A name such as that of a customer. A query with a group finds only rows of the same group.
        time: Milliseconds since 1970. A query with a time finds only rows with an earlier time.

    Example:
        >>> from retrieval import Index
        >>> index = Index.build(["Oil rose", "Oil fell"], scopes=[Scope("daily"), Scope("weekly")])
        >>> [hit.row for hit in index.search(["oil"], scopes=[Scope("weekly")])[0]]
        [1]
    """

    group: str | None = None
    time: int | None = None


class Searcher(Protocol):
    """Describes a search back end. `Index` is one, and a `Retriever` accepts any object with this method.

    Example:
        >>> from retrieval import Retriever
        >>> class FirstRow:
        ...     def search(self, queries, k, scopes=()):
        ...         return [[Hit(0, 1.0)] for _ in queries]
        >>> Retriever(FirstRow(), ["Oil rose"], ["oil up"]).neighbours(["oil"], k=1)[0][0].target
        'oil up'
    """

    def search(self, queries: Sequence[str], k: int, scopes: Sequence[Scope] = ()) -> list[list[Hit]]:
        """Find the best rows for each query.

        Args:
            queries: The texts to search for. They are plain text, never query syntax.
            k: The maximum number of hits for a query.
            scopes: One `Scope` for each query, or none. A scope leaves rows out, and changes no score.

        Returns:
            For each query, up to `k` rows that share a term with it, the best first. Ties go to the earlier row.
        """
        ...


def check_texts(texts: Sequence[str], scopes: Sequence[Scope], k: int = 0) -> None:
    """Raise an error for a single string in place of a list, the wrong number of scopes, or a negative `k`."""
    if isinstance(texts, str):
        raise TypeError("expected a list of strings; put a single text in a list.")
    if scopes and len(scopes) != len(texts):
        raise ValueError(f"there are {len(texts)} texts but {len(scopes)} scopes. Give one for each, or none.")
    if k < 0:
        raise ValueError(f"k must be 0 or more, not {k}.")
