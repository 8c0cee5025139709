"""Reranks candidates by how close their targets are likely to be to the true target (Cao et al., ACL 2018)."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from retrieval.features import NAMES, features
from retrieval.neighbours import Neighbour
from retrieval.ridge import fit_ridge
from retrieval.versions import check_version
from retrieval.words import dice, overlap_f1, split_words, word_set

FORMAT_VERSION = 1
_NEAR_IDENTICAL = 0.8


class RerankerExample(NamedTuple):
    """A training row of the reranker: a source, its true target, and candidates that are not copies of it."""

    source: str
    target: str
    candidates: Sequence[Neighbour]


@dataclass(frozen=True)
class Reranker:
    """A linear model that predicts a candidate's ROUGE-1 against the true target, relative to the other candidates."""

    language: str
    weights: dict[str, float]

    @classmethod
    def learn(cls, rows: Iterable[RerankerExample], language: str) -> Self:
        """Fit a reranker to rows whose targets are known."""
        blocks = (_training_block(row, language) for row in rows if row.candidates)
        weights = fit_ridge(blocks, len(NAMES))
        return cls(language, dict(zip(NAMES, weights.tolist(), strict=True)))

    @classmethod
    def mean(cls, first: Self, second: Self) -> Self:
        """Return the reranker with the mean weights of two."""
        return cls(first.language, {name: (first.weights[name] + second.weights[name]) / 2 for name in NAMES})

    def ranked(self, source: str, candidates: Sequence[Neighbour]) -> list[Neighbour]:
        """Return the candidates for a source, best first."""
        if not candidates:
            return []
        # Rounded, so that equal candidates keep their order whatever the order of the sums.
        gains = (features(source, candidates, self.language) @ [self.weights[name] for name in NAMES]).round(9)
        return [candidates[index] for index in np.argsort(-gains, kind="stable")]

    def save(self, path: Path) -> None:
        """Write the reranker as JSON."""
        path.write_text(json.dumps({"format_version": FORMAT_VERSION, **vars(self)}, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a reranker that `save` wrote."""
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"], FORMAT_VERSION)
        return cls(stored["language"], {name: stored["weights"][name] for name in NAMES})


def distinct(candidates: Sequence[Neighbour], k: int, language: str) -> list[Neighbour]:
    """Return the first `k` candidates, after moving to the end those that nearly repeat an earlier target.

    >>> found = [Neighbour(0, "oil prices rise", 3), Neighbour(1, "Oil prices rise.", 2), Neighbour(2, "oil up", 1)]
    >>> [neighbour.row for neighbour in distinct(found, 3, "en")]
    [0, 2, 1]
    """
    kept = list[Neighbour]()
    repeats = list[Neighbour]()
    for candidate in candidates:
        if len(kept) == k:
            break
        words = word_set(candidate.target, language)
        is_repeat = any(dice(words, word_set(other.target, language)) >= _NEAR_IDENTICAL for other in kept)
        (repeats if is_repeat else kept).append(candidate)
    return (kept + repeats)[:k]


def _training_block(row: RerankerExample, language: str) -> tuple[NDArray[np.float64], list[float]]:
    described = features(row.source, row.candidates, language)
    target_words = split_words(row.target, language)
    overlaps = [overlap_f1(target_words, split_words(candidate.target, language)) for candidate in row.candidates]
    return described - described.mean(axis=0), overlaps  # centred, because only the order within a row matters
