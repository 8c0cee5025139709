"""Decodes all prefixes of a call in one pass, for callers that know beforehand what they want to score."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from templates.scoring import families
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.device import limits, padded
from templates.scoring.forest import PrefixForest
from templates.scoring.paths import Prefix


class OnePassDecoder(PrefixDecoder):
    """Scores prefixes with T5, BART or mBART. Unlike `TreeDecoder`, it keeps nothing from one call to the next.

    Args:
        model: a model for which `families.reads_trees` is true.
        sources: the token ids of each source.
        encoded: (tokens, width), the encoder's states of the sources, end to end.
    """

    def __init__(self, model: Any, sources: Sequence[Sequence[int]], encoded: Tensor) -> None:
        super().__init__(model)
        self._encoded = encoded
        self._limits = limits(self._device)
        self._lengths = np.fromiter(map(len, sources), np.int64)
        self._owners = np.repeat(np.arange(len(sources)), self._lengths)  # the source of each token

    def path_log_probs(self, paths: Sequence[Prefix]) -> Tensor:
        whole = padded(paths, -1)
        targets = whole[:, 2:]
        is_step = targets >= 0
        read = np.column_stack([whole[:, 0], np.where(is_step, whole[:, 1:-1], -1)])
        forest = PrefixForest(read, self._lengths, self._limits.row_nodes)
        logits = self._logits(forest, np.arange(len(forest.tokens)), vocabulary=None)
        return self._gather(logits, forest.nodes[is_step], targets[is_step][:, None], normalises=True)[:, 0]

    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        paths = padded(prefixes, -1)
        forest = PrefixForest(paths, self._lengths, self._limits.row_nodes)
        last_depths = (paths >= 0).sum(axis=1) - 2
        return self._logits(forest, forest.nodes[np.arange(len(paths)), last_depths], vocabulary)

    def _logits(self, forest: PrefixForest, nodes: np.ndarray, vocabulary: Tensor | None) -> Iterator[Tensor]:
        """Yield (nodes, vocabulary) logits for sorted nodes, a bounded number at a time."""
        width = self._width if vocabulary is None else len(vocabulary)
        rows_at_once = self._limits.rows_at_once
        for first_row in range(0, len(forest.row_starts) - 1, rows_at_once):
            row_starts = forest.row_starts[first_row : first_row + rows_at_once + 1]
            states = self._decode(forest, row_starts)
            first, after = nodes.searchsorted(row_starts[[0, -1]])
            own = nodes[first:after]
            rows = row_starts.searchsorted(own, side="right") - 1
            flat_indexes = self._tensor(rows * states.shape[1] + own - row_starts[rows])
            for part in states.flatten(0, 1).index_select(0, flat_indexes).split(self._limits.logits // width):
                yield families.logits(self._model, part, vocabulary)

    def _decode(self, forest: PrefixForest, row_starts: np.ndarray) -> Tensor:
        """Return (rows, nodes, width): the states of some rows of the forest."""
        nodes = _ranges(row_starts[:-1], row_starts[1:])
        sources = forest.sources[nodes]
        used_tokens = np.flatnonzero(np.isin(self._owners, sources))
        owners = self._owners[used_tokens]
        firsts = owners.searchsorted(sources[:, 0])
        afters = owners.searchsorted(sources[:, -1], side="right")
        token_indexes = _ranges(firsts, afters)
        is_padding = np.arange(token_indexes.shape[1]) >= (afters - firsts)[:, None]
        row_tokens, row_owners = self._tensor(
            np.stack([used_tokens[token_indexes], np.where(is_padding, -1, owners[token_indexes])])
        )
        indexes, tokens, depths, ends, node_sources = self._tensor(
            np.stack([nodes, forest.tokens[nodes], forest.depths[nodes], forest.ends[nodes], sources])
        )
        given = families.Nodes(
            tokens,
            new_depths=depths,
            depths=depths,
            deepest=int(forest.depths.max()),
            sees=torch.tril(indexes[:, :, None] < ends[:, None]),
            reads=node_sources[:, :, None] == row_owners[:, None],
        )
        encoded = self._encoded.index_select(0, row_tokens.flatten()).unflatten(0, row_tokens.shape)
        return families.decode(self._model, given, encoded, past=None)


def _ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a row for each range. A short one repeats its last value.

    >>> _ranges(np.array([0, 3]), np.array([3, 5])).tolist()
    [[0, 1, 2], [3, 4, 4]]
    """
    return np.asarray(np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1))
