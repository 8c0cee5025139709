"""Groups many sources into batches, and chooses the decoder that suits the model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from templates.scoring.decoder import PlainDecoder, PlainPointingDecoder, PrefixDecoder
from templates.scoring.decoder_only import PlainPromptDecoder, PromptTreeDecoder, is_decoder_only, reads_prompt_trees
from templates.scoring.device import limits
from templates.scoring.families import reads_trees
from templates.scoring.one_pass import OnePassDecoder
from templates.scoring.tree import OfferedDecoder, OffersTree, Points, TreeDecoder, encode_rows, end_to_end
from templates.scoring.yielding import yield_point
from templates.text.chat import ChatFormat


def decoders(
    model: Any,
    sources: Sequence[Sequence[int]],
    tree: bool,
    *,
    in_one_pass: bool = False,
) -> Iterator[tuple[list[int], PrefixDecoder]]:
    """Yield groups of sources of similar length: their indexes, and a decoder that numbers them from 0.

    There is a yield point before each batch of the encoder, and before each further group of that batch.

    Args:
        model: any model that `Scorer` takes, or a copying model.
        sources: the token ids of each source.
        tree: whether shared starts of prefixes are decoded once.
        in_one_pass: whether the caller asks for all prefixes at once, so that the decoder need not keep them.
    """
    kind = _tree_decoder(model, in_one_pass) if tree else None
    sizes = limits(model.device)
    group_tokens = sizes.encoder_tokens if kind is OnePassDecoder else sizes.group_tokens
    without_encoder = _decoder_of_sources(model, tree)
    for batch in encoder_batches(model, sources):
        groups = list(_within(group_tokens, batch, sources))
        tokens = [sum(len(sources[position]) for position in group) for group in groups]
        rows = [sources[position] for position in batch]
        encoded = end_to_end(encode_rows(model, rows)[0], rows).split(tokens) if kind else ()
        for number, group in enumerate(groups):
            if number:
                yield_point()
            own = [sources[position] for position in group]
            yield group, kind(model, own, encoded[number]) if kind else without_encoder(model, own)


def one_pass_decoder(model: Any, sources: Sequence[Sequence[int]], states: Tensor, tree: bool) -> PrefixDecoder:
    """Return a decoder for an encoder-decoder's sources, whose `states` are from `encode_rows`."""
    if tree and reads_trees(model):
        return OnePassDecoder(model, sources, end_to_end(states, sources))
    return PlainDecoder(model, sources)


def encoder_batches(model: Any, sources: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Yield the indexes of the sources in batches, longest first. There is a yield point before each."""
    order = sorted(range(len(sources)), key=lambda position: -len(sources[position]))
    for batch in _within(limits(model.device).encoder_tokens, order, sources):
        yield_point()
        yield batch


def _within(tokens: int, longest_first: list[int], sources: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Yield consecutive batches of the indexes. Each has at most `tokens` with its padding, or a single source."""
    start = 0
    while start < len(longest_first):
        yield (part := longest_first[start : start + max(tokens // len(sources[longest_first[start]]), 1)])
        start += len(part)


def _decoder_of_sources(model: Any, tree: bool) -> Callable[[Any, list[Sequence[int]]], PrefixDecoder]:
    """Return the class of a decoder that reads the sources itself."""
    if is_decoder_only(model.config):
        return PromptTreeDecoder if tree and reads_prompt_trees(model) else PlainPromptDecoder
    return PlainPointingDecoder if isinstance(model, Points) else PlainDecoder


def _tree_decoder(model: Any, in_one_pass: bool) -> type[TreeDecoder | OnePassDecoder] | None:
    if isinstance(model, OffersTree):
        return OfferedDecoder
    if not reads_trees(model):
        return None
    return OnePassDecoder if in_one_pass else TreeDecoder


def chat_format(model: Any, tokenizer: Any) -> ChatFormat | None:
    """Return the tokens around the prompt of a decoder-only model, or None for any other model."""
    return ChatFormat.of(tokenizer) if is_decoder_only(model.config) else None


def start_token(model: Any, target: Sequence[int]) -> int:
    """Return the token that the decoder reads first when `target` is its labels. For mBART it is their last."""
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return int(model.prepare_decoder_input_ids_from_labels(labels=torch.tensor([target]))[0, 0])
    return int(model.config.decoder_start_token_id)


def positions(model: Any) -> int | None:
    """Return how many positions a model has, or None if there is no limit, as with T5's relative positions."""
    config = model.config.get_text_config() if is_decoder_only(model.config) else model.config
    return getattr(config, "max_position_embeddings", None)


@contextmanager
def predicting(model: torch.nn.Module) -> Iterator[None]:
    """Turn dropout and gradients off in the block. A model that was in training mode returns to it afterwards."""
    was_training = model.training
    try:
        if was_training:  # a change of mode visits every module, which takes milliseconds
            model.eval()
        with torch.no_grad():
            yield
    finally:
        if was_training:
            model.train()
