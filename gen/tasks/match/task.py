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
from gen.linkage.trained import TrainedScorer
from gen.metrics.calibration import NEEDS, auc, best_threshold, carries_tuning, platt_scaling
from gen.metrics.labels import BinaryF1
from gen.tasks.base import Linkage, Task, Vote
from gen.tasks.match.cascade import CheapStage, Judgement, choose_band
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.ditto import read_ditto
from gen.tasks.match.rows import MatchPrediction, MatchRow, guess_pairs
from gen.types import Item, Outcome, truncation_warning
from gen.utils.console import log, share_of
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.match.objective import MatchObjective

_MOST_REPEATS = 10
_NEAR_CHANCE = 0.6  # AUC
SENTENCE_ENCODER, NO_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "none"
_OFTEN = 0.1  # of the matches


class Match(Task[MatchRow, MatchPrediction, MatchConfig]):
    config_type, row_type, prediction_type, metric_type = MatchConfig, MatchRow, MatchPrediction, BinaryF1
    formats = FORMATS | {"ditto": Format(read_ditto, (), (".txt",), names_its_fields=True)}
    prediction_cost = 1.1
    guess = staticmethod(guess_pairs)
    fitted_type = CheapStage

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
        matches = [row.input_texts().values() for row in rows if row.label]
        unlike = sum(set(left.casefold()).isdisjoint(right.casefold()) for left, right in matches)
        found = {"cascade": True, "encoder": SENTENCE_ENCODER if unlike > _OFTEN * len(matches) else NO_ENCODER}
        unset = {key: value for key, value in found.items() if getattr(settings, key) is None}
        return self.config.with_values("match", **repeats, **unset, fields=fields)

    def fit(self, items: Sequence[Item[MatchRow]]) -> CheapStage:
        config, labels = self.config, [item.row.label for item in items]
        if not (config.match.cascade and carries_tuning(labels)):
            return CheapStage()
        pairs = [item.row.sides(config.match.fields) for item in items]
        return CheapStage(scorer=TrainedScorer.fit(pairs, labels, config.match.fields, config.language, config.seed))

    def objective(self, generator: Generator) -> MatchObjective:
        from gen.tasks.match.objective import MatchObjective

        return MatchObjective(generator, self.config, self._cheap_scores)

    def predict(
        self, items: Sequence[Item[MatchRow]], generator: Generator, job: Job
    ) -> list[Outcome[MatchPrediction]]:
        from gen.tasks.match.scoring import PairScorer

        scorer, cheap = PairScorer(generator, self.config, job), self._cheap_scores(items)
        asked = [row for row, each in enumerate(cheap) if not self.config.match.settles(each)]
        settled = "[was|were] settled without the model (match.cascade)."
        job.counts.add(len(items) - len(asked), "pair[|s]", settled, of=len(items), warns=False)
        job.advance(len(items) - len(asked))
        prompts = [scorer.prompt(items[row]) for row in asked]
        inputs = generator.encode([prompt for prompt, _ in prompts], job)
        log_odds = scorer.log_odds([encoded.ids for encoded in inputs])
        outcomes = [self._outcome(item.row, Judgement(score, None)) for item, score in zip(items, cheap, strict=True)]
        for row, (_, was_truncated), encoded, odds in zip(asked, prompts, inputs, log_odds, strict=True):
            outcome = self._outcome(items[row].row, Judgement(cheap[row], odds), encoded.text)
            outcomes[row] = outcome.with_warnings(truncation_warning(was_truncated or encoded.was_truncated))
        return outcomes

    def _outcome(self, row: MatchRow, evidence: Judgement, model_input: str = "") -> Outcome[MatchPrediction]:
        return Outcome(self.decide(row, evidence), model_input, evidence)

    def decide(self, row: MatchRow, evidence: Judgement) -> MatchPrediction:
        settings, (cheap, log_odds) = self.config.match, evidence
        score = cheap or 0 if log_odds is None or settings.settles(cheap) else settings.probability(log_odds)
        return MatchPrediction(match=score > settings.cut_off, score=score)

    def tuned(self, rows: Sequence[MatchRow], evidence: Sequence[Judgement]) -> MatchConfig:
        judged = [(row, each.log_odds) for row, each in zip(rows, evidence, strict=True) if each.log_odds is not None]
        config = self._calibrated([row for row, _ in judged], [log_odds for _, log_odds in judged])
        settings = config.match
        both = [
            (cheap, settings.probability(log_odds) > settings.cut_off, row.label)
            for row, (cheap, log_odds) in zip(rows, evidence, strict=True)
            if cheap is not None and log_odds is not None
        ]
        if not both or settings.band_low is not None or settings.band_high is not None:
            return config
        cheap, by_model, gold = zip(*both, strict=True)
        low, high = (
            choose_band(cheap, by_model, gold, settings.cut_off) if carries_tuning(gold) else settings.untuned_band
        )
        log.info(
            f"The model judges {share_of(sum(low <= each <= high for each in cheap), len(cheap), 'dev pair[|s]')}."
        )
        return config.with_values("match", band_low=low, band_high=high)

    def _scorer(self) -> TrainedScorer | None:
        return self.fitted.scorer if self.fitted and self.config.match.cascade else None

    def _cheap_scores(self, items: Sequence[Item[MatchRow]]) -> Sequence[float | None]:
        if not (scorer := self._scorer()):
            return [None] * len(items)
        return scorer.probabilities([item.row.sides(self.config.match.fields) for item in items])

    def _calibrated(self, rows: Sequence[MatchRow], evidence: Sequence[float]) -> MatchConfig:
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

    def contradiction(self, row: MatchRow, prediction: MatchPrediction) -> float:
        return abs((prediction.score or 0) - row.label) * (prediction.match != row.label)

    def pair(self, first: Entry, second: Entry) -> MatchRow:
        return MatchRow(left=first, right=second)

    def labelled(self, row: MatchRow) -> tuple[Entry, Entry, bool]:
        return row.left, row.right, row.label

    def match_score(self, prediction: MatchPrediction | None) -> float:
        return (prediction and prediction.score) or 0

    def linkage(self) -> Linkage:
        """Candidates are found by sound only for a judge that knows of sounds."""
        settings, scorer = self.config.match, self._scorer()
        by_sound = "sound" in settings.hints or bool(scorer and scorer.hears_sounds)
        encoder = None if settings.encoder == NO_ENCODER else settings.encoder
        return Linkage(settings.cut_off, settings.fields, by_sound, encoder, scorer)
