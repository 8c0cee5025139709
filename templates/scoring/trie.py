"""Lays out prefix trees, one per source, as a single sequence of nodes."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from templates.scoring.device import padded, to_device
from templates.scoring.paths import Prefix


class Trie:
    """Numbers the prefixes that have been added, and records the depth and the ancestors of each.

    >>> trie = Trie()
    >>> trie.add(trie.missing([(0, 7, 8), (0, 7, 9), (1, 7)]))
    >>> trie.ancestry([(0, 7, 9), (1, 7)], torch.device("cpu")).int().tolist()
    [[1, 0, 1, 0], [0, 0, 0, 1]]
    """

    def __init__(self) -> None:
        self.depths: list[int] = []
        self._lineages: dict[Prefix, list[int]] = {}  # the nodes from the root to this one

    def __len__(self) -> int:
        return len(self.depths)

    def node(self, prefix: Prefix) -> int:
        return self._lineages[prefix][-1]

    def missing(self, prefixes: Iterable[Prefix]) -> list[Prefix]:
        """Return the prefixes and their ancestors that the trie lacks, parents first."""
        missing = set()
        for prefix in prefixes:
            while len(prefix) > 1 and prefix not in self._lineages and prefix not in missing:
                missing.add(prefix)
                prefix = prefix[:-1]
        return sorted(missing)

    def add(self, prefixes: Iterable[Prefix]) -> None:
        for prefix in prefixes:
            self._lineages[prefix] = [*self._lineages.get(prefix[:-1], []), len(self)]
            self.depths.append(len(prefix) - 2)

    def ancestry(self, prefixes: Sequence[Prefix], device: torch.device) -> Tensor:
        """Return (prefixes, nodes): a mask that is true for each prefix's own node and for its ancestors."""
        lineages = padded([self._lineages[prefix] for prefix in prefixes], -1)
        nodes = to_device(np.where(lineages < 0, lineages[:, :1], lineages), device)
        return torch.zeros(len(prefixes), len(self), dtype=torch.bool, device=device).scatter_(1, nodes, True)
