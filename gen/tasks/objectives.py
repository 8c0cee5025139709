"""Defines the objectives that tasks share: writing a target token by token, and the loss of a head."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gen.config.schema import Config
from gen.models.coverage import Coverage
from gen.models.tokenization import EXAMPLES_TRUNCATED
from gen.tasks.base import Split
from gen.types import HeadExample, HeadInput, Item, Loss, Prompt, TargetExample
from gen.utils.console import Counts, counted, log
from gen.utils.sequences import in_chunks

if TYPE_CHECKING:
    from gen.decoding.generator import Generator

_ITEMS_AT_ONCE = 1024


class _BaseObjective:
    """Holds what all shared objectives need. An example is a `TargetExample`, unless a subclass says otherwise.

    The protocol `gen.tasks.base.Objective` describes the methods.
    """

    example_type: Any = TargetExample

    def __init__(self, generator: Generator, config: Config) -> None:
        self._generator = generator
        self._config = config
        self.counts = Counts()

    def source_ids(self, example: Any) -> list[int]:
        return list(example.source)


class TargetObjective(_BaseObjective):
    """Computes the length, weight and loss of examples that have a target. A subclass adds `examples`."""

    def written_tokens(self, examples: Sequence[TargetExample]) -> Iterable[int]:
        return (token for example in examples for token in example.target)

    def length(self, example: TargetExample) -> int:
        return len(example.source) + len(example.target)

    def weight(self, example: TargetExample) -> int:
        return len(example.target)

    def loss(self, examples: Sequence[TargetExample]) -> Loss:
        return self._generator.target_loss(examples)


class HeadObjective(_BaseObjective):
    """Computes the loss of an encoder's head. A subclass adds `examples`.

    Attributes:
        noise: the assumed fraction of wrong targets.
    """

    def __init__(self, generator: Generator, config: Config) -> None:
        super().__init__(generator, config)
        self.noise = config.training.label_smoothing_factor

    def head_example(self, example: Any) -> HeadExample:
        """Return a stored example as the head's input and targets."""
        return HeadExample(HeadInput(example.source, example.second), example.target)

    def written_tokens(self, examples: Sequence[Any]) -> Iterable[int]:
        return ()

    def length(self, example: Any) -> int:
        return len(self.source_ids(example))

    def weight(self, example: Any) -> int:
        return 1

    def loss(self, examples: Sequence[Any]) -> Loss:
        return self._generator.head_loss(list(map(self.head_example, examples)), self.noise)


class PairObjective(TargetObjective):
    """Teaches the model to write a target for a prompt.

    Args:
        generator: the model, as the task's `objective` method is given it.
        config: the task's config.
        pairs: a function that gives any number of prompts with their targets, for an item and its split.

    Example:
        `PairObjective(generator, config, lambda item, split: [(Prompt(item.row.name), item.row.reading)])`
    """

    def __init__(
        self, generator: Generator, config: Config, pairs: Callable[[Item[Any], Split], Iterable[tuple[Prompt, str]]]
    ) -> None:
        super().__init__(generator, config)
        self._pairs = pairs

    def examples(self, items: Sequence[Item[Any]], split: Split) -> Iterator[TargetExample]:
        """Yield the tokenised examples of a split, and log how many were truncated."""
        config = self._config
        encoder = self._generator.encoder
        coverage = Coverage()
        seen = Counter[str]()
        for chunk in in_chunks(items, _ITEMS_AT_ONCE):
            pairs = [pair for item in chunk for pair in self._pairs(item.nearest(config.retrieval.k), split)]
            sources = encoder.prompts([prompt for prompt, _ in pairs])
            targets = encoder.targets([text for _, text in pairs])
            coverage.add((source.text for source in sources), (target.text for target in targets))
            self.counts.add(sum(source.examples_truncated for source in sources), *EXAMPLES_TRUNCATED)
            for source, target in zip(sources, targets, strict=True):
                seen.update(all=1, sources=source.was_truncated, targets=target.was_truncated)
                yield TargetExample(source.ids, target.ids)
        if split == "train":
            coverage.check(encoder.literal, config.model)
        log.info(
            f"{split}: {counted(seen['all'], 'example[|s]')}; truncated {counted(seen['sources'], 'source[|s]')} "
            f"(lengths.source={config.lengths.source}) and {counted(seen['targets'], 'target[|s]')} "
            f"(lengths.target={config.lengths.target})."
        )
        self.counts.report()
