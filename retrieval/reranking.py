"""Of many candidates, those whose targets are likely to be nearest to the true one (Cao et al., ACL 2018)."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from retrieval.features import NAMES, features
from retrieval.neighbours import Neighbour
from retrieval.versions import check_version
from retrieval.words import dice, split_words, word_set

FORMAT_VERSION = 1
_RIDGE = 0.1  # matters only when there are few rows
_NEAR_IDENTICAL = 0.8


class Solved(NamedTuple):
    """A row whose target is known, with candidates that do not give it away."""

    source: str
    target: str
    candidates: Sequence[Neighbour]


@dataclass(frozen=True)
class Reranker:
    """A linear model of how much more ROUGE-1 a candidate's target has than those of the others."""

    language: str
    weights: dict[str, float]

    @classmethod
    def learn(cls, rows: Iterable[Solved], language: str) -> Self:
        products, moments = _RIDGE * np.eye(len(NAMES)), np.zeros(len(NAMES))
        for source, target, candidates in rows:
            if candidates:
                described = features(source, candidates, language)
                described -= described.mean(axis=0)  # only the order within a row matters
                products += described.T @ described
                moments += described.T @ [_rouge1(target, each.target, language) for each in candidates]
        return cls(language, dict(zip(NAMES, np.linalg.solve(products, moments).tolist(), strict=True)))

    @classmethod
    def mean(cls, first: Self, second: Self) -> Self:
        return cls(first.language, {name: (first.weights[name] + second.weights[name]) / 2 for name in NAMES})

    def ranked(self, source: str, candidates: Sequence[Neighbour]) -> list[Neighbour]:
        if not candidates:
            return []
        # Rounded, so that equal candidates keep their order whatever the order of the sums.
        gains = (features(source, candidates, self.language) @ [self.weights[name] for name in NAMES]).round(9)
        return [candidates[place] for place in np.argsort(-gains, kind="stable")]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format_version": FORMAT_VERSION, **vars(self)}, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"], FORMAT_VERSION)
        return cls(stored["language"], {name: stored["weights"][name] for name in NAMES})


def distinct(candidates: Sequence[Neighbour], k: int, language: str) -> list[Neighbour]:
    """The first `k`, but a target that nearly repeats an earlier one comes after all that do not.

    >>> found = [Neighbour(0, "oil prices rise", 3), Neighbour(1, "Oil prices rise.", 2), Neighbour(2, "oil up", 1)]
    >>> [each.row for each in distinct(found, 3, "en")]
    [0, 2, 1]
    """
    kept, repeats = list[Neighbour](), list[Neighbour]()
    for candidate in candidates:
        if len(kept) == k:
            break
        words = word_set(candidate.target, language)
        is_repeat = any(dice(words, word_set(other.target, language)) >= _NEAR_IDENTICAL for other in kept)
        (repeats if is_repeat else kept).append(candidate)
    return (kept + repeats)[:k]


def _rouge1(first: str, second: str, language: str) -> float:
    one, other = Counter(split_words(first, language)), Counter(split_words(second, language))
    return 2 * (one & other).total() / max(one.total() + other.total(), 1)
