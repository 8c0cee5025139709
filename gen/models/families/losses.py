"""The loss of writing targets, for models that have a decoder with an output layer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gen.types import TargetExample
from templates.scoring.device import padded, to_device, unpadded

IGNORED = -100

# Given the model, a batch and the flat indexes of the target tokens that are not padding: (those tokens, vocabulary)
Logits = Callable[[Any, dict[str, Tensor], Tensor], Tensor]


def summed_cross_entropy(
    model: Any, examples: Sequence[TargetExample], padding: int, smoothing: float, logits_of: Logits
) -> Tensor:
    """Return the sum of the cross-entropy of every target token."""
    sources = [example.source for example in examples]
    targets = padded([example.target for example in examples], IGNORED)
    real = np.flatnonzero(targets != IGNORED)
    inputs = {"input_ids": padded(sources, padding), "attention_mask": unpadded(sources)}
    if shifted := getattr(model, "prepare_decoder_input_ids_from_labels", None):
        inputs["decoder_input_ids"] = shifted(labels=torch.tensor(targets)).numpy()
    else:
        inputs["labels"] = targets
    batch = {name: to_device(values, model.device) for name, values in inputs.items()}
    logits = logits_of(model, batch, to_device(real, model.device)).float()
    gold = to_device(targets.flat[real], model.device)
    return cross_entropy(logits, gold, reduction="sum", label_smoothing=smoothing)


def whole_logits(model: Any, batch: dict[str, Tensor], real: Tensor) -> Tensor:
    """Compute the logits of every position, and return those of the real tokens."""
    logits: Tensor = model(**batch, use_cache=False).logits
    return logits.flatten(0, 1)[real]


def unpadded_logits(model: Any, batch: dict[str, Tensor], real: Tensor) -> Tensor:
    """Compute the logits of the real tokens alone. The output layer is the largest, so skipping padding saves time."""
    if "labels" in batch:  # the model computes a loss of its own, which needs every position
        return whole_logits(model, batch, real)
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, args: args[0].flatten(0, 1)[real][None]):
        logits: Tensor = model(**batch, use_cache=False).logits
    return logits[0]
