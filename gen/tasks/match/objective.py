"""Pairs to the word that is written for each. A short training is spent on the pairs that the cascade will send."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from gen.decoding.generator import Generator, Job
from gen.tasks.base import Split
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.rows import MatchRow
from gen.tasks.match.scoring import PairScorer
from gen.tasks.objectives import PairObjective
from gen.types import Item, Prompt, TargetExample
from gen.utils.sequences import LazySequence, in_chunks

CheapScores = Callable[[Sequence[Item[MatchRow]]], Sequence[float | None]]

_PAIRS_AT_ONCE = 10_000


class MatchObjective(PairObjective):
    _config: MatchConfig

    def __init__(self, generator: Generator, config: MatchConfig, cheap_scores: CheapScores) -> None:
        super().__init__(generator, config, self._repeated)
        self._scorer, self._cheap_scores = PairScorer(generator, config, Job(counts=self.counts)), cheap_scores

    def examples(self, items: Sequence[Item[MatchRow]], split: Split) -> Iterator[TargetExample]:
        if split == "train" and self._config.match.easy_share < 1:
            left_out = self._left_out(items)
            words = "[is|are] left out of the model's training (match.easy_share)."
            self.counts.inform(len(left_out), "easy non-match[|es]", words)
            items = LazySequence([row for row in range(len(items)) if row not in left_out], items.__getitem__)
        return super().examples(items, split)

    def _repeated(self, item: Item[MatchRow], split: Split) -> list[tuple[Prompt, str]]:
        settings, label = self._config.match, item.row.label
        prompt, _ = self._scorer.prompt(item)
        return [(prompt, settings.word(label))] * (settings.repeats(label) if split == "train" else 1)

    def _left_out(self, items: Sequence[Item[MatchRow]]) -> set[int]:
        """The trees were fitted to these pairs, so their order is used, and not their probabilities."""
        settings, labels = self._config.match, [item.row.label for item in items]
        scores = [score for chunk in in_chunks(items, _PAIRS_AT_ONCE) for score in self._cheap_scores(chunk)]
        others = [(score, row) for row, score in enumerate(scores) if score is not None and not labels[row]]
        easy = [row for _, row in sorted(others, reverse=True)[sum(labels) * settings.repeats(True) :]]
        return set(Random(self._config.seed).sample(easy, round(len(easy) * (1 - settings.easy_share))))
