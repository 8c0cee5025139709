"""The decoder. It reads rows of nodes, which may be plain sequences or trees, and scores the slots for each."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import Cache, EncoderDecoderCache

from gen.copying.config import CopyingConfig
from gen.copying.echoes import Echoes
from gen.copying.layers import Layer
from gen.copying.matches import find_matches, moved_on

# The gate starts near zero, and must soon outweigh hundreds of other slots.
_GATE_SCALE = 4.0


class Nodes(NamedTuple):
    tokens: Tensor  # (rows, new nodes)
    depths: Tensor  # (all nodes), the new ones last
    sees: Tensor  # (new nodes, all nodes)
    reads: Tensor  # (rows, new nodes or 1, source)


class Decoder(nn.Module):
    def __init__(self, config: CopyingConfig, embedding_width: int) -> None:
        super().__init__()
        width = config.width
        self.source = nn.Sequential(nn.Linear(config.encoder.hidden_size, width), nn.LayerNorm(width))
        self.token = nn.Linear(embedding_width, width)
        self.depth = nn.Embedding(config.max_position_embeddings, width)
        self.match = nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config, number) for number in range(config.layers))
        self.norm = nn.LayerNorm(width)
        self.pointer, self.gate = nn.Linear(width, width), nn.Linear(width, 1)
        # A token is scored by its embedding and a bias that every token has, so a new one needs no new weights.
        self.writer, self.bias = nn.Linear(width, embedding_width), nn.Embedding(config.vocab_size, 1)
        self.other = nn.Linear(width, 1)
        self.echoes = Echoes(config) if config.reads_pairs else None

    def forward(
        self, nodes: Nodes, embedded: Tensor, source: Tensor, source_ids: Tensor, past: EncoderDecoderCache
    ) -> tuple[Tensor, Tensor]:
        """The nodes' states, and their logits for the source's positions."""
        matches = self._matches(nodes, source_ids, past.self_attention_cache)
        following = moved_on(matches) & nodes.reads
        around = torch.cat([_mean(source, matches), _mean(source, following)], dim=2)
        depths = nodes.depths[-nodes.tokens.shape[1] :]
        states = self.dropout(self.token(embedded) + self.depth(depths) + self.match(around))
        for layer in self.layers:
            states = layer(states, nodes.sees, source, nodes.reads, past)
        states = self.norm(states)
        logits = _compare(self.pointer(states), source) + _GATE_SCALE * self.gate(states).float() * following
        return states, logits.masked_fill(~nodes.reads, -torch.inf)

    def own_logits(self, states: Tensor, tokens: Tensor, embedded: Tensor) -> Tensor:
        """For each of the model's own `tokens`, and last for any other."""
        own = _compare(self.writer(states), embedded) + self.bias(tokens)[:, 0]
        return torch.cat([own, self.other(states).float()], dim=2)

    def _matches(self, nodes: Nodes, source_ids: Tensor, cache: Cache) -> Tensor:
        """They are cached as one more layer's keys, so that beam search reorders them with the rest."""
        same = (nodes.tokens[:, :, None] == source_ids[:, None]) & nodes.reads
        number = len(self.layers)
        kept: Any = cache.layers
        earlier = kept[number].keys[:, 0] if cache.get_seq_length(number) else same[:, :0]
        matches = find_matches(same, nodes.depths, nodes.sees, earlier)
        cache.update(matches[:, None], matches[:, None], number)
        return matches


def _mean(source: Tensor, positions: Tensor) -> Tensor:
    return (positions / positions.sum(dim=2, keepdim=True).clamp(min=1)).to(source.dtype) @ source


def _compare(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT).float() * keys.shape[-1] ** -0.5
