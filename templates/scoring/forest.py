"""Lays out the prefix trees of many sources as arrays, with no Python work for each node."""

from math import ceil

import numpy as np

_TOKENS_PER_NODE = 4  # a source token costs the decoder at most this much less than a node


class PrefixForest:
    """Holds the nodes of some paths in depth-first order, split into rows of about equal cost.

    A path is the index of a source, followed by tokens. Paths that start alike share their nodes. A row is decoded on
    its own, so it repeats the ancestors that it shares with the row before.

    Args:
        paths: (paths, longest), in any order and padded with -1.
        source_lengths: the number of tokens of each source.
        row_size: about how many nodes a row may have.

    Attributes:
        tokens: the token of each node.
        depths: the position of each node in its path.
        sources: the source of each node.
        ends: for each node, the index after its last descendant.
        row_starts: the first node of each row, and then the number of nodes.
        nodes: (paths, longest - 1), the node of each token of each path. Its padding has no meaning.

    >>> forest = PrefixForest(np.array([[1, 7, -1], [0, 7, 9], [0, 7, 8]]), np.array([5, 5]), row_size=100)
    >>> forest.tokens.tolist(), forest.ends.tolist(), forest.nodes[1].tolist()
    ([7, 8, 9, 7], [3, 2, 3, 4], [0, 2])
    """

    def __init__(self, paths: np.ndarray, source_lengths: np.ndarray, row_size: int) -> None:
        order = np.lexsort(paths.T[::-1])
        ordered = paths[order]
        is_token = ordered[:, 1:] >= 0
        has_parted = np.logical_or.accumulate(np.diff(ordered, axis=0, prepend=-2) != 0, axis=1)
        is_new = has_parted[:, 1:] & is_token
        costs = is_new.sum(axis=1) + has_parted[:, 0] * source_lengths[ordered[:, 0]] / _TOKENS_PER_NODE
        starts_row = _row_starts(costs, row_size)
        is_new[starts_row] = is_token[starts_row]

        counts = is_new.cumsum().reshape(is_new.shape)
        nodes = np.maximum.accumulate(counts * is_new, axis=0) - 1
        path_of_node, self.depths = is_new.nonzero()
        self.tokens = ordered[:, 1:][is_new]
        self.sources = ordered[path_of_node, 0]
        self.row_starts = np.append(nodes[starts_row, 0], len(self.tokens))
        self.ends = np.zeros_like(self.tokens)
        self.ends[nodes[is_token]] = np.repeat(counts[:, -1], is_token.sum(axis=1))  # the last path's value is kept
        self.nodes = np.empty_like(nodes)
        self.nodes[order] = nodes


def _row_starts(costs: np.ndarray, row_size: int) -> np.ndarray:
    """Return a mask of the paths that start a row."""
    total = costs.sum()
    rows = (costs.cumsum() - costs) // (total / ceil(total / row_size))
    return np.asarray((np.diff(rows, prepend=-1) > 0) | (np.arange(len(costs)) == 0))
