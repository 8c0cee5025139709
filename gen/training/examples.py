"""Items to the token ids that the Trainer reads."""

from collections.abc import Sequence
from typing import Any, TypedDict

from gen.console import log
from gen.encoding import Encoded, Encoder
from gen.tasks import AnyTask
from gen.tasks.base import Item
from gen.training.coverage import check_coverage


class Example(TypedDict):
    input_ids: list[int]
    labels: list[int]


def encode_examples(task: AnyTask, items: Sequence[Item[Any]], encoder: Encoder, split: str) -> list[Example]:
    """Also says what did not fit, and for the training split what the tokenizer does not know."""
    config = task.config
    pairs = [pair for item in items for pair in task.pairs(item.nearest(config.retrieval.k))]
    if not pairs:
        return []
    sources, targets = (
        encoder.prompts([pair.prompt for pair in pairs]),
        encoder.targets([pair.target for pair in pairs]),
    )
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
    return [Example(input_ids=source.ids, labels=target.ids) for source, target in zip(sources, targets, strict=True)]


def _cut(texts: Sequence[Encoded]) -> int:
    return sum(text.was_cut for text in texts)
