"""Scores what follows prefixes with a decoder-only model, which reads its source and its output as one sequence.

A source is a whole prompt. Its last token is also the start token of every prefix, so only the tokens before it, the
*context*, are read in advance.
"""

from collections.abc import Iterator, Sequence
from inspect import signature
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING, DynamicCache

from templates.scoring.decoder import PlainDecoder
from templates.scoring.device import padded, to_device, unpadded
from templates.scoring.families import additive, cache_argument
from templates.scoring.paths import Prefix
from templates.scoring.tree import TreeDecoder
from templates.scoring.trie import Trie

# These take any mask and any positions, and their logits are those of `families.logits`.
TREE_TYPES = frozenset(
    {"gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"}
)
_WORTH_SHARING = 32  # tokens that a shared start must save, since it takes one more pass through the model


def is_decoder_only(model_config: Any) -> bool:
    """Return whether a transformers config is that of a decoder-only language model with attention layers."""
    kind = type(model_config)
    if model_config.is_encoder_decoder or kind in MODEL_FOR_MASKED_LM_MAPPING:
        return False
    return kind in MODEL_FOR_CAUSAL_LM_MAPPING and hasattr(model_config.get_text_config(), "num_attention_heads")


def reads_prompt_trees(model: Any) -> bool:
    """Return whether the model can go on from cached keys and values under a mask of our own."""
    config = model.config.get_text_config()
    # Gradient checkpointing turns the cache off.
    recomputes = model.training and any(getattr(part, "gradient_checkpointing", False) for part in model.modules())
    return config.model_type in TREE_TYPES and config._attn_implementation in ("eager", "sdpa") and not recomputes


def read_shared_start(model: Any, rows: Sequence[Sequence[int]]) -> tuple[int, DynamicCache]:
    """Read the tokens with which all rows start, such as a chat template's, only once.

    Returns:
        The number of tokens that were read, and a cache with their keys and values for each row. Each row keeps at
        least one unread token. If sharing saves too little, nothing is read.
    """
    cache = DynamicCache()
    distinct = sorted(set(map(tuple, rows)))
    most = min(map(len, rows)) - 1
    length = next((index for index in range(most) if distinct[0][index] != distinct[-1][index]), most)
    if length * (len(distinct) - 1) < _WORTH_SHARING:
        return 0, cache
    read_into(cache, model, input_ids=to_device([rows[0][:length]], model.device))
    cache.batch_repeat_interleave(len(rows))
    return length, cache


def read_into(cache: DynamicCache, model: Any, **inputs: Any) -> Tensor:
    """Run the model without its output layer, add the keys and values to the cache, and return the states."""
    stack = model.get_decoder()
    states: Tensor = stack(**inputs, use_cache=True, **{cache_argument(stack): cache}).last_hidden_state
    return states


class PromptTreeDecoder(TreeDecoder):
    """Reads each context once, and then decodes the prefixes of all sources as one tree.

    The keys and values of the contexts are laid end to end, without padding and with their shared start only once.
    """

    _positions: Tensor  # of every token in the cache
    _prompt_cache: DynamicCache

    def __init__(self, model: Any, sources: Sequence[Sequence[int]]) -> None:
        contexts = [source[:-1] for source in sources]
        self._shared, cache = read_shared_start(model, contexts)
        own_parts = [context[self._shared :] for context in contexts]
        # Padding comes last, where no earlier token sees it.
        read_into(cache, model, input_ids=to_device(padded(own_parts, 0), model.device))
        is_kept = np.pad(unpadded(own_parts), ((0, 0), (self._shared, 0)))
        is_kept[0, : self._shared] = True
        rows, positions = (to_device(indexes, model.device) for indexes in is_kept.nonzero())
        self._context_positions = positions
        layers: Any = cache.layers
        self._context_states = [
            [states[rows, :, positions].transpose(0, 1)[None] for states in (layer.keys, layer.values)]
            for layer in layers
        ]  # for each layer, the keys and the values as (1, heads, tokens, head size)
        super().__init__(model, own_parts, torch.empty(0))

    def _decode(self, tokens: Tensor, depths: Tensor, self_mask: Tensor, cross_mask: Tensor) -> Tensor:
        reads = torch.nn.functional.pad(cross_mask, (self._shared, 0), value=True)
        positions = reads.sum(dim=1) + depths[-len(tokens) :]
        self._positions = torch.cat([self._positions, positions])
        masks = self._masks(torch.cat([reads, self_mask], dim=1), positions[:, None] - self._positions)
        inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": masks}
        return read_into(self._prompt_cache, self._model, **inputs)[0]

    def _masks(self, sees: Tensor, distances: Tensor) -> Tensor | dict[str, Tensor]:
        """Return the attention mask, or one for each type of layer if only some layers have a sliding window."""
        config = self._model.config.get_text_config()
        full = additive(sees[None], self._model.dtype)
        if not (window := getattr(config, "sliding_window", None)):
            return full
        sliding = additive(sees[None] & (distances < window), self._model.dtype)
        has_types = getattr(config, "layer_types", None)
        return {"full_attention": full, "sliding_attention": sliding} if has_types else sliding

    def _start_again(self) -> None:
        self._trie = Trie()
        self._states = []
        self._positions = self._context_positions
        self._prompt_cache = DynamicCache()
        for layer, (keys, values) in enumerate(self._context_states):
            self._prompt_cache.update(keys, values, layer)


class PlainPromptDecoder(PlainDecoder):
    """Runs the whole prompt again for each candidate. It works with any architecture."""

    def _batches(self, prefixes: list[Prefix]) -> Iterator[list[list[Prefix]]]:
        """Keep each source in batches of its own, so that no padding stands between a context and its prefixes."""
        for _, own in groupby(prefixes, key=lambda prefix: prefix[0]):
            yield from super()._batches(list(own))

    def _logits_of(self, **inputs: Tensor) -> Tensor:
        written = inputs["decoder_input_ids"]
        ids = torch.cat([inputs["input_ids"][:, :-1], written], dim=1)
        can_skip = "logits_to_keep" in signature(type(self._model).forward).parameters
        options = {"logits_to_keep": written.shape[1]} if can_skip else {}
        logits: Tensor = self._model(
            input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False, **options
        ).logits
        return logits[:, -written.shape[1] :]
