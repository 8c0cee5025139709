"""Where in the source the decoder is copying from. That follows from token ids alone, so it works in a tree."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def moved_on(matches: Tensor) -> Tensor:
    """The source positions just after these."""
    return pad(matches, (1, -1))


def find_matches(same: Tensor, depths: Tensor, sees: Tensor, earlier: Tensor) -> Tensor:
    """A node's match is its parent's, moved on by one, where the token agrees; failing that, wherever the token is.

    `same` is (rows, new nodes, source), true where a node's token stands, and `earlier` has the matches of the other
    nodes. With the source "a b c b", a decoder that has read "b", then "b c", then "b c b" is at:

    >>> same = torch.tensor([[[0, 1, 0, 1], [0, 0, 1, 0], [0, 1, 0, 1]]]).bool()
    >>> find_matches(same, torch.arange(3), torch.ones(3, 3).tril().bool(), same[:, :0]).int().tolist()
    [[[0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]]
    """
    known = earlier.shape[1]
    matches, new_depths = torch.cat([earlier, same], dim=1), depths[known:]
    parents = (sees & (depths == new_depths[:, None] - 1)).int().argmax(dim=1)
    for depth in new_depths[new_depths > 0].unique():
        (nodes,) = (new_depths == depth).nonzero().T
        continued = moved_on(matches[:, parents[nodes]]) & same[:, nodes]
        matches[:, known + nodes] = continued.where(continued.any(dim=2, keepdim=True), same[:, nodes])
    return matches[:, known:]
