"""Each source encoded once and each prefix decoded once.

The prefixes of all sources form one sequence with no padding. Masks let a node see only its ancestors and its own
source, and its position is its depth, so its state is the one that it would have in a row of its own.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from templates import families
from templates.decoder import LOGITS_AT_ONCE, Decoder
from templates.forest import Forest, Prefix

_NODES_AT_ONCE = 512
# Every node attends over all that are kept, if only to mask them. Past this many it is cheaper to start again.
_MOST_NODES = 1536


class TreeDecoder(Decoder):
    def __init__(self, model: Any, sources: Sequence[Sequence[int]]) -> None:
        super().__init__(model, sources)
        encoded = model.get_encoder()(input_ids=self._sources, attention_mask=self._is_token).last_hidden_state
        self._owners, positions = self._is_token.nonzero().T  # the source of each packed token
        self._encoded = encoded[self._owners, positions]  # (tokens, width)
        self._source_ids = self._sources[self._owners, positions]
        self._source_cache = DynamicCache()
        self._start_again()

    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        width = self._width if vocabulary is None else len(vocabulary)
        for start in range(0, len(prefixes), _NODES_AT_ONCE):
            for states in self._states_of(prefixes[start : start + _NODES_AT_ONCE]).split(LOGITS_AT_ONCE // width):
                yield self._logits(states, vocabulary)

    def _states_of(self, prefixes: list[Prefix]) -> Tensor:
        missing = self._forest.missing(prefixes)
        if missing and len(self._forest) + len(missing) > _MOST_NODES:
            self._start_again()
            missing = self._forest.missing(prefixes)
        for start in range(0, len(missing), _NODES_AT_ONCE):
            self._grow(missing[start : start + _NODES_AT_ONCE])
        return torch.cat(self._states)[self._tensor(list(map(self._forest.node, prefixes)))]

    def _grow(self, prefixes: list[Prefix]) -> None:
        self._forest.add(prefixes)
        sources, tokens = self._tensor([(prefix[0], prefix[-1]) for prefix in prefixes]).T
        sees, reads = self._forest.ancestry(prefixes).to(self._device), sources[:, None] == self._owners
        self._states.append(self._decode(tokens, self._tensor(self._forest.depths), sees, reads))

    def _decode(self, tokens: Tensor, depths: Tensor, sees: Tensor, reads: Tensor) -> Tensor:
        return families.decode(self._model, tokens, depths, sees, self._encoded, reads, self._cache)

    def _logits(self, states: Tensor, vocabulary: Tensor | None) -> Tensor:
        return families.logits(self._model, states, vocabulary)

    def _start_again(self) -> None:
        self._forest, self._states = Forest(), list[Tensor]()
        self._cache = EncoderDecoderCache(DynamicCache(), self._source_cache)
