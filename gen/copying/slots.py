"""From slots to tokens. A slot is a source position or a token of the model's own, and several may hold one token."""

from math import log

import torch
from torch import Tensor


def token_log_probs(slots: Tensor, held: Tensor, wanted: Tensor | None, vocabulary_size: int) -> Tensor:
    """(rows, nodes, tokens): the log-probabilities of the `wanted` tokens, which are sorted, or of all.

    `slots` is (rows, nodes, slots + 1) and `held` is (rows, slots). The last slot is shared out among the whole
    vocabulary, so that no token is impossible.

    >>> slots = torch.tensor([[[0.1, 0.2, 0.3, 0.4]]]).log()
    >>> token_log_probs(slots, torch.tensor([[3, 0, 3]]), None, 4).exp()
    tensor([[[0.3000, 0.1000, 0.1000, 0.5000]]])
    """
    slots, floor = slots[..., :-1], slots[..., -1:] - log(vocabulary_size)
    if wanted is not None:
        return _summed(slots, floor, held, wanted)
    present = held.unique()
    return floor.expand(-1, -1, vocabulary_size).index_copy(2, present, _summed(slots, floor, held, present))


def _summed(slots: Tensor, floor: Tensor, held: Tensor, wanted: Tensor) -> Tensor:
    # Slots that hold no wanted token go to a spare column.
    columns = torch.searchsorted(wanted, held).where(torch.isin(held, wanted), len(wanted))[:, None].expand_as(slots)
    floor = floor.expand(-1, -1, len(wanted) + 1)
    # Each token is scaled by its own largest term, or an unlikely one would underflow and lose its gradient.
    peaks = floor.scatter_reduce(2, columns, slots, "amax").detach()
    sums = (floor - peaks).exp().scatter_add(2, columns, (slots - peaks.gather(2, columns)).exp())
    return (peaks + sums.log())[..., :-1]
