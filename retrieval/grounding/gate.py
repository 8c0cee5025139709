"""Which neighbours are worth showing. One that has little in common with the true target only misleads."""

from collections.abc import Iterable, Sequence
from math import log1p
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from retrieval.words import dice, split_words, word_set

_RIDGE = 0.1
_FEWEST_ROWS = 64
_EARLY, _USUAL_LENGTH = 40, 6  # words
# Of the mean neighbour's overlap. On Reuters, neighbours below about that cost more than they gave.
_WORTH_SHOWING = 0.5


class Offer(NamedTuple):
    """A row's source, with its neighbours' targets as they would be shown, and their BM25 scores."""

    source: str
    targets: Sequence[str]
    scores: Sequence[float]


class Gate(BaseModel, frozen=True):
    """A linear model of the share of words that a neighbour's target has in common with the true one."""

    languages: tuple[str, str]  # of the sources, and of the targets
    weights: tuple[float, ...]
    threshold: float

    @classmethod
    def learn(cls, rows: Iterable[tuple[Offer, str]], source_language: str, language: str) -> Self | None:
        """From offers with their true targets, if there are enough to tell."""
        rows = [(offer, target) for offer, target in rows if offer.targets]
        if len(rows) < _FEWEST_ROWS:
            return None
        described = np.concatenate([_features(offer, source_language, language) for offer, _ in rows])
        overlaps = [
            dice(word_set(target, language), word_set(each, language))
            for offer, target in rows
            for each in offer.targets
        ]
        weights = np.linalg.solve(described.T @ described + _RIDGE * np.eye(described.shape[1]), described.T @ overlaps)
        threshold = _WORTH_SHOWING * float(np.mean(overlaps))
        return cls(
            languages=(source_language, language), weights=weights.round(6).tolist(), threshold=round(threshold, 6)
        )

    def passed(self, offer: Offer) -> list[str]:
        expected = _features(offer, *self.languages) @ self.weights
        return [target for target, overlap in zip(offer.targets, expected, strict=True) if overlap >= self.threshold]


def _features(offer: Offer, source_language: str, language: str) -> NDArray[np.float64]:
    """(neighbours, features). None needs a neighbour's source, which a run does not keep."""
    words, targets = split_words(offer.source, source_language), [word_set(each, language) for each in offer.targets]
    source, early, rows = set(words), set(words[:_EARLY]), []
    for at, (target, score) in enumerate(zip(targets, offer.scores, strict=True)):
        others = [*targets[:at], *targets[at + 1 :]]
        agreed = [word for other in others for word in target & other]
        inside, count = sum(word in source for word in agreed), len(others) or 1
        counts = (
            len(target),
            len(target & source),
            len(target & early),
            inside / count,
            (len(agreed) - inside) / count,
        )
        rows.append(
            [1, log1p(max(score, 0)), log1p(len(source)), *(each / (len(target) + _USUAL_LENGTH) for each in counts)]
        )
    return np.array(rows)
