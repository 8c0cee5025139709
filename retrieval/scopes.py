"""Which rows of the embedded index a query may find."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from retrieval.search import Scope

_UNKNOWN_GROUP = -1


class ScopeFilter:
    """
    >>> rows = ScopeFilter([Scope("a", 1), Scope("b", 2), Scope()])
    >>> rows.allowed([Scope(group="b"), Scope(time=2), Scope()]).astype(int).tolist()
    [[0, 1, 0], [1, 0, 0], [1, 1, 1]]
    """

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self._numbers: dict[str | None, int] = {}
        self._groups = np.array([self._numbers.setdefault(scope.group, len(self._numbers)) for scope in scopes])
        self._times = np.array([scope.time for scope in scopes], dtype=float)  # NaN is earlier than nothing

    def allowed(self, queries: Sequence[Scope]) -> NDArray[np.bool_]:
        """(queries, rows)"""
        allowed = np.ones((len(queries), len(self._groups)), dtype=bool)
        for rows, (group, time) in zip(allowed, queries, strict=True):
            if group is not None:
                rows &= self._groups == self._numbers.get(group, _UNKNOWN_GROUP)
            if time is not None:
                rows &= self._times < time
        return allowed
