"""What the reranker knows about a candidate. A change here needs a new format version of the reranker."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import exp, fsum
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from retrieval.neighbours import Neighbour
from retrieval.words import dice, split_words, word_set

# Each is a sum over the words of the candidate's target, divided as ROUGE divides its matches. So their weights amount
# to a guess at each word's odds of being in the true target. Support is the share of candidates that have the word.
_OF_WORDS = (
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
NAMES = (*_OF_WORDS, "bm25", "same_opening")

_FIRST, _EARLY, _OPENING = 10, 40, 30  # words
CHARACTERS_READ = 2000  # of a candidate's source


def features(source: str, candidates: Sequence[Neighbour], language: str) -> NDArray[np.float64]:
    """The features of each candidate, as (candidates, names)."""
    words = split_words(source, language)
    counts, opening = Counter(words), frozenset(words[:_OPENING])
    places = {word: place for place, word in reversed(list(enumerate(words)))}
    targets = [word_set(candidate.target, language) for candidate in candidates]
    best = max(candidate.score for candidate in candidates) or 1
    scores = [candidate.score / best for candidate in candidates]
    support, usual_length = _support(targets, scores), fmean(map(len, targets))

    rows = []
    for candidate, target, score in zip(candidates, targets, scores, strict=True):
        own_opening, own_words = _read(candidate.source[:CHARACTERS_READ], language)
        inside = [word for word in target if word in places]
        outside = target.difference(inside)
        sums = (
            len(target),
            len(inside),
            fsum(exp(-places[word] / _FIRST) for word in inside),
            fsum(exp(-places[word] / _EARLY) for word in inside),
            sum(counts[word] > 1 for word in inside),
            fsum(support[word] for word in inside),
            fsum(support[word] for word in outside),
            len(outside & own_words),
            fsum(support[word] for word in outside - own_words),
        )
        length = (len(target) + usual_length) / 2 or 1
        rows.append([*(total / length for total in sums), score, dice(opening, own_opening)])
    return np.array(rows)


def _support(targets: Sequence[frozenset[str]], scores: Sequence[float]) -> dict[str, float]:
    """Better hits count for more."""
    support, total = defaultdict[str, float](float), sum(score**2 for score in scores) or 1
    for target, score in zip(targets, scores, strict=True):
        for word in target:
            support[word] += score**2 / total
    return support


@lru_cache(maxsize=2**14)
def _read(source: str, language: str) -> tuple[frozenset[str], frozenset[str]]:
    words = split_words(source, language)
    return frozenset(words[:_OPENING]), frozenset(words)
