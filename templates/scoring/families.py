"""All contact with the insides of transformers' decoders, which count positions where a tree needs depths."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache

_RELATIVE_POSITIONS, _LEARNED_POSITIONS = ("t5", "mt5"), ("bart", "mbart")


def reads_trees(model: Any) -> bool:
    config = model.config
    if config.model_type not in _RELATIVE_POSITIONS + _LEARNED_POSITIONS:
        return False
    takes_any_mask = config._attn_implementation in ("eager", "sdpa")
    # Checkpointing turns the cache off, and would run layers again without their depths.
    recomputes = model.training and getattr(model.get_decoder(), "gradient_checkpointing", False)
    return takes_any_mask and not recomputes


def decode(
    model: Any, tokens: Tensor, self_mask: Tensor, encoded: Tensor, cross_mask: Tensor, past: EncoderDecoderCache
) -> Tensor:
    """The states of the new nodes `tokens`, within `positions`.

    `self_mask` is (new nodes, all nodes) and `cross_mask` is (new nodes, source tokens).
    """
    decoder = model.get_decoder()
    output = decoder(
        input_ids=tokens[None],
        attention_mask=additive(self_mask, encoded.dtype),
        encoder_hidden_states=encoded[None],
        encoder_attention_mask=additive(cross_mask, encoded.dtype),
        use_cache=True,
        **{cache_argument(decoder): past},
    )
    states: Tensor = output.last_hidden_state[0]  # (new nodes, width)
    scaled = model.config.model_type == "t5" and model.config.scale_decoder_outputs
    return states * model.config.d_model**-0.5 if scaled else states


def logits(model: Any, states: Tensor, vocabulary: Tensor | None) -> Tensor:
    """(nodes, tokens), for the given tokens or for all."""
    head = model.get_output_embeddings()
    bias: Tensor | None = getattr(model, "final_logits_bias", None)
    scores: Tensor
    if vocabulary is None:
        scores = head(states)
    else:
        # These few cost little, and bf16 would round them to eighths.
        with torch.autocast(states.device.type, enabled=False):
            scores = states.float() @ head.weight[vocabulary].float().T
        bias = None if bias is None else bias[:, vocabulary]
    if cap := getattr(model.config, "final_logit_softcapping", None):  # Gemma 2
        scores = cap * torch.tanh(scores / cap)
    return scores if bias is None else scores + bias


def additive(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask to add to the scores. Eager attention would misread a boolean one."""
    return torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, torch.finfo(dtype).min)[None, None]


def cache_argument(module: nn.Module) -> str:
    """Return the name of a module's argument for the cache, which differs between the versions of transformers."""
    return _cache_argument(type(module).forward)


@cache
def _cache_argument(forward: Callable[..., Any]) -> str:
    return "cache" if "cache" in signature(forward).parameters else "past_key_values"


@contextmanager
def positions(model: Any, new_depths: Tensor, depths: Tensor, deepest: int) -> Iterator[None]:
    """Has the decoder take depths for its positions. The new nodes are the last of all."""
    decoder, thread = model.get_decoder(), get_ident()
    if model.config.model_type in _LEARNED_POSITIONS:
        module, given = decoder.embed_positions, {"position_ids": new_depths}
    else:
        module, size = decoder.block[0].layer[0].SelfAttention, deepest + 1
        given = {"position_bias": module.compute_bias(size, size)[:, :, new_depths][..., depths]}

    def give(_: nn.Module, args: Any, kwargs: dict[str, Any] | None = None) -> Any:
        # Another thread may be using the same model.
        return (args, (kwargs or {}) | given) if get_ident() == thread else None

    with module.register_forward_pre_hook(give, with_kwargs=True):
        yield
