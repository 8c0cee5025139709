"""Scores prefixes as a tree, so that each source is encoded once and each prefix is decoded once.

The prefixes of all sources form one sequence with no padding. Masks let a node see only its ancestors and its own
source, and its position is its depth, so its state is the one that it would have in a row of its own.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from templates.scoring import families
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.device import limits, padded, to_device, unpadded
from templates.scoring.paths import Prefix
from templates.scoring.trie import Trie


def encode_rows(model: Any, sources: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Return the encoder's (sources, tokens, width) states, and a mask of the tokens that are not padding."""
    ids = to_device(padded(sources, model.config.pad_token_id or 0), model.device)
    is_token = to_device(unpadded(sources), model.device)
    mask = is_token if len(set(map(len, sources))) > 1 else None
    return model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state, is_token


def end_to_end(states: Tensor, sources: Sequence[Sequence[int]]) -> Tensor:
    """Return (tokens, width): the states of `encode_rows` without their padding."""
    return states.flatten(0, 1).index_select(0, to_device(np.flatnonzero(unpadded(sources)), states.device))


class TreeDecoder(PrefixDecoder):
    """Decodes prefixes with T5, BART or mBART, and caches their nodes for the next call."""

    def __init__(self, model: Any, sources: Sequence[Sequence[int]], encoded: Tensor) -> None:
        super().__init__(model)
        self._encoded = encoded
        self._limits = limits(self._device)
        self._owners = self._tensor(unpadded(sources).nonzero()[0])  # the source of each token
        self._source_ids = self._tensor(list(chain.from_iterable(sources)))
        self._source_cache = DynamicCache()
        self._start_again()

    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        width = self._width if vocabulary is None else len(vocabulary)
        size = self._limits.nodes_at_once
        for start in range(0, len(prefixes), size):
            for states in self._states_of(prefixes[start : start + size]).split(self._limits.logits // width):
                yield self._logits(states, vocabulary)

    def _states_of(self, prefixes: list[Prefix]) -> Tensor:
        missing = self._trie.missing(prefixes)
        size = self._limits.nodes_at_once
        if missing and len(self._trie) + len(missing) > self._limits.kept_nodes:
            self._start_again()
            missing = self._trie.missing(prefixes)
        for start in range(0, len(missing), size):
            self._grow(missing[start : start + size])
        return torch.cat(self._states)[self._tensor(list(map(self._trie.node, prefixes)))]

    def _grow(self, prefixes: list[Prefix]) -> None:
        self._trie.add(prefixes)
        sources, tokens = self._tensor([(prefix[0], prefix[-1]) for prefix in prefixes]).T
        self_mask = self._trie.ancestry(prefixes, self._device)
        cross_mask = sources[:, None] == self._owners
        self._states.append(self._decode(tokens, self._tensor(self._trie.depths), self_mask, cross_mask))

    def _decode(self, tokens: Tensor, depths: Tensor, self_mask: Tensor, cross_mask: Tensor) -> Tensor:
        new_depths = depths[None, -len(tokens) :]
        deepest = max(self._trie.depths)
        nodes = families.Nodes(tokens[None], new_depths, depths[None], deepest, self_mask[None], cross_mask[None])
        return families.decode(self._model, nodes, self._encoded[None], self._cache)[0]

    def _logits(self, states: Tensor, vocabulary: Tensor | None) -> Tensor:
        return families.logits(self._model, states, vocabulary)

    def _start_again(self) -> None:
        self._trie = Trie()
        self._states = list[Tensor]()
        self._cache = EncoderDecoderCache(DynamicCache(), self._source_cache)


@runtime_checkable
class OffersTree(Protocol):
    """A seq2seq model that decodes a prefix tree itself. It gets the sources concatenated, without padding."""

    def decode_tree(
        self,
        tokens: Tensor,  # (new nodes)
        depths: Tensor,  # (all nodes), the new ones last
        sees: Tensor,  # (new nodes, all nodes): true for the node itself and its ancestors
        encoded: Tensor,  # (source tokens, width), from `get_encoder()`
        source_ids: Tensor,  # (source tokens)
        reads: Tensor,  # (new nodes, source tokens): true for the node's own source
        past: EncoderDecoderCache,  # the model's to fill; its self-attention part is empty when there are no nodes
    ) -> Tensor:
        """Return one row for each new node, in whatever form `tree_log_probs` takes."""
        ...

    def tree_log_probs(self, states: Tensor, source_ids: Tensor, vocabulary: Tensor | None) -> Tensor:
        """Return (nodes, tokens): the log-probabilities of the sorted `vocabulary`, or of all tokens.

        They are normalised over all tokens in both cases.
        """
        ...


@runtime_checkable
class Points(Protocol):
    """A model that offers a tree, and takes `first_place + n` for position n of a source wherever it takes a token.

    Called with `places=True`, it gives their log-probabilities after those of the vocabulary.
    """

    @property
    def first_place(self) -> int: ...


class OfferedDecoder(TreeDecoder):
    """Decodes prefixes with a model that implements `OffersTree`."""

    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Tensor:
        """Return the model's own log-probabilities, without computing those of the rest of the vocabulary."""
        return self.logits(prefixes, [[token] for token in tokens])[:, 0]

    def _decode(self, tokens: Tensor, depths: Tensor, self_mask: Tensor, cross_mask: Tensor) -> Tensor:
        model: OffersTree = self._model
        return model.decode_tree(tokens, depths, self_mask, self._encoded, self._source_ids, cross_mask, self._cache)

    def _logits(self, states: Tensor, vocabulary: Tensor | None) -> Tensor:
        model: OffersTree = self._model
        return model.tree_log_probs(states, self._source_ids, vocabulary)
