"""Implements a pointer-generator decoder (See et al., 2017).

It gives one distribution over the source's positions and the tokens that it can write without copying them. It is
told where its text so far matches the source, so it can easily continue a copied phrase. The encoder's states are
standardised first, because otherwise all positions look alike.
"""

from collections.abc import Callable
from math import log
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import Cache, EncoderDecoderCache

from gen.copying.config import CopyingConfig
from gen.copying.exact_match import ExactMatchFeatures
from gen.copying.standardisation import Standardisation
from templates.scoring.device import to_device


class Attention(nn.Module):
    """Computes multi-head attention. `number` is the index of its layer in the cache."""

    def __init__(self, config: CopyingConfig, number: int) -> None:
        super().__init__()
        self._heads = config.heads
        self._number = number
        self.query, self.key, self.value, self.output = (nn.Linear(config.width, config.width) for _ in range(4))

    def forward(self, states: Tensor, unseen: Tensor | None, allowed: Tensor, cache: Cache) -> Tensor:
        """Attends over what the cache holds, once `unseen` has been added to it."""
        if unseen is not None:
            cache.update(self._by_head(self.key(unseen)), self._by_head(self.value(unseen)), self._number)
        kept: Any = cache.layers[self._number]

        def attend(queries: Tensor) -> Tensor:
            read = scaled_dot_product_attention(self._by_head(queries), kept.keys, kept.values, allowed)
            return read.transpose(1, 2).flatten(2)

        return self.output(_per_source(attend, self.query(states), len(kept.keys)))

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(2, (self._heads, -1)).transpose(1, 2)  # (rows, heads, tokens, width per head)


class Layer(nn.Module):
    """Applies self-attention, attention to the source, and a feed-forward network."""

    def __init__(self, config: CopyingConfig, number: int) -> None:
        super().__init__()
        width = config.width
        self._number = number
        self.own_norm = nn.LayerNorm(width)
        self.source_norm = nn.LayerNorm(width)
        self.own_attention = Attention(config, number)
        self.source_attention = Attention(config, number)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, states: Tensor, self_mask: Tensor, source: Tensor, cross_mask: Tensor, past: EncoderDecoderCache
    ) -> Tensor:
        own = past.self_attention_cache
        cross = past.cross_attention_cache
        normed = self.own_norm(states)
        states = states + self.dropout(self.own_attention(normed, normed, self_mask, own))
        unseen = None if cross.get_seq_length(self._number) else source
        beams = len(states) // len(source)
        read = self.source_attention(self.source_norm(states), unseen, cross_mask[::beams, None], cross)
        states = states + self.dropout(read)
        return states + self.dropout(self.feed_forward(states))


# The gate starts near zero, and must soon outweigh hundreds of other entries.
_GATE_SCALE = 4.0


class PointerNodes(NamedTuple):
    """Holds the nodes of a prefix tree that the decoder is to read."""

    tokens: Tensor  # (rows, new nodes)
    depths: Tensor  # (all nodes), the new ones last
    self_mask: Tensor  # (new nodes, all nodes)
    cross_mask: Tensor  # (rows, new nodes or 1, source)


class PointerDecoder(nn.Module):
    """Decodes nodes, and scores the source positions that each may copy next.

    An id beyond the vocabulary is a *place*: it stands for one position of the source, and the first such id is
    position 0. A token matches wherever the source has it, but a place matches only its own position.
    """

    def __init__(self, config: CopyingConfig, embedding_width: int) -> None:
        super().__init__()
        width = config.width
        self.standardise = Standardisation(config.encoder.hidden_size) if config.standardises else nn.Identity()
        self.source = nn.Sequential(nn.Linear(config.encoder.hidden_size, width), nn.LayerNorm(width))
        self.token = nn.Linear(embedding_width, width)
        self.depth = nn.Embedding(config.max_position_embeddings, width)
        self.match = nn.Linear(2 * width, width)
        self.span = nn.Linear(3 * width, width, bias=False) if config.reads_spans else None
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config, number) for number in range(config.layers))
        self.norm = nn.LayerNorm(width)
        self.pointer = nn.Linear(width, width)
        self.gate = nn.Linear(width, 1)
        # A token is scored by its embedding and a bias that every token has, so a new one needs no new weights.
        self.writer = nn.Linear(width, embedding_width)
        self.bias = nn.Embedding(config.vocab_size, 1)
        self.other = nn.Linear(width, 1)
        self.echoes = None  # the name is a key of stored weights
        if config.reads_pairs:
            self.echoes = ExactMatchFeatures(config.encoder.hidden_size, config.eos_token_id)

    def forward(
        self, nodes: PointerNodes, embedded: Tensor, source: Tensor, source_ids: Tensor, past: EncoderDecoderCache
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the nodes' states, their logits for the source's positions, and whether they have read a place.

        In a beam search, `source` may have one row for all the beams of a source, which must then be adjacent.
        """
        matches, span = self._matches(nodes, source_ids, past.self_attention_cache)
        following = _next_positions(matches) & nodes.cross_mask
        around = torch.cat([_mean(source, matches), _mean(source, following)], dim=2)
        depths = nodes.depths[-nodes.tokens.shape[1] :]
        states = self.token(embedded) + self.depth(depths) + self.match(around)
        if self.span is not None and (span.is_cuda or span.any()):  # to ask a GPU would be to wait for it
            parts = (
                span & (span.cumsum(dim=2) == 1),
                span,
                span & (span.cumsum(dim=2) == span.sum(dim=2, keepdim=True)),
            )
            states = states + self.span(torch.cat([_mean(source, part) for part in parts], dim=2))
        states = self.dropout(states)
        for layer in self.layers:
            states = layer(states, nodes.self_mask, source, nodes.cross_mask, past)
        states = self.norm(states)
        similarities = _per_source(lambda queries: _compare(queries, source), self.pointer(states), len(source))
        logits = similarities + _GATE_SCALE * self.gate(states).float() * following
        return states, logits.masked_fill(~nodes.cross_mask, -torch.inf), span.any(dim=2, keepdim=True)

    def own_logits(self, states: Tensor, tokens: Tensor, embedded: Tensor) -> Tensor:
        """Return the logit of each of the model's own `tokens`, and then one logit for all other tokens."""
        own = _compare(self.writer(states), embedded) + self.bias(tokens)[:, 0]
        return torch.cat([own, self.other(states).float()], dim=2)

    def _matches(self, nodes: PointerNodes, source_ids: Tensor, cache: Cache) -> tuple[Tensor, Tensor]:
        """Return the source positions that each node matches, and the places that its prefix contains.

        They are cached as one more layer's keys and values, so that beam search reorders them with the rest.
        """
        tokens = nodes.tokens[:, :, None]
        number = len(self.layers)
        layers = cast(Any, cache.layers)
        places = (tokens == self.bias.num_embeddings - 1 + nodes.cross_mask.cumsum(dim=2)) & nodes.cross_mask
        is_new = not cache.get_seq_length(number)
        earlier = [places[:, :0]] * 2 if is_new else [layers[number].keys[:, 0], layers[number].values[:, 0]]
        span = nodes.self_mask.float() @ torch.cat([earlier[1], places], dim=1).float() > 0
        # After a place, a token is the template's own, and no copy.
        same = places.where(span.any(dim=2, keepdim=True), (tokens == source_ids[:, None]) & nodes.cross_mask)
        matches = find_matches(same, nodes.depths, nodes.self_mask, earlier[0])
        cache.update(matches[:, None], places[:, None], number)
        return matches, span


def _mean(source: Tensor, positions: Tensor) -> Tensor:
    """Return for each node the mean of the source's states at its `positions`."""
    weights = (positions / positions.sum(dim=2, keepdim=True).clamp(min=1)).to(source.dtype)
    return _per_source(lambda own: own @ source, weights, len(source))


def _per_source(function: Callable[[Tensor], Tensor], nodes: Tensor, sources: int) -> Tensor:
    """Apply a function to (rows, nodes, size), with the beams of each source as one row. So a source is read once."""
    if len(nodes) == sources:
        return function(nodes)
    return function(nodes.reshape(sources, -1, nodes.shape[2])).reshape(*nodes.shape[:2], -1)


def _compare(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT).float() * keys.shape[-1] ** -0.5


def _next_positions(matches: Tensor) -> Tensor:
    """Shift a mask of source positions one step to the right."""
    return pad(matches, (1, -1))


def find_matches(same: Tensor, depths: Tensor, self_mask: Tensor, earlier: Tensor) -> Tensor:
    """Return the source positions at which each node's prefix ends.

    A node matches right after a match of its parent, if its token is there. Otherwise it matches wherever its token is.

    `same` is (rows, new nodes, source), true where a node's token stands, and `earlier` has the matches of the other
    nodes. With the source "a b c b", a decoder that has read "b", then "b c", then "b c b" is at:

    >>> same = torch.tensor([[[0, 1, 0, 1], [0, 0, 1, 0], [0, 1, 0, 1]]]).bool()
    >>> find_matches(same, torch.arange(3), torch.ones(3, 3).tril().bool(), same[:, :0]).int().tolist()
    [[[0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]]
    """
    known = earlier.shape[1]
    matches = torch.cat([earlier, same], dim=1)
    new_depths = depths[known:]
    parents = (self_mask & (depths == new_depths[:, None] - 1)).int().argmax(dim=1)
    # A graph has no loop, so it is given only nodes whose parents are known.
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        continued = _next_positions(matches[:, parents]) & same
        return continued | (same & ~continued.any(dim=2, keepdim=True))
    levels = new_depths.cpu().numpy()  # one wait, and not one for each depth
    for depth in np.unique(levels[levels > 0]):
        nodes = to_device(np.flatnonzero(levels == depth), same.device)
        continued = _next_positions(matches[:, parents[nodes]]) & same[:, nodes]
        matches[:, known + nodes] = continued.where(continued.any(dim=2, keepdim=True), same[:, nodes])
    return matches[:, known:]


def token_log_probs(pointer: Tensor, held: Tensor, wanted: Tensor | None, vocabulary_size: int) -> Tensor:
    """Return (rows, nodes, tokens): the log-probabilities of the sorted `wanted` tokens, or of all tokens.

    `pointer` is (rows, nodes, entries + 1) and `held` is (rows, entries). The last entry is shared out among the whole
    vocabulary, so that no token is impossible.

    >>> pointer = torch.tensor([[[0.1, 0.2, 0.3, 0.4]]]).log()
    >>> token_log_probs(pointer, torch.tensor([[3, 0, 3]]), None, 4).exp()
    tensor([[[0.3000, 0.1000, 0.1000, 0.5000]]])
    """
    floor = pointer[..., -1:] - log(vocabulary_size)
    pointer = pointer[..., :-1]
    if wanted is not None:
        return _summed(pointer, floor, held, wanted)
    present = held.unique()
    return floor.expand(-1, -1, vocabulary_size).index_copy(2, present, _summed(pointer, floor, held, present))


def _summed(pointer: Tensor, floor: Tensor, held: Tensor, wanted: Tensor) -> Tensor:
    # Entries that hold no wanted token go to a spare column.
    nearest = torch.searchsorted(wanted, held.contiguous()).clamp(max=len(wanted) - 1)
    columns = nearest.where(wanted[nearest] == held, len(wanted))[:, None].expand_as(pointer)
    floor = floor.expand(-1, -1, len(wanted) + 1)
    # Each token is scaled by its own largest term, or an unlikely one would underflow and lose its gradient.
    peaks = floor.scatter_reduce(2, columns, pointer, "amax").detach()
    sums = (floor - peaks).exp().scatter_add(2, columns, (pointer - peaks.gather(2, columns)).exp())
    return (peaks + sums.log())[..., :-1]
