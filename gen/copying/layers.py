"""A pre-norm decoder layer that takes any mask, and keeps its keys and values in transformers' cache."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import Cache, EncoderDecoderCache

from gen.copying.config import CopyingConfig


class Attention(nn.Module):
    def __init__(self, config: CopyingConfig, number: int) -> None:
        super().__init__()
        self._heads, self._number = config.heads, number
        self.query, self.key, self.value, self.output = (nn.Linear(config.width, config.width) for _ in range(4))

    def forward(self, states: Tensor, unseen: Tensor | None, allowed: Tensor, cache: Cache) -> Tensor:
        """Attends over what the cache holds, once `unseen` has been added to it."""
        if unseen is not None:
            cache.update(self._by_head(self.key(unseen)), self._by_head(self.value(unseen)), self._number)
        kept: Any = cache.layers[self._number]
        read = scaled_dot_product_attention(self._by_head(self.query(states)), kept.keys, kept.values, allowed)
        return self.output(read.transpose(1, 2).flatten(2))

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(2, (self._heads, -1)).transpose(1, 2)  # (rows, heads, tokens, width per head)


class Layer(nn.Module):
    def __init__(self, config: CopyingConfig, number: int) -> None:
        super().__init__()
        width, self._number = config.width, number
        self.own_norm, self.source_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.own_attention, self.source_attention = Attention(config, number), Attention(config, number)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, states: Tensor, sees: Tensor, source: Tensor, reads: Tensor, past: EncoderDecoderCache) -> Tensor:
        own, theirs = past.self_attention_cache, past.cross_attention_cache
        normed = self.own_norm(states)
        states = states + self.dropout(self.own_attention(normed, normed, sees, own))
        unseen = None if theirs.get_seq_length(self._number) else source
        states = states + self.dropout(self.source_attention(self.source_norm(states), unseen, reads[:, None], theirs))
        return states + self.dropout(self.feed_forward(states))
