"""The usual objective: write a target, given a prompt."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import DataCollatorForSeq2Seq, PreTrainedModel

from gen.config.schema import Config
from gen.console import log
from gen.decoding import Generator
from gen.encoding import Encoded
from gen.tasks.base import Item, Pair
from gen.training.coverage import check_coverage
from gen.training.objective import Split
from templates.offered import OffersTree
from templates.running import decoders, start_token
from templates.scorer import path_log_probs

_PADDING = -100


class Example(TypedDict):
    input_ids: list[int]
    labels: list[int]


class PairObjective:
    def __init__(self, generator: Generator, config: Config, pairs: Callable[[Item[Any]], Iterable[Pair]]) -> None:
        self._encoder, self._config, self._pairs = generator.encoder, config, pairs
        self._collate = DataCollatorForSeq2Seq(generator.tokenizer, generator.model, label_pad_token_id=_PADDING)

    def examples(self, items: Sequence[Item[Any]], split: Split) -> list[Example]:
        config, encoder = self._config, self._encoder
        pairs = [pair for item in items for pair in self._pairs(item.nearest(config.retrieval.k))]
        sources = encoder.prompts([pair.prompt for pair in pairs])
        targets = encoder.targets([pair.target for pair in pairs])
        if split == "train":
            check_coverage(encoder.literal, config.model, (s.text for s in sources), (t.text for t in targets))
        log.info(
            f"{split}: {len(pairs):,} examples; cut {_cut(sources):,} sources (lengths.source={config.lengths.source}) "
            f"and {_cut(targets):,} targets (lengths.target={config.lengths.target})."
        )
        if empty := sum(not target.text for target in targets):
            log.warning(
                f"{split}: {empty:,} targets are empty. Remove those rows unless writing nothing is right for them."
            )
        return [
            Example(input_ids=source.ids, labels=target.ids) for source, target in zip(sources, targets, strict=True)
        ]

    def written_tokens(self, examples: Sequence[Example]) -> Iterable[int]:
        return (token for example in examples for token in example["labels"])

    def length(self, example: Example) -> int:
        return len(example["input_ids"]) + len(example["labels"])

    def weight(self, example: Example) -> int:
        return len(example["labels"])

    def loss(self, model: PreTrainedModel, examples: Sequence[Example]) -> Tensor:
        smoothing = self._config.training.label_smoothing_factor if model.training else 0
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


def _cut(texts: Sequence[Encoded]) -> int:
    return sum(text.was_cut for text in texts)
