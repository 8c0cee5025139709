"""Turns pairs into training examples whose target is the word for their label.

A short training is spent on the kind of pairs that the cascade will send to the model.
"""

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
    """Teaches the model to write the yes or no word for a pair."""

    _config: MatchConfig

    def __init__(self, generator: Generator, config: MatchConfig, cheap_scores: CheapScores) -> None:
        super().__init__(generator, config, self._repeated)
        self._scorer = PairScorer(generator, config, Job(counts=self.counts))
        self._cheap_scores = cheap_scores

    def examples(self, items: Sequence[Item[MatchRow]], split: Split) -> Iterator[TargetExample]:
        if split == "train" and self._config.match.easy_share < 1:
            left_out = self._left_out(items)
            message = "[is|are] left out of the model's training (match.easy_share)."
            self.counts.inform(len(left_out), "easy non-match[|es]", message)
            items = LazySequence([row for row in range(len(items)) if row not in left_out], items.__getitem__)
        return super().examples(items, split)

    def _repeated(self, item: Item[MatchRow], split: Split) -> list[tuple[Prompt, str]]:
        """Return a pair's prompt and target. In training, they are repeated as the settings say for its label."""
        settings = self._config.match
        label = item.row.label
        prompt, _ = self._scorer.prompt(item)
        return [(prompt, settings.word(label))] * (settings.repeats(label) if split == "train" else 1)

    def _left_out(self, items: Sequence[Item[MatchRow]]) -> set[int]:
        """Return the positions of the easy non-matches that are left out of training.

        The cheap scorer's trees were fitted to these same pairs, so its ranking is used and not its probabilities.
        """
        settings = self._config.match
        labels = [item.row.label for item in items]
        scores = [score for chunk in in_chunks(items, _PAIRS_AT_ONCE) for score in self._cheap_scores(chunk)]
        non_matches = [(score, row) for row, score in enumerate(scores) if score is not None and not labels[row]]
        hard_count = sum(labels) * settings.repeats(True)
        easy = [row for _, row in sorted(non_matches, reverse=True)[hard_count:]]
        return set(Random(self._config.seed).sample(easy, round(len(easy) * (1 - settings.easy_share))))
