"""Objectives whose loss is that of writing a target, token by token."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import BatchEncoding, DataCollatorForSeq2Seq, PreTrainedModel

from gen.config.schema import Config
from gen.decoding.generator import Generator
from gen.models.coverage import Coverage
from gen.models.tokenization import EXAMPLES_TRUNCATED
from gen.tasks.base import Split
from gen.types import Item, Prompt
from gen.utils.console import Counts, counted, log
from gen.utils.sequences import in_chunks
from templates.scoring.running import decoders
from templates.scoring.scorer import target_log_probs
from templates.scoring.tree import OffersTree

_PADDING = -100
_ITEMS_AT_ONCE = 1024


class TargetExample(NamedTuple):
    source: list[int]
    target: list[int]
    other: list[int] | None = None  # a second one, which only a model that offers a tree is taught


class TargetObjective:
    """All of an objective but its `examples`."""

    example_type = TargetExample

    def __init__(self, generator: Generator, config: Config) -> None:
        self._generator, self._smoothing = generator, config.training.label_smoothing_factor
        self._config, self.counts = config, Counts()
        self._collate = DataCollatorForSeq2Seq(generator.tokenizer, generator.model, label_pad_token_id=_PADDING)

    def written_tokens(self, examples: Sequence[TargetExample]) -> Iterable[int]:
        return (token for example in examples for token in example.target)

    def source_ids(self, example: TargetExample) -> list[int]:
        return example.source

    def length(self, example: TargetExample) -> int:
        return len(example.source) + len(example.target)

    def weight(self, example: TargetExample) -> int:
        return len(example.target)

    def loss(self, model: PreTrainedModel, examples: Sequence[TargetExample]) -> Tensor:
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


def _tree_loss(model: OffersTree, examples: Sequence[TargetExample]) -> Tensor:
    """The same loss without logits for the whole vocabulary, which in a multilingual model has 250,000 tokens."""
    log_probs = []
    for group, decoder in decoders(model, [example.source for example in examples], tree=True):
        own = ((source, each) for source, position in enumerate(group) for each in examples[position][1:] if each)
        log_probs.append(target_log_probs(model, decoder, own))
    return -torch.cat(log_probs).sum()


class PairObjective(TargetObjective):
    """The usual objective: write a target, given a prompt. `pairs` gives any number of both for an item."""

    def __init__(
        self, generator: Generator, config: Config, pairs: Callable[[Item[Any], Split], Iterable[tuple[Prompt, str]]]
    ) -> None:
        super().__init__(generator, config)
        self._pairs = pairs

    def examples(self, items: Sequence[Item[Any]], split: Split) -> Iterator[TargetExample]:
        config, encoder, coverage, seen = self._config, self._generator.encoder, Coverage(), Counter[str]()
        for chunk in in_chunks(items, _ITEMS_AT_ONCE):
            pairs = [pair for item in chunk for pair in self._pairs(item.nearest(config.retrieval.k), split)]
            sources = encoder.prompts([prompt for prompt, _ in pairs])
            targets = encoder.targets([text for _, text in pairs])
            coverage.add((source.text for source in sources), (target.text for target in targets))
            self.counts.add(sum(source.examples_truncated for source in sources), *EXAMPLES_TRUNCATED)
            empty = "[is|are] empty. Remove such rows unless writing nothing is right for them."
            self.counts.add(sum(not target.text for target in targets), "target[|s]", empty, opening=f"{split}: ")
            for source, target in zip(sources, targets, strict=True):
                seen.update(all=1, sources=source.was_truncated, targets=target.was_truncated)
                yield TargetExample(source.ids, target.ids)
        if split == "train":
            coverage.check(encoder.literal, config.model)
        log.info(
            f"{split}: {counted(seen['all'], 'example[|s]')}; cut {counted(seen['sources'], 'source[|s]')} "
            f"(lengths.source={config.lengths.source}) and {counted(seen['targets'], 'target[|s]')} "
            f"(lengths.target={config.lengths.target})."
        )
        self.counts.report()
