"""The loss of writing a target, token by token."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import BatchEncoding, DataCollatorForSeq2Seq, PreTrainedModel

from gen.config.schema import Config
from gen.decoding import Generator
from templates.offered import OffersTree
from templates.running import decoders
from templates.scorer import target_log_probs

_PADDING = -100


class Example(NamedTuple):
    source: list[int]
    target: list[int]


class TargetObjective:
    """All of an objective but its `examples`."""

    example_type = Example

    def __init__(self, generator: Generator, config: Config) -> None:
        self._generator, self._smoothing = generator, config.training.label_smoothing_factor
        self._collate = DataCollatorForSeq2Seq(generator.tokenizer, generator.model, label_pad_token_id=_PADDING)

    def written_tokens(self, examples: Sequence[Example]) -> Iterable[int]:
        return (token for example in examples for token in example.target)

    def source_ids(self, example: Example) -> list[int]:
        return example.source

    def length(self, example: Example) -> int:
        return len(example.source) + len(example.target)

    def weight(self, example: Example) -> int:
        return len(example.target)

    def loss(self, model: PreTrainedModel, examples: Sequence[Example]) -> Tensor:
        smoothing = self._smoothing if model.training else 0
        if isinstance(model, OffersTree) and not smoothing:
            return _tree_loss(model, examples)
        batch = self._collate([{"input_ids": each.source, "labels": each.target} for each in examples])
        real = (batch["labels"].flatten() != _PADDING).nonzero()[:, 0].to(model.device)
        batch = batch.to(model.device)
        labels = batch["labels"].flatten()[real]
        return cross_entropy(_logits(model, batch, real).float(), labels, reduction="sum", label_smoothing=smoothing)


def _logits(model: Any, batch: BatchEncoding, real: Tensor) -> Tensor:
    """(real tokens, vocabulary). The head, which is the largest layer, is spared the padding."""
    if isinstance(model, OffersTree) or "decoder_input_ids" not in batch:
        whole: Tensor = model(**batch, use_cache=False).logits
        return whole.flatten(0, 1)[real]
    del batch["labels"]
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, args: args[0].flatten(0, 1)[real][None]):
        logits: Tensor = model(**batch, use_cache=False).logits
    return logits[0]


def _tree_loss(model: OffersTree, examples: Sequence[Example]) -> Tensor:
    """The same loss without logits for the whole vocabulary, which in a multilingual model has 250,000 tokens."""
    log_probs = []
    for group, decoder in decoders(model, [example.source for example in examples], tree=True):
        log_probs.append(target_log_probs(model, decoder, enumerate(examples[position].target for position in group)))
    return -torch.cat(log_probs).sum()
