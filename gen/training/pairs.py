"""The usual objective: write a target, given a prompt."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gen.config.schema import Config
from gen.console import log
from gen.decoding import Generator
from gen.encoding import Encoded
from gen.tasks.base import Item, Pair
from gen.training.coverage import check_coverage
from gen.training.objective import Split
from gen.training.targets import Example, TargetObjective


class PairObjective(TargetObjective):
    def __init__(
        self, generator: Generator, config: Config, pairs: Callable[[Item[Any], Split], Iterable[Pair]]
    ) -> None:
        super().__init__(generator, config)
        self._config, self._pairs = config, pairs

    def examples(self, items: Sequence[Item[Any]], split: Split) -> list[Example]:
        config, encoder = self._config, self._generator.encoder
        pairs = [pair for item in items for pair in self._pairs(item.nearest(config.retrieval.k), split)]
        sources = encoder.prompts([pair.prompt for pair in pairs])
        targets = encoder.targets([pair.target for pair in pairs])
        if split == "train":
            check_coverage(encoder.literal, config.model, (s.text for s in sources), (t.text for t in targets))
        log.info(
            f"{split}: {len(pairs):,} examples; cut {_cut(sources):,} sources (lengths.source={config.lengths.source}) "
            f"and {_cut(targets):,} targets (lengths.target={config.lengths.target})."
        )
        self._generator.report_cuts()
        if empty := sum(not target.text for target in targets):
            log.warning(
                f"{split}: {empty:,} targets are empty. Remove those rows unless writing nothing is right for them."
            )
        return [
            Example(input_ids=source.ids, labels=target.ids) for source, target in zip(sources, targets, strict=True)
        ]


def _cut(texts: Sequence[Encoded]) -> int:
    return sum(text.was_cut for text in texts)
