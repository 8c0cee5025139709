"""The usual objective: write a target, given a prompt."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gen.config.schema import Config
from gen.console import counted, log
from gen.coverage import Coverage
from gen.decoding import Generator
from gen.encoding import SHOWN_TARGETS_CUT
from gen.tasks.base import Item, Pair
from gen.training.objective import Split
from gen.training.targets import Example, TargetObjective
from gen.views import in_chunks

_ITEMS_AT_ONCE = 1024


class PairObjective(TargetObjective):
    def __init__(
        self, generator: Generator, config: Config, pairs: Callable[[Item[Any], Split], Iterable[Pair]]
    ) -> None:
        super().__init__(generator, config)
        self._config, self._pairs = config, pairs

    def examples(self, items: Sequence[Item[Any]], split: Split) -> Iterator[Example]:
        config, encoder, coverage, counts = self._config, self._generator.encoder, Coverage(), Counter[str]()
        for chunk in in_chunks(items, _ITEMS_AT_ONCE):
            pairs = [pair for item in chunk for pair in self._pairs(item.nearest(config.retrieval.k), split)]
            sources = encoder.prompts([pair.prompt for pair in pairs])
            targets = encoder.targets([pair.target for pair in pairs])
            coverage.add((source.text for source in sources), (target.text for target in targets))
            self._generator.cuts[SHOWN_TARGETS_CUT] += sum(source.examples_cut for source in sources)
            for source, target in zip(sources, targets, strict=True):
                counts.update(all=1, sources=source.was_cut, targets=target.was_cut, empty=not target.text)
                yield Example(source.ids, target.ids)
        if split == "train":
            coverage.check(encoder.literal, config.model)
        log.info(
            f"{split}: {counted(counts['all'], 'example[|s]')}; cut {counted(counts['sources'], 'source[|s]')} "
            f"(lengths.source={config.lengths.source}) and {counted(counts['targets'], 'target[|s]')} "
            f"(lengths.target={config.lengths.target})."
        )
        self._generator.report_cuts()
        if empty := counts["empty"]:
            log.warning(
                f"{split}: {counted(empty, 'target[ is|s are] empty')}. Remove such rows unless writing nothing is "
                "right for them."
            )
