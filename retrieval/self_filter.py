"""Keeps a training row from being handed its own answer."""

from collections.abc import Sequence
from functools import lru_cache

from retrieval.words import split_words

_ALIKE = 0.75  # one word in four may differ
_CONTAINED = 0.7
_LONGEST_LABEL = 3  # words; targets this short are shared by unrelated rows


class SelfFilter:
    """Says whether one row of a corpus would give away another's target.

    It would if the sources are the same, or if the targets are the same but for a few added words and one source is
    a copy of the other. Rows that merely share a label or a formula stay neighbours.

    >>> sources = ["oil rose by five percent", "oil rose by six percent", "oil had a good week"]
    >>> self_filter = SelfFilter(sources, ["up", "up", "up"])
    >>> [self_filter.gives_away(0, other) for other in range(3)]
    [True, True, False]
    """

    def __init__(self, sources: Sequence[str], targets: Sequence[str], language: str = "en") -> None:
        self._sources, self._targets = sources, targets
        self._source_keys = [hash(" ".join(source.lower().split())) for source in sources]
        self._words = lru_cache(maxsize=2**15)(lambda text: frozenset(split_words(text, language)))

    def gives_away(self, row: int, other: int) -> bool:
        if self._source_keys[row] == self._source_keys[other]:
            return True
        target, other_target = self._words(self._targets[row]), self._words(self._targets[other])
        if _containment(target, other_target) < 1 or _dice(target, other_target) < _ALIKE:
            return False
        source, other_source = self._words(self._sources[row]), self._words(self._sources[other])
        if len(target) <= _LONGEST_LABEL:
            return _dice(source, other_source) >= _ALIKE
        # Containment also catches a news flash and the full story that grew from it.
        return _containment(source, other_source) >= _CONTAINED


def _dice(first: frozenset[str], second: frozenset[str]) -> float:
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


def _containment(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of the smaller set that is in the larger."""
    return len(first & second) / min(len(first), len(second)) if first and second else 1.0
