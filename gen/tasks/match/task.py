"""Defines the task `match`, which decides whether two entries are the same thing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from gen.io.entries import Entry, entry_text
from gen.io.formats import FORMATS
from gen.io.records import Format
from gen.linkage.trained import TrainedScorer
from gen.metrics.calibration import auc, best_threshold, carries_tuning, platt_scaling, tuning_needs
from gen.metrics.labels import BinaryF1
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import FLAN_BASE, FLAN_SMALL
from gen.tasks.base import Claim, Linkage, Task, Vote
from gen.tasks.guessing import Columns, Guess
from gen.tasks.match.cascade import UNTUNED_BAND, CheapStage, Decider, Judgement, choose_band
from gen.tasks.match.config import NO_ENCODER, MatchConfig
from gen.tasks.match.ditto import read_ditto
from gen.tasks.match.rows import MatchPrediction, MatchRow, guess_pairs
from gen.tasks.match.rules import RULES
from gen.types import Item, Outcome, truncation_warning
from gen.utils.console import log, share_of
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.match.objective import MatchObjective

_NEAR_CHANCE_AUC = 0.6


class Match(Task[MatchRow, MatchPrediction, MatchConfig]):
    """Decides whether two entries match. A cheap scorer settles the clear pairs, and the model judges the rest."""

    config_type = MatchConfig
    row_type = MatchRow
    prediction_type = MatchPrediction
    metric_type = BinaryF1
    fitted_type = CheapStage
    formats = FORMATS | {"ditto": Format(read_ditto, (), (".txt",), names_its_fields=True)}
    rules = RULES
    english_models = (FLAN_SMALL, FLAN_BASE._replace(least_examples=5000))
    hub_tag = "text-classification"
    measured_keys: ClassVar[dict[str, str]] = {
        name: f"match.{name}" for name in ("scale", "bias", "threshold", "band_low", "band_high")
    }
    prediction_cost = 1.1

    def guess(self, columns: Columns) -> Guess | None:
        return guess_pairs(columns)

    def fit(self, items: Sequence[Item[MatchRow]]) -> CheapStage:
        """Train the cheap scorer, if the cascade is on and there are enough pairs of both labels."""
        config = self.config
        labels = [item.row.label for item in items]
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

        scorer = PairScorer(generator, self.config, job)
        cheap = self._cheap_scores(items)
        asked = [row for row, score in enumerate(cheap) if not self._decider.settles(score)]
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
        decider = self._decider
        score = decider.score(evidence)
        return MatchPrediction(match=score > decider.threshold, score=score)

    def measure(self, rows: Sequence[MatchRow], evidence: Sequence[Judgement]) -> Measurements:
        """Calibrate the model's scores and tune the threshold. Then choose the cascade's band, unless it is set."""
        judged = [(row, odds) for row, (_, odds) in zip(rows, evidence, strict=True) if odds is not None]
        measured = self._calibrated([row for row, _ in judged], [odds for _, odds in judged])
        decider = Decider(self.config.match, measured)
        scored_by_both = [
            (cheap, decider.probability(log_odds) > decider.threshold, row.label)
            for row, (cheap, log_odds) in zip(rows, evidence, strict=True)
            if cheap is not None and log_odds is not None
        ]
        if not scored_by_both or measured.band_low is not None or measured.band_high is not None:
            return measured
        cheap, by_model, gold = zip(*scored_by_both, strict=True)
        low, high = choose_band(cheap, by_model, gold, decider.threshold) if carries_tuning(gold) else UNTUNED_BAND
        in_band = sum(low <= score <= high for score in cheap)
        log.info(f"The model judges {share_of(in_band, len(cheap), 'dev pair[|s]')}.")
        return measured.updated(band_low=low, band_high=high)

    @property
    def _decider(self) -> Decider:
        return Decider(self.config.match, self.measurements)

    def _scorer(self) -> TrainedScorer | None:
        """Return the cheap scorer, or None if the cascade is off or has none."""
        return self.fitted.scorer if self.fitted and self.config.match.cascade else None

    def _cheap_scores(self, items: Sequence[Item[MatchRow]]) -> Sequence[float | None]:
        if not (scorer := self._scorer()):
            return [None] * len(items)
        return scorer.probabilities([item.row.sides(self.config.match.fields) for item in items])

    def _calibrated(self, rows: Sequence[MatchRow], evidence: Sequence[float]) -> Measurements:
        """Return the measurements with the calibration and the threshold that the model's log-odds give."""
        measured = self.measurements
        gold = [row.label for row in rows]
        if len(set(gold)) > 1 and (area := auc(evidence, gold)) < _NEAR_CHANCE_AUC:
            log.warning(
                f"The model is hardly better than chance: on dev, a match scores above another pair {area:.0%} "
                "of the time. For names, set match.hints=[abbreviation,sound]. Or train for longer."
            )
        if not carries_tuning(gold):
            needs = tuning_needs("pairs", "matches", "non-matches")
            log.warning(f"Scores are not calibrated, and the threshold is not tuned. {needs}")
            return measured
        if not measured.is_calibrated:
            scale, bias = platt_scaling(evidence, gold)
            measured = measured.updated(scale=scale, bias=bias)
        if measured.threshold is None:
            metric = self.metric()
            scores = list(map(Decider(self.config.match, measured).probability, evidence))
            if_rejected = [metric.statistics(row, MatchPrediction(match=False)) for row in rows]
            if_accepted = [metric.statistics(row, MatchPrediction(match=True)) for row in rows]
            measured = measured.updated(threshold=best_threshold(metric, scores, if_rejected, if_accepted))
        return measured

    def document(self, row: MatchRow) -> Document:
        first, second = map(entry_text, row.sides(self.config.match.fields))
        target = f"A: {first} B: {second} {self.config.match.word(row.label)}"
        return Document(f"{first} {second}", target, *row.scope(), label=row.gold_text())

    def baselines(self, items: Sequence[Item[MatchRow]]) -> dict[str, list[MatchPrediction]]:
        if not any(item.neighbours for item in items):
            return {}
        nearest = (bool(item.neighbours) and self.config.match.label_of(item.neighbours[0]) for item in items)
        return {"nearest_neighbour": [MatchPrediction(match=label) for label in nearest]}

    def combine(self, row: MatchRow, votes: Sequence[Vote[MatchPrediction, Self]]) -> Outcome[MatchPrediction]:
        score = sum(vote.weight * (vote.outcome.prediction.score or 0) for vote in votes)
        threshold = sum(vote.weight * vote.task._decider.threshold for vote in votes)
        return Outcome(MatchPrediction(match=score > threshold, score=score), votes[0].outcome.model_input)

    def claims(self, row: MatchRow, prediction: MatchPrediction) -> list[Claim]:
        score = prediction.score or 0
        return [Claim(score if prediction.match else 1 - score, is_denied=prediction.match != row.label)]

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
