"""Sequences whose values are made when they are asked for, so that they need not fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class View(Sequence[T]):
    """
    >>> squares = View(range(5), lambda number: number**2)
    >>> squares[-1], squares[1:3], len(squares)
    (16, [1, 4], 5)
    """

    def __init__(self, keys: Any, value: Callable[[Any], T]) -> None:
        self._keys, self._value = keys, value

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, place: Any) -> Any:
        return list(map(self._value, self._keys[place])) if isinstance(place, slice) else self._value(self._keys[place])

    def __iter__(self) -> Iterator[T]:
        return map(self._value, self._keys)


def in_chunks(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
