"""How many words two texts share."""

from functools import lru_cache

from retrieval.words import split_words


@lru_cache(maxsize=2**15)
def word_set(text: str, language: str) -> frozenset[str]:
    return frozenset(split_words(text, language))


def dice(first: frozenset[str], second: frozenset[str]) -> float:
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


def containment(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of the smaller set that is in the larger."""
    return len(first & second) / min(len(first), len(second)) if first and second else 1.0
