"""The task `match`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from typing import TYPE_CHECKING

from gen.errors import GenError
from gen.io.entries import Entry, entry_text, is_row_id
from gen.io.formats import FORMATS
from gen.io.records import Format
from gen.metrics.calibration import NEEDS, auc, best_threshold, carries_tuning, platt_scaling
from gen.metrics.labels import BinaryF1
from gen.tasks.base import Split, Task, Vote
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.ditto import read_ditto
from gen.tasks.match.hints import consonants, romanised
from gen.tasks.match.rows import MatchPrediction, MatchRow, guess_pairs
from gen.types import Item, Outcome, Prompt
from gen.utils.console import log
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.objectives import PairObjective

_MOST_REPEATS = 10
_NEAR_CHANCE = 0.6  # AUC


class Match(Task[MatchRow, MatchPrediction, MatchConfig]):
    config_type, row_type, prediction_type, metric_type = MatchConfig, MatchRow, MatchPrediction, BinaryF1
    formats = FORMATS | {"ditto": Format(read_ditto, (), (".txt",), names_its_fields=True)}
    english_model = "google/flan-t5-small"
    guess = staticmethod(guess_pairs)

    def resolved(self, rows: Sequence[MatchRow]) -> MatchConfig:
        """The config with the fields' order, and the rarer label repeated by the root of its rarity."""
        counts, settings = Counter(row.label for row in rows), self.config.match
        if len(counts) < 2:
            raise GenError("data.train needs both pairs that match and pairs that do not. Check the label field.")
        repeats = {
            key: getattr(settings, key) or min(round(sqrt(max(counts.values()) / counts[label])), _MOST_REPEATS)
            for key, label in (("repeat_matches", True), ("repeat_others", False))
        }
        names = (name for row in rows for side in (row.left, row.right) if isinstance(side, dict) for name in side)
        fields = settings.fields or [name for name in dict.fromkeys(names) if not is_row_id(name)]
        return self.config.with_values("match", **repeats, fields=fields)

    def objective(self, generator: Generator) -> PairObjective:
        from gen.decoding.generator import Job
        from gen.tasks.match.scoring import PairScorer
        from gen.tasks.objectives import PairObjective

        def pairs(item: Item[MatchRow], split: Split) -> list[tuple[Prompt, str]]:
            repeats = self.config.match.repeats(item.row.label) if split == "train" else 1
            return [(scorer.prompt(item), self.config.match.word(item.row.label))] * repeats

        objective = PairObjective(generator, self.config, pairs)
        scorer = PairScorer(generator, self.config, Job(counts=objective.counts))
        return objective

    def predict(
        self, items: Sequence[Item[MatchRow]], generator: Generator, job: Job
    ) -> list[Outcome[MatchPrediction]]:
        from gen.tasks.match.scoring import PairScorer

        scorer = PairScorer(generator, self.config, job)
        inputs = generator.encode(list(map(scorer.prompt, items)), job)
        found = zip(items, inputs, scorer.log_odds([each.ids for each in inputs]), strict=True)
        return [Outcome(self.decide(item.row, log_odds), shown.text, log_odds) for item, shown, log_odds in found]

    def decide(self, row: MatchRow, evidence: float) -> MatchPrediction:
        score = self.config.match.probability(evidence)
        return MatchPrediction(match=score > self.config.match.cut_off, score=score)

    def tuned(self, rows: Sequence[MatchRow], evidence: Sequence[float]) -> MatchConfig:
        config, gold = self.config, [row.label for row in rows]
        if len(set(gold)) > 1 and (area := auc(evidence, gold)) < _NEAR_CHANCE:
            log.warning(
                f"The model is hardly better than chance: on dev, a match scores above another pair {area:.0%} "
                "of the time. For names, set match.hints=[abbreviation,sound]. Or train for longer."
            )
        if not carries_tuning(gold):
            log.warning(f"Scores are not calibrated, nor the threshold tuned: {NEEDS}, matches and others.")
            return config
        if config.match.scale is None and config.match.bias is None:
            scale, bias = platt_scaling(evidence, gold)
            config = config.with_values("match", scale=scale, bias=bias)
        if config.match.threshold is None:
            metric, scores = self.metric(), list(map(config.match.probability, evidence))
            under = [metric.statistics(row, MatchPrediction(match=False)) for row in rows]
            over = [metric.statistics(row, MatchPrediction(match=True)) for row in rows]
            config = config.with_values("match", threshold=best_threshold(metric, scores, under, over))
        return config

    def document(self, row: MatchRow) -> Document:
        first, second = map(entry_text, row.sides(self.config.match.fields))
        target = f"A: {first} B: {second} {self.config.match.word(row.label)}"
        return Document(f"{first} {second}", target, *row.scope(), label=row.gold_text())

    def baselines(self, items: Sequence[Item[MatchRow]]) -> dict[str, list[MatchPrediction]]:
        if not any(item.neighbours for item in items):
            return {}
        nearest = (bool(item.neighbours) and self.config.match.label_of(item.neighbours[0]) for item in items)
        return {"nearest_neighbour": [MatchPrediction(match=label) for label in nearest]}

    def combine(self, row: MatchRow, votes: Sequence[Vote[MatchPrediction, MatchConfig]]) -> Outcome[MatchPrediction]:
        score = sum(vote.weight * (vote.outcome.prediction.score or 0) for vote in votes)
        threshold = sum(vote.weight * vote.config.match.cut_off for vote in votes)
        return Outcome(MatchPrediction(match=score > threshold, score=score), votes[0].outcome.model_input)

    def pair(self, first: Entry, second: Entry) -> MatchRow:
        return MatchRow(left=first, right=second)

    def match_score(self, prediction: MatchPrediction) -> float | None:
        return prediction.score if prediction.match else None

    def other_spellings(self, text: str) -> list[str]:
        """A name's sound, for a model that is told of sounds. No other can judge a pair that was found that way."""
        if "sound" not in self.config.match.hints:
            return []
        roman = romanised(text, self.config.language)
        return [roman, consonants(roman)]
