"""The loss of writing a target, token by token."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import DataCollatorForSeq2Seq, PreTrainedModel

from gen.config.schema import Config
from gen.decoding import Generator
from templates.offered import OffersTree
from templates.running import decoders, start_token
from templates.scorer import path_log_probs

_PADDING = -100


class Example(TypedDict):
    input_ids: list[int]
    labels: list[int]


class TargetObjective:
    """All of an objective but its `examples`."""

    def __init__(self, generator: Generator, config: Config) -> None:
        self._generator, self._smoothing = generator, config.training.label_smoothing_factor
        self._collate = DataCollatorForSeq2Seq(generator.tokenizer, generator.model, label_pad_token_id=_PADDING)

    def written_tokens(self, examples: Sequence[Example]) -> Iterable[int]:
        return (token for example in examples for token in example["labels"])

    def length(self, example: Example) -> int:
        return len(example["input_ids"]) + len(example["labels"])

    def weight(self, example: Example) -> int:
        return len(example["labels"])

    def loss(self, model: PreTrainedModel, examples: Sequence[Example]) -> Tensor:
        smoothing = self._smoothing if model.training else 0
        if isinstance(model, OffersTree) and not smoothing:
            return _tree_loss(model, examples)
        batch = self._collate(examples).to(model.device)
        # A model that cannot make its decoder's input beforehand needs the labels for that.
        labels = batch.pop("labels") if "decoder_input_ids" in batch else batch["labels"]
        logits = model(**batch, use_cache=False).logits.flatten(0, 1)  # (tokens, vocabulary)
        return cross_entropy(
            logits, labels.flatten(), ignore_index=_PADDING, reduction="sum", label_smoothing=smoothing
        )


def _tree_loss(model: OffersTree, examples: Sequence[Example]) -> Tensor:
    """The same loss without logits for the whole vocabulary, which in a multilingual model has 250,000 tokens."""
    log_probs = []
    for group, decoder in decoders(model, [example["input_ids"] for example in examples], tree=True):
        targets = (examples[position]["labels"] for position in group)
        paths = [(source, start_token(model, ids), *ids) for source, ids in enumerate(targets)]
        log_probs.append(path_log_probs(decoder, paths))
    return -torch.cat(log_probs).sum()
