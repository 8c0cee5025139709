"""A copying model with only the tokens that it can choose. A search over all of them takes most of the time."""

from copy import copy
from math import log

import torch
from torch import Tensor
from transformers import EncoderDecoderCache, PreTrainedModel

from gen.copying.decoder import Nodes
from gen.copying.model import CopyingModel


class Narrowed(CopyingModel):
    """Its decoder reads and writes places in the sorted `tokens`. One more place holds the probability of the rest."""

    def __init__(self, whole: CopyingModel, tokens: Tensor) -> None:
        config = copy(whole.config)
        config.vocab_size = len(tokens) + 1
        PreTrainedModel.__init__(self, config)
        self.encoder, self.decoder, self._whole, self._tokens = whole.encoder, whole.decoder, whole, tokens

    def _slots(self, nodes: Nodes, source: Tensor, source_ids: Tensor, past: EncoderDecoderCache) -> Tensor:
        # A beam that has no choice left is filled with any place, and never wins.
        tokens = self._tokens[nodes.tokens.clamp(max=len(self._tokens) - 1)]
        return super()._slots(nodes._replace(tokens=tokens), source, source_ids, past)

    def _by_token(self, slots: Tensor, source_ids: Tensor, wanted: Tensor | None) -> Tensor:
        share = 1 - len(self._tokens) / self._whole.config.vocab_size
        rest = slots[..., -1:] + (log(share) if share else -torch.inf)
        return torch.cat([self._whole._by_token(slots, source_ids, self._tokens), rest], dim=2)
