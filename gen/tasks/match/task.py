"""Defines the task `match`, which decides whether two entries are the same thing."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gen.io.annotations.classes import class_label_layout
from gen.io.entries import Entry, entry_text
from gen.io.formats import FORMATS
from gen.io.records import Format
from gen.linkage.trained import TrainedScorer
from gen.metrics.calibration import auc, best_threshold, carries_tuning, platt_scaling, tuning_needs
from gen.metrics.labels import BinaryF1
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import ROBERTA, DefaultModel
from gen.tasks.base import Claim, Linkage, Objective, Task, Vote
from gen.tasks.guessing import Columns, Guess
from gen.tasks.label_report import LabelCase, label_report
from gen.tasks.match.cascade import (
    UNTUNED_BAND,
    UNTUNED_BLEND,
    CheapStage,
    Decider,
    Judgement,
    choose_band,
    fit_pair_blend,
)
from gen.tasks.match.config import NO_ENCODER, MatchConfig
from gen.tasks.match.ditto import read_ditto
from gen.tasks.match.rows import MatchPrediction, MatchRow, guess_pairs
from gen.tasks.match.rules import RULES
from gen.types import Decision, Item, Metrics, Outcome, Retrieved, Stage, truncation_warning
from gen.utils.console import log, share_of
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job

_NEAR_CHANCE_AUC = 0.6
_CROSS_ENCODER = DefaultModel("cross-encoder/ms-marco-MiniLM-L6-v2", 11e6, why="it has learned to compare two texts")


class Match(Task[MatchRow, MatchPrediction, MatchConfig]):
    """Decides whether two entries match. A cheap scorer settles the clear pairs, and the model judges the rest."""

    config_type = MatchConfig
    row_type = MatchRow
    prediction_type = MatchPrediction
    metric_type = BinaryF1
    fitted_type = CheapStage
    layouts = (class_label_layout(keeps_numbers=lambda *_: True),)
    formats = FORMATS | {"ditto": Format(read_ditto, (), (".txt",), names_its_fields=True)}
    rules = RULES
    english_models = (_CROSS_ENCODER, ROBERTA._replace(least_examples=50_000))
    hub_tag = "text-classification"
    measured_keys: ClassVar[dict[str, str]] = {
        name: f"match.{name}" for name in ("blend", "scale", "bias", "threshold", "band_low", "band_high")
    }
    prediction_cost = 1.1

    def guess(self, columns: Columns) -> Guess | None:
        return None if columns.choices() and not columns.is_task_given else guess_pairs(columns)

    def fit(self, items: Sequence[Item[MatchRow]]) -> CheapStage:
        """Train the cheap scorer, if the cascade is on and there are enough pairs of both labels."""
        config = self.config
        labels = [item.row.label for item in items]
        if not (config.match.cascade and carries_tuning(labels)):
            return CheapStage()
        pairs = [item.row.sides(config.match.fields) for item in items]
        return CheapStage(scorer=TrainedScorer.fit(pairs, labels, config.match.fields, config.language, config.seed))

    def objective(self, generator: Generator) -> Objective[Any]:
        from gen.tasks.match.objective import PairHeadObjective, YesNoObjective

        kind = PairHeadObjective if generator.traits.head else YesNoObjective
        return kind(generator, self.config, self._cheap_scores)

    def predict(
        self, items: Sequence[Item[MatchRow]], generator: Generator, job: Job
    ) -> list[Outcome[MatchPrediction]]:
        from gen.tasks.match.scoring import HeadPairScorer, QuestionPairScorer

        kind = HeadPairScorer if generator.traits.head else QuestionPairScorer
        scorer = kind(generator, self.config, job)
        cheap = self._cheap_scores(items)
        asked = [row for row, score in enumerate(cheap) if not self._decider.settles(score)]
        settled = "[was|were] settled without the model (match.cascade)."
        job.counts.add(len(items) - len(asked), "pair[|s]", settled, of=len(items), warns=False)
        job.advance(len(items) - len(asked))
        inputs = scorer.inputs([items[row] for row in asked])
        outcomes = [self._outcome(item.row, Judgement(score, None)) for item, score in zip(items, cheap, strict=True)]
        for row, given, log_odds in zip(asked, inputs, scorer.log_odds(inputs), strict=True):
            judgement = Judgement(cheap[row], log_odds, self._votes(items[row]))
            outcome = self._outcome(items[row].row, judgement, given.text)
            outcomes[row] = outcome.with_warnings(truncation_warning(given.was_truncated))
        return outcomes

    def _votes(self, item: Item[MatchRow]) -> float:
        """Return the fraction of matches among a pair's neighbours or its own examples, minus 0.5."""
        own = [Retrieved(0, example, 0) for example in item.row.examples or ()]
        labels = list(map(self.config.match.label_of, item.neighbours if item.row.examples is None else own))
        return fmean(labels) - 0.5 if labels else 0

    def _outcome(self, row: MatchRow, evidence: Judgement, model_input: str = "") -> Outcome[MatchPrediction]:
        prediction = self.decide(row, evidence)
        stage: Stage = "cheap_scorer" if evidence.log_odds is None else "model"
        decision = Decision(prediction.score or 0, self._decider.threshold, stage)
        return Outcome(prediction, model_input, evidence, decision=decision)

    def decide(self, row: MatchRow, evidence: Judgement) -> MatchPrediction:
        decider = self._decider
        score = decider.score(evidence)
        return MatchPrediction(match=score > decider.threshold, score=score)

    def measure(self, rows: Sequence[MatchRow], evidence: Sequence[Judgement]) -> Measurements:
        """Fit the blend, the calibration, the threshold and the cascade's band, unless they are set."""
        measured = self._calibrated(rows, evidence)
        judged = [judgement for judgement in evidence if None not in (judgement.cheap, judgement.log_odds)]
        if not judged or measured.band_low is not None or measured.band_high is not None:
            return measured
        decider = Decider(self.config.match, measured)
        low, high = UNTUNED_BAND
        if carries_tuning([row.label for row in rows]):
            decisions = [decider.probability(judgement) > decider.threshold for judgement in judged]
            low, high = choose_band([judgement.cheap or 0 for judgement in judged], decisions, decider.threshold)
        in_band = sum(low <= (judgement.cheap or 0) <= high for judgement in judged)
        log.info(f"The model judges {share_of(in_band, len(evidence), 'dev pair[|s]')}.")
        return measured.updated(band_low=low, band_high=high)

    @property
    def _decider(self) -> Decider:
        return Decider(self.config.match, self.measurements)

    def _scorer(self) -> TrainedScorer | None:
        """Return the cheap scorer, or None if there is none or nothing uses it."""
        is_used = self.config.match.cascade or self.measurements.blend
        return self.fitted.scorer if self.fitted and is_used else None

    def _cheap_scores(self, items: Sequence[Item[MatchRow]]) -> Sequence[float | None]:
        if not (scorer := self._scorer()):
            return [None] * len(items)
        return scorer.probabilities([item.row.sides(self.config.match.fields) for item in items])

    def _calibrated(self, rows: Sequence[MatchRow], evidence: Sequence[Judgement]) -> Measurements:
        """Return the measurements with the blend, the calibration and the threshold."""
        settings = self.config.match
        measured = self.measurements
        judged = [judgement for judgement in evidence if judgement.log_odds is not None]
        gold = [row.label for row, judgement in zip(rows, evidence, strict=True) if judgement.log_odds is not None]
        if not measured.blend:
            by_scorer = np.array(list(map(Decider(settings, measured).by_scorer, judged)))
            measured = measured.updated(
                blend=fit_pair_blend(by_scorer, gold) if carries_tuning(gold) else UNTUNED_BLEND
            )
        _warn_if_near_chance([judgement.log_odds or 0 for judgement in judged], gold)
        if carries_tuning(gold) and not measured.is_calibrated:
            scale, bias = platt_scaling(list(map(Decider(settings, measured).log_odds, judged)), gold)
            measured = measured.updated(scale=scale, bias=bias)
        if not carries_tuning([row.label for row in rows]):
            needs = tuning_needs("pairs", "matches", "non-matches")
            log.warning(f"Scores are not calibrated, and the threshold is not tuned. {needs}")
        elif measured.threshold is None:
            metric = self.metric()
            scores = list(map(Decider(settings, measured).score, evidence))
            if_rejected = [metric.statistics(row, MatchPrediction(match=False)) for row in rows]
            if_accepted = [metric.statistics(row, MatchPrediction(match=True)) for row in rows]
            measured = measured.updated(threshold=best_threshold(metric, scores, if_rejected, if_accepted))
        return measured

    def document(self, row: MatchRow) -> Document:
        first, second = map(entry_text, row.sides(self.config.match.fields))
        target = f"A: {first} B: {second} {self.config.match.word(row.label)}"
        return Document(f"{first} {second}", target, *row.scope(), label=row.gold_text())

    def baselines(self, items: Sequence[Item[MatchRow]]) -> dict[str, list[MatchPrediction]]:
        baselines = {}
        if any(item.neighbours for item in items):
            label_of = self.config.match.label_of
            baselines["nearest_neighbour"] = [bool(item.neighbours) and label_of(item.neighbours[0]) for item in items]
        if self._scorer() and not all(item.row.is_blank() for item in items):
            threshold = self._decider.threshold
            baselines["boosted_trees"] = [(score or 0) > threshold for score in self._cheap_scores(items)]
        return {name: [MatchPrediction(match=label) for label in labels] for name, labels in baselines.items()}

    def combine(self, row: MatchRow, votes: Sequence[Vote[MatchPrediction, Self]]) -> Outcome[MatchPrediction]:
        score = sum(vote.weight * (vote.outcome.prediction.score or 0) for vote in votes)
        threshold = sum(vote.weight * vote.task._decider.threshold for vote in votes)
        stages = {vote.outcome.decision.decided_by for vote in votes if vote.outcome.decision}
        decision = Decision(score, threshold, "model" if "model" in stages else "cheap_scorer")
        prediction = MatchPrediction(match=score > threshold, score=score)
        return Outcome(prediction, votes[0].outcome.model_input, decision=decision)

    def claims(self, row: MatchRow, prediction: MatchPrediction) -> list[Claim]:
        return [Claim(self.review_score(row, None, prediction), is_denied=prediction.match != row.label)]

    def report(self, rows: Sequence[MatchRow], predictions: Sequence[MatchPrediction | None], metrics: Metrics) -> str:
        cases = []
        for row, prediction in zip(rows, predictions, strict=True):
            predicted: list[tuple[str, float | None]] = []
            if prediction:
                score = None if prediction.score is None else self.review_score(row, None, prediction)
                predicted = [(str(prediction), score)]
            cases.append(LabelCase(row.input_texts(), row.gold_labels(), predicted))
        return label_report(cases, metrics, self.metric(), self.config.language)

    def review_score(self, row: MatchRow, evidence: Any, prediction: MatchPrediction) -> float:
        score = prediction.score or 0
        return score if prediction.match else 1 - score

    def pair(self, first: Entry, second: Entry) -> MatchRow:
        return MatchRow(left=first, right=second)

    def labelled(self, row: MatchRow) -> tuple[Entry, Entry, bool]:
        return row.left, row.right, row.label

    def match_score(self, prediction: MatchPrediction | None) -> float:
        return (prediction and prediction.score) or 0

    def linkage(self) -> Linkage:
        """Return the settings for `gen dedupe`. Candidates are found by sound only if the judge uses sounds too."""
        settings = self.config.match
        scorer = self._scorer()
        by_sound = "sound" in settings.hints or bool(scorer and scorer.hears_sounds)
        encoder = None if settings.encoder == NO_ENCODER else settings.encoder
        return Linkage(self._decider.threshold, settings.fields, by_sound, encoder, scorer, "match.encoder")


def _warn_if_near_chance(log_odds: Sequence[float], gold: Sequence[bool]) -> None:
    if len(set(gold)) > 1 and (area := auc(log_odds, gold)) < _NEAR_CHANCE_AUC:
        log.warning(
            f"The model is hardly better than chance: on dev, a match scores above another pair {area:.0%} "
            "of the time. For names, set match.hints=[abbreviation,sound]. Or train for longer."
        )
