"""Chooses a row's prediction among its beams and neighbours, and decides on dev whether that beats the best beam."""

from collections.abc import Mapping, Sequence, Set
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from gen.metrics.measurements import Measurements
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.features import Evidence, Word, WordFeatures, WordTable, numbered_words
from gen.tasks.seq2seq.prompts import Fitted
from gen.tasks.seq2seq.quality import QualityModel, TargetEstimate
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.types import Hypothesis, RowWarning
from gen.utils.console import log
from retrieval.words import overlap_f1, split_words

CONFIDENCE_DIGITS = 2  # more would only show the noise of the arithmetic
_MIN_ROWS_TO_RERANK = 20
_FOLDS = 5
# A neighbour's target that lost words to grounding may not be a sentence, which ROUGE-1 does not see.
_GAP_PENALTY = 0.05
# Stored beside the weights. A user who sets another penalty wants texts of another length than the reranker's.
_LENGTH_PENALTY = "length_penalty"


class CandidateText(NamedTuple):
    """A text that may be a row's prediction, with the warnings that the row then gets."""

    hypothesis: Hypothesis
    warnings: Set[RowWarning]
    is_neighbour: bool = False
    has_gaps: bool = False


class Searched(NamedTuple):
    """The result of one row's search, from which its prediction can be chosen again without the model.

    Attributes:
        evidence: The input of the quality model.
        default: The prediction without reranking. It fits the row's limit of characters.
        candidates: What the reranker chooses from.
    """

    evidence: Evidence
    default: str
    candidates: Sequence[CandidateText] = ()


class _DevRow(NamedTuple):
    row: Seq2SeqRow
    searched: Searched
    target: str
    target_words: list[Word]
    tables: list[WordTable]  # for all beams, and then for the first alone


class Selector:
    """Reranks candidates and gives confidences, with the quality model that was fitted on dev.

    The model also learns how long the targets are, so a run that reranks needs no tuned `decoding.length_penalty`.
    Nothing is reranked with sampling, or with another length penalty than in training.
    """

    def __init__(self, config: Seq2SeqConfig, fitted: Fitted, measurements: Measurements) -> None:
        self._config = config
        self._measurements = measurements
        self._language = config.written_language
        self._features = WordFeatures(self._language, config.language, fitted.word_counts)
        self._short_source = fitted.short_source
        self._model = QualityModel(measurements.quality_weights or {})
        self._penalty = 1.0 if config.decoding.length_penalty is None else config.decoding.length_penalty

    @property
    def reranks(self) -> bool:
        """Whether the prediction is the candidate with the best estimate, instead of the best beam."""
        if self._config.decoding.do_sample or not self._measurements.rerank:
            return False
        return bool(self._config.seq2seq.rerank) or self._model.weights.get(_LENGTH_PENALTY) == self._penalty

    def estimate(self, row: Seq2SeqRow, searched: Searched) -> TargetEstimate:
        """Return what the row's true target is expected to be.

        Dev says nothing about a source that is far shorter than the training rows, such as `#N/A`. A model echoes it
        with a high probability, so the estimate is lowered in proportion.
        """
        estimate = self._model.estimate(self._features.table(row.source, searched.evidence))
        fraction = len(row.source.strip()) / max(self._short_source / 2, 1)
        if fraction >= 1:
            return estimate
        return estimate._replace(probabilities={word: fraction * own for word, own in estimate.probabilities.items()})

    def confidence(self, text: str, estimate: TargetEstimate) -> float:
        """Return the expected ROUGE-1 of a text, from 0 to 1."""
        return round(estimate.quality(numbered_words(text, self._language)), CONFIDENCE_DIGITS)

    def reranked(self, row: Seq2SeqRow, searched: Searched, estimate: TargetEstimate) -> list[CandidateText]:
        """Return the candidates that fit the row's limit, best first and scored by their estimated quality.

        If the best does not fit, it is returned alone, since the constrained search then has the better text. A
        neighbour's target is listed only if it is the best, so that alternatives do not disclose the training rows.
        """
        scored = []
        for candidate in searched.candidates:
            quality = estimate.quality(numbered_words(candidate.hypothesis.text, self._language))
            score = quality - _GAP_PENALTY * candidate.has_gaps
            scored.append(candidate._replace(hypothesis=candidate.hypothesis._replace(score=score)))
        # Rounded, so that texts with the same words keep the model's order.
        scored.sort(key=lambda candidate: -round(candidate.hypothesis.score, 9))
        if not scored or not self._fits(row, scored[0]):
            return scored[:1]
        return [scored[0], *(other for other in scored[1:] if self._fits(row, other) and not other.is_neighbour)]

    def prediction(self, row: Seq2SeqRow, searched: Searched) -> str:
        """Return a row's prediction."""
        return self._best_text(row, searched, self.estimate(row, searched)) if self.reranks else searched.default

    def measured(self, rows: Sequence[Seq2SeqRow], results: Sequence[Searched]) -> Measurements:
        """Return the measurements with a quality model for these dev rows, and the verdict on reranking."""
        if not rows or self._config.seq2seq.quality_weights is not None:
            return self._measurements
        dev = list(map(self._dev_row, rows, results))
        weights: Mapping[str, float] = _fitted_model(dev).weights | {_LENGTH_PENALTY: self._penalty}
        measurements = self._measurements.updated(quality_weights=weights)
        is_open = self._config.seq2seq.rerank is None and self._config.seq2seq.grounded
        has_choice = any(len(searched.candidates) > 1 for searched in results) and not self._config.decoding.do_sample
        if is_open and has_choice and len(dev) >= _MIN_ROWS_TO_RERANK:
            return measurements.updated(rerank=self._reranking_wins(dev))
        return measurements

    def _best_text(self, row: Seq2SeqRow, searched: Searched, estimate: TargetEstimate) -> str:
        reranked = self.reranked(row, searched, estimate)
        return reranked[0].hypothesis.text if reranked and self._fits(row, reranked[0]) else searched.default

    def _fits(self, row: Seq2SeqRow, candidate: CandidateText) -> bool:
        limit = row.character_limit(self._config)
        return not limit or len(candidate.hypothesis.text) <= limit

    def _dev_row(self, row: Seq2SeqRow, searched: Searched) -> _DevRow:
        """Prepare a row for fitting. It is also shown with one beam, so that a greedy search has a confidence too."""
        evidence = searched.evidence
        variants = [evidence, evidence._replace(beams=evidence.beams[:1])] if evidence.beams[1:] else [evidence]
        tables = [self._features.table(row.source, variant) for variant in variants]
        target = max([row.target, *row.other_targets], key=lambda text: self._rouge(searched.default, text)[0])
        return _DevRow(row, searched, target, numbered_words(target, self._language), tables)

    def _reranking_wins(self, dev: Sequence[_DevRow]) -> bool:
        """Cross-validate. ROUGE-2 counts too, so that the right words in the wrong order do not win."""
        before = []
        after = []
        for fold in range(_FOLDS):
            model = _fitted_model([row for index, row in enumerate(dev) if index % _FOLDS != fold])
            for row in dev[fold::_FOLDS]:
                reranked = self._best_text(row.row, row.searched, model.estimate(row.tables[0]))
                before.append(self._rouge(row.searched.default, row.target))
                after.append(self._rouge(reranked, row.target))
        old = [100 * fmean(scores) for scores in zip(*before, strict=True)]
        new = [100 * fmean(scores) for scores in zip(*after, strict=True)]
        wins = new[0] > old[0] and sum(new) > sum(old)
        log.info(
            f"On {len(dev):,} dev rows, ROUGE-1 and ROUGE-2 are {old[0]:.1f} and {old[1]:.1f} for the best beam, and "
            f"{new[0]:.1f} and {new[1]:.1f} with a cross-validated reranker, so it is {'used' if wins else 'not used'}."
        )
        return wins

    def _rouge(self, text: str, target: str) -> tuple[float, float]:
        """Return ROUGE-1 and ROUGE-2 without stems."""
        words = split_words(text, self._language)
        target_words = split_words(target, self._language)
        return overlap_f1(words, target_words), overlap_f1(list(pairwise(words)), list(pairwise(target_words)))


def _fitted_model(dev: Sequence[_DevRow]) -> QualityModel:
    tables = [table for row in dev for table in row.tables]
    return QualityModel.fit(tables, [row.target_words for row in dev for _ in row.tables])
