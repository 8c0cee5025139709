"""Decides which neighbours are shown. One that has little in common with the true target only misleads the model."""

from collections.abc import Iterable, Sequence
from math import log1p
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from retrieval.grounding.words import MAX_SOURCE_CHARACTERS
from retrieval.ridge import fit_ridge
from retrieval.words import dice, split_words, word_set

_MIN_ROWS = 64
_EARLY_WORDS = 40
_LENGTH_SMOOTHING = 6  # words
# A fraction of the average neighbour's overlap. On Reuters, neighbours below about this lowered the scores.
_MIN_RELATIVE_OVERLAP = 0.5


class Offer(NamedTuple):
    """A row's source, with its neighbours' targets as they would be shown, and their BM25 scores."""

    source: str
    targets: Sequence[str]
    scores: Sequence[float]


class Gate(BaseModel, frozen=True):
    """A linear model that predicts the word overlap of a neighbour's target with the true target.

    Attributes:
        languages: The language of the sources, and that of the targets.
        weights: A weight for each feature.
        threshold: The lowest predicted overlap at which a neighbour is shown.
    """

    languages: tuple[str, str]
    weights: tuple[float, ...]
    threshold: float

    @classmethod
    def learn(cls, rows: Iterable[tuple[Offer, str]], source_language: str, language: str) -> Self | None:
        """Fit a gate to offers with their true targets. Return None if there are too few."""
        rows = [(offer, target) for offer, target in rows if offer.targets]
        if len(rows) < _MIN_ROWS:
            return None
        features = np.concatenate([_features(offer, source_language, language) for offer, _ in rows])
        overlaps = [
            dice(word_set(target, language), word_set(offered, language))
            for offer, target in rows
            for offered in offer.targets
        ]
        weights = fit_ridge([(features, overlaps)], features.shape[1])
        threshold = _MIN_RELATIVE_OVERLAP * float(np.mean(overlaps))
        return cls(
            languages=(source_language, language), weights=weights.round(6).tolist(), threshold=round(threshold, 6)
        )

    def passed(self, offer: Offer) -> list[str]:
        """Return the targets whose predicted overlap reaches the threshold."""
        expected = _features(offer, *self.languages) @ self.weights
        return [target for target, overlap in zip(offer.targets, expected, strict=True) if overlap >= self.threshold]


def _features(offer: Offer, source_language: str, language: str) -> NDArray[np.float64]:
    """Return a row of features for each neighbour.

    The reranker's features cannot serve here: they need the neighbours' sources, which most runs do not keep.
    """
    words = split_words(offer.source[:MAX_SOURCE_CHARACTERS], source_language)
    source = set(words)
    early = set(words[:_EARLY_WORDS])
    targets = [word_set(target, language) for target in offer.targets]
    rows = []
    for index, (target, score) in enumerate(zip(targets, offer.scores, strict=True)):
        others = [*targets[:index], *targets[index + 1 :]]
        shared = [word for other in others for word in target & other]
        shared_in_source = sum(word in source for word in shared)
        other_count = len(others) or 1
        counts = (
            len(target),
            len(target & source),
            len(target & early),
            shared_in_source / other_count,
            (len(shared) - shared_in_source) / other_count,
        )
        fractions = [count / (len(target) + _LENGTH_SMOOTHING) for count in counts]
        rows.append([1, log1p(max(score, 0)), log1p(len(source)), *fractions])
    return np.array(rows)
