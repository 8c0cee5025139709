"""`data.weights`: how often the rows of each training file are seen in an epoch."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

ItemT = TypeVar("ItemT")


def weighted(items: Sequence[ItemT], weight: float, seed: int) -> list[ItemT]:
    """
    >>> sorted(weighted("abcd", 1.5, seed=0))
    ['a', 'b', 'b', 'c', 'd', 'd']
    """
    whole, share = divmod(weight, 1)
    return [*items] * int(whole) + Random(seed).sample(items, round(share * len(items)))
