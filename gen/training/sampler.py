"""The order of the training examples."""

import random
from collections.abc import Iterator, Sequence

from torch.utils.data import Sampler

_UPDATES_PER_POOL = 50


class LengthSampler(Sampler[int]):
    """Random batches of like length.

    The order follows from the seed and the epoch alone, so a resumed run sees the same one. It is made for whole
    updates, so a batch of 8 holds the same examples as two accumulated batches of 4.
    """

    def __init__(self, lengths: Sequence[int], update_size: int, seed: int) -> None:
        self._lengths, self._size, self._seed = lengths, update_size, seed
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[int]:
        chance = random.Random(f"{self._seed}/{self._epoch}")
        order = chance.sample(range(len(self)), len(self))
        whole = len(order) - len(order) % self._size
        updates = [
            update
            for pool in _split(order[:whole], self._size * _UPDATES_PER_POOL)
            for update in _split(sorted(pool, key=self._lengths.__getitem__), self._size)
        ]
        chance.shuffle(updates)
        return (position for update in [*updates, order[whole:]] for position in update)


def _split(positions: list[int], size: int) -> list[list[int]]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]
