"""How a model is run on many sources: in which groups, and through which decoder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from templates.scoring.decoder import PlainDecoder, PlainPointingDecoder, PrefixDecoder
from templates.scoring.families import reads_trees
from templates.scoring.tree import OfferedDecoder, OffersTree, Points, TreeDecoder

# A node attends over the tokens of its whole group. At this size that costs a fifth of its other work.
_TOKENS_PER_GROUP = 1024


def decoders(model: Any, sources: Sequence[Sequence[int]], tree: bool) -> Iterator[tuple[list[int], PrefixDecoder]]:
    """Groups of sources of like length: their positions, and a decoder that numbers them from 0."""
    kind = _tree_decoder(model) if tree else PlainPointingDecoder if isinstance(model, Points) else PlainDecoder
    order = sorted(range(len(sources)), key=lambda position: -len(sources[position]))
    start = 0
    while start < len(order):
        group = order[start : start + max(_TOKENS_PER_GROUP // len(sources[order[start]]), 1)]
        yield group, kind(model, [sources[position] for position in group])
        start += len(group)


def _tree_decoder(model: Any) -> type[PrefixDecoder]:
    if isinstance(model, OffersTree):
        return OfferedDecoder
    return TreeDecoder if reads_trees(model) else PlainDecoder


def start_token(model: Any, target: Sequence[int]) -> int:
    """What the decoder reads first when the model is given this target as its labels. mBART takes the last of them."""
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return int(model.prepare_decoder_input_ids_from_labels(labels=torch.tensor([target]))[0, 0])
    return int(model.config.decoder_start_token_id)


def positions(model: Any) -> int | None:
    """How many positions a model has. BART has a table of them; T5's are relative and have no end."""
    return getattr(model.config, "max_position_embeddings", None)


@contextmanager
def predicting(model: torch.nn.Module) -> Iterator[None]:
    """Turns dropout and gradients off. A model that was training goes on doing so afterwards."""
    was_training = model.training
    try:
        with torch.no_grad():
            model.eval()
            yield
    finally:
        model.train(was_training)
