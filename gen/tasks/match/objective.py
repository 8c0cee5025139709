"""Turns pairs into training examples.

A short training is spent on the kind of pairs that the cascade will send to the model.
"""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from gen.decoding.generator import Generator, Job
from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.rows import MatchRow
from gen.tasks.match.scoring import HeadPairScorer, QuestionPairScorer
from gen.tasks.objectives import HeadObjective, PairObjective
from gen.types import Item, Prompt, TargetExample
from gen.utils.console import Counts, counted, log
from gen.utils.sequences import LazySequence, in_chunks

Pairs = Sequence[Item[MatchRow]]
CheapScores = Callable[[Pairs], Sequence[float | None]]

_PAIRS_AT_ONCE = 10_000


class YesNoObjective(PairObjective):
    """Teaches a model with a decoder to write the yes or no word for a pair."""

    _config: MatchConfig

    def __init__(self, generator: Generator, config: MatchConfig, cheap_scores: CheapScores) -> None:
        super().__init__(generator, config, self._repeated)
        self._scorer = QuestionPairScorer(generator, config, Job(counts=self.counts))
        self._cheap_scores = cheap_scores

    def examples(self, items: Pairs, split: Split) -> Iterator[TargetExample]:
        if split == "train":
            items = _worth_learning(items, self._config, self._cheap_scores, self.counts)
        return super().examples(items, split)

    def _repeated(self, item: Item[MatchRow], split: Split) -> list[tuple[Prompt, str]]:
        """Return a pair's prompt and target. In training, they are repeated as the settings say for its label."""
        settings = self._config.match
        label = item.row.label
        prompt, _ = self._scorer.prompt(item)
        return [(prompt, settings.word(label))] * (settings.repeats(label) if split == "train" else 1)


class PairHeadObjective(HeadObjective):
    """Teaches an encoder's head whether a pair matches."""

    _config: MatchConfig

    def __init__(self, generator: Generator, config: MatchConfig, cheap_scores: CheapScores) -> None:
        super().__init__(generator, config)
        self._scorer = HeadPairScorer(generator, config, Job(counts=self.counts))
        self._cheap_scores = cheap_scores

    def examples(self, items: Pairs, split: Split) -> Iterator[TargetExample]:
        if split == "train":
            items = _worth_learning(items, self._config, self._cheap_scores, self.counts)
        coverage = Coverage()
        count = 0
        for item in items:
            (given,) = self._scorer.inputs([item])
            coverage.add(item.row.input_texts().values())
            repeats = self._config.match.repeats(item.row.label) if split == "train" else 1
            count += repeats
            yield from [TargetExample(given.ids, [int(item.row.label)], second=given.second)] * repeats
        if split == "train":
            coverage.check(self._generator.encoder.literal, self._config.model)
        log.info(f"{split}: {counted(count, 'example[|s]')}.")
        self.counts.report()


def _worth_learning(items: Pairs, config: MatchConfig, cheap_scores: CheapScores, counts: Counts) -> Pairs:
    """Return the pairs without the easy non-matches that `match.easy_share` leaves out.

    The cheap scorer's trees were fitted to these same pairs, so its ranking is used and not its probabilities.
    """
    settings = config.match
    if settings.easy_share == 1:
        return items
    labels = [item.row.label for item in items]
    scores = [score for chunk in in_chunks(items, _PAIRS_AT_ONCE) for score in cheap_scores(chunk)]
    non_matches = [(score, row) for row, score in enumerate(scores) if score is not None and not labels[row]]
    hard_count = sum(labels) * settings.repeats(True)
    easy = [row for _, row in sorted(non_matches, reverse=True)[hard_count:]]
    left_out = set(Random(config.seed).sample(easy, round(len(easy) * (1 - settings.easy_share))))
    message = "[is|are] left out of the model's training (match.easy_share)."
    counts.inform(len(left_out), "easy non-match[|es]", message)
    return LazySequence([row for row in range(len(items)) if row not in left_out], items.__getitem__)
