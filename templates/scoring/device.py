"""Sets how much work a device gets at once, and moves arrays to it without waiting."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class BatchLimits(NamedTuple):
    """The sizes of the batches on a device.

    A node attends over all nodes and source tokens that it is decoded with, if only to mask them. On a CPU these limits
    keep that below a fifth of its other work. A GPU's cost is the number of its calls.
    """

    encoder_tokens: int
    # For a search that goes level by level:
    group_tokens: int
    nodes_at_once: int
    kept_nodes: int  # past this many it is cheaper to start again
    # For scoring in one pass:
    paths_at_once: int = 1024
    row_nodes: int = 384
    rows_at_once: int = 1
    logits: int = 2**24


LIMITS = {
    "cpu": BatchLimits(1024, 1024, 512, 1536),
    "cuda": BatchLimits(16384, 4096, 2048, 6144, paths_at_once=8192, row_nodes=256, rows_at_once=64, logits=2**27),
}
_OTHER = BatchLimits(4096, 1024, 512, 1536, rows_at_once=8)


def limits(device: torch.device) -> BatchLimits:
    return LIMITS.get(device.type, _OTHER)


def to_device(values: Sequence[Any] | np.ndarray, device: torch.device) -> Tensor:
    """Return integers as a tensor on a device. `torch.tensor(..., device="cuda")` would wait for all queued work."""
    host = torch.from_numpy(np.asarray(values, dtype=np.int64))
    return host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host.to(device)


def padded(rows: Sequence[Sequence[int]], padding: int) -> np.ndarray:
    """Return rows of different lengths as one array, padded on the right.

    >>> padded([[7], [8, 9]], -1).tolist()
    [[7, -1], [8, 9]]
    """
    is_value = unpadded(rows)
    values = np.full(is_value.shape, padding, dtype=np.int64)
    values[is_value] = np.fromiter(chain.from_iterable(rows), np.int64)
    return values


def unpadded(rows: Sequence[Sequence[int]]) -> np.ndarray:
    """Return (rows, longest): a mask that is true where the result of `padded` is not padding."""
    lengths = np.fromiter(map(len, rows), np.int64)
    return np.arange(lengths.max()) < lengths[:, None]
