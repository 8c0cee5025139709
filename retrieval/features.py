"""Computes the features of the reranker's candidates. A change here needs a new format version of the reranker."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import exp, fsum
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from retrieval.grounding.words import MAX_SOURCE_CHARACTERS
from retrieval.neighbours import Neighbour
from retrieval.words import dice, split_words, word_set

# These are sums over the words of the candidate's target, normalised by length as in ROUGE. Their weights therefore
# estimate how likely each word is to be in the true target. Support is the fraction of candidates that have the word.
_WORD_FEATURES = (
    "words",
    "in_source",
    "first_in_source",
    "early_in_source",
    "repeated_in_source",
    "support_in_source",
    "support_not_in_source",
    "only_in_own_source",  # so it belongs to the other story
    "support_in_neither_source",  # so it is house style
)
NAMES = (*_WORD_FEATURES, "bm25", "same_opening")

# Positions in a source, in words.
_FIRST = 10
_EARLY = 40
_OPENING = 30
CHARACTERS_READ = 2000  # of a candidate's source


def features(source: str, candidates: Sequence[Neighbour], language: str) -> NDArray[np.float64]:
    """Return a matrix with a row for each candidate and a column for each of `NAMES`."""
    words = split_words(source[:MAX_SOURCE_CHARACTERS], language)
    counts = Counter(words)
    opening = frozenset(words[:_OPENING])
    positions = {word: position for position, word in reversed(list(enumerate(words)))}
    targets = [word_set(candidate.target, language) for candidate in candidates]
    best = max(candidate.score for candidate in candidates) or 1
    scores = [candidate.score / best for candidate in candidates]
    support = _support(targets, scores)
    mean_length = fmean(map(len, targets))

    rows = []
    for candidate, target, score in zip(candidates, targets, scores, strict=True):
        own_opening, own_words = _opening_and_words(candidate.source[:CHARACTERS_READ], language)
        inside = [word for word in target if word in positions]
        outside = target.difference(inside)
        sums = (
            len(target),
            len(inside),
            fsum(exp(-positions[word] / _FIRST) for word in inside),
            fsum(exp(-positions[word] / _EARLY) for word in inside),
            sum(counts[word] > 1 for word in inside),
            fsum(support[word] for word in inside),
            fsum(support[word] for word in outside),
            len(outside & own_words),
            fsum(support[word] for word in outside - own_words),
        )
        length = (len(target) + mean_length) / 2 or 1
        rows.append([*(total / length for total in sums), score, dice(opening, own_opening)])
    return np.array(rows)


def _support(targets: Sequence[frozenset[str]], scores: Sequence[float]) -> dict[str, float]:
    """Return the fraction of the candidates that have each word, weighted by their squared scores."""
    support = defaultdict[str, float](float)
    total = sum(score**2 for score in scores) or 1
    for target, score in zip(targets, scores, strict=True):
        for word in target:
            support[word] += score**2 / total
    return support


@lru_cache(maxsize=2**14)
def _opening_and_words(source: str, language: str) -> tuple[frozenset[str], frozenset[str]]:
    words = split_words(source, language)
    return frozenset(words[:_OPENING]), frozenset(words)
