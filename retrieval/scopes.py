"""Finds the rows that are within a query's scope."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from retrieval.search import Scope

_UNKNOWN_GROUP = -1


class ScopeFilter:
    """Filters indexed rows by their group and their time.

    >>> rows = ScopeFilter([Scope("a", 1), Scope("b", 2), Scope()])
    >>> rows.allowed([Scope(group="b"), Scope(time=2), Scope()]).astype(int).tolist()
    [[0, 1, 0], [1, 0, 0], [1, 1, 1]]
    >>> rows.rows(Scope("a", 2)).tolist(), rows.rows(Scope(time=3)).tolist()
    ([0], [0, 1])
    """

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self._numbers: dict[str | None, int] = {}
        self._groups = np.array([self._numbers.setdefault(scope.group, len(self._numbers)) for scope in scopes])
        self._times = np.array([scope.time for scope in scopes], dtype=float)  # NaN is earlier than nothing

    def allowed(self, queries: Sequence[Scope], rows: np.ndarray | slice = slice(None)) -> NDArray[np.bool_]:
        """Return a (queries, rows) mask of the rows that each query may find."""
        groups = self._groups[rows]
        times = self._times[rows]
        allowed = np.ones((len(queries), len(groups)), dtype=bool)
        for mask, (group, time) in zip(allowed, queries, strict=True):
            if group is not None:
                mask &= groups == self._numbers.get(group, _UNKNOWN_GROUP)
            if time is not None:
                mask &= times < time
        return allowed

    def rows(self, query: Scope) -> np.ndarray:
        """Return the indexes of all rows that a query may find, by binary search."""
        order, groups, times = self._by_time if query.group is None else self._by_group
        number = self._numbers.get(query.group, _UNKNOWN_GROUP)
        start, end = (0, len(order)) if query.group is None else np.searchsorted(groups, [number, number + 1])
        return order[start : end if query.time is None else start + np.searchsorted(times[start:end], query.time)]

    @cached_property
    def _by_time(self) -> tuple[np.ndarray, ...]:
        order = np.argsort(self._times)
        return order, self._groups[order], self._times[order]

    @cached_property
    def _by_group(self) -> tuple[np.ndarray, ...]:
        order = np.lexsort((self._times, self._groups))
        return order, self._groups[order], self._times[order]
