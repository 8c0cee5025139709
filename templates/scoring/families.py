"""Makes transformers' decoders read prefix trees. No other module depends on their internals.

A decoder numbers its tokens by position, whereas a node of a tree needs its depth.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from threading import get_ident
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding
from transformers import EncoderDecoderCache

from templates.text.model_types import BART_TYPES, T5_AND_BART_TYPES


def reads_trees(model: Any) -> bool:
    """Return whether `decode` can run this model's decoder."""
    config = model.config
    if config.model_type not in T5_AND_BART_TYPES:
        return False
    takes_any_mask = config._attn_implementation in ("eager", "sdpa")
    # Checkpointing turns the cache off, and would run layers again without their depths.
    recomputes = model.training and getattr(model.get_decoder(), "gradient_checkpointing", False)
    return takes_any_mask and not recomputes


class Nodes(NamedTuple):
    """Holds the tokens that a decoder is to read, in rows. A row may hold any trees, of any sources."""

    tokens: Tensor  # (rows, new nodes)
    new_depths: Tensor  # (rows or 1, new nodes)
    depths: Tensor  # (rows or 1, all nodes), which include those in the cache
    deepest: int
    sees: Tensor  # (rows, new nodes, all nodes): true for the node itself and its ancestors
    reads: Tensor  # (rows, new nodes or 1, source tokens): true for the tokens of the node's own source


def decode(model: Any, nodes: Nodes, encoded: Tensor, past: EncoderDecoderCache | None) -> Tensor:
    """Return (rows, new nodes, width): the decoder's states, given (rows, source tokens, width) from the encoder."""
    decoder = model.get_decoder()
    with _depths_as_positions(model, nodes):
        output = decoder(
            input_ids=nodes.tokens,
            attention_mask=additive(nodes.sees, encoded.dtype),
            encoder_hidden_states=encoded,
            encoder_attention_mask=additive(nodes.reads, encoded.dtype),
            use_cache=past is not None,
            **{cache_argument(decoder): past},
        )
    states: Tensor = output.last_hidden_state
    scaled = model.config.model_type == "t5" and model.config.scale_decoder_outputs
    return states * model.config.d_model**-0.5 if scaled else states


def logits(model: Any, states: Tensor, vocabulary: Tensor | None) -> Tensor:
    """Return (nodes, tokens): the logits of the tokens in `vocabulary`, or of all tokens."""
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
    """Turn a (rows, queries, keys) mask into one that is added to the scores, as eager attention needs."""
    return torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, torch.finfo(dtype).min)[:, None]


def cache_argument(module: nn.Module) -> str:
    """Return the name of a module's argument for the cache, which differs between the versions of transformers."""
    return _cache_argument(type(module).forward)


@cache
def _cache_argument(forward: Callable[..., Any]) -> str:
    return "cache" if "cache" in signature(forward).parameters else "past_key_values"


@contextmanager
def _depths_as_positions(model: Any, nodes: Nodes) -> Iterator[None]:
    """Make the decoder take the nodes' depths for their positions."""
    decoder = model.get_decoder()
    thread = get_ident()  # another thread may be using the same model
    has_table = model.config.model_type in BART_TYPES
    if has_table:
        module = decoder.embed_positions
        given = {"position_ids": nodes.new_depths.flatten()}
    else:
        module = decoder.block[0].layer[0].SelfAttention
        by_distance = module.compute_bias(nodes.deepest + 1, 1)[0, :, :, 0].T
        distances = (nodes.new_depths[:, :, None] - nodes.depths[:, None]).clamp(min=0)
        given = {"position_bias": embedding(distances, by_distance).permute(0, 3, 1, 2).contiguous()}

    def give(_: nn.Module, args: Any, kwargs: dict[str, Any] | None = None) -> Any:
        return (args, (kwargs or {}) | given) if get_ident() == thread else None

    def in_rows(_: nn.Module, args: Any, output: Tensor) -> Tensor | None:
        return output.view(*nodes.new_depths.shape, -1) if has_table and get_ident() == thread else None

    with module.register_forward_pre_hook(give, with_kwargs=True), module.register_forward_hook(in_rows):
        yield
