"""Keeps a training row from being handed its own answer."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

from retrieval.neighbours import Neighbour
from retrieval.overlap import containment, dice, word_set

_ALIKE = 0.75  # one word in four may differ
_CONTAINED = 0.7
_LONGEST_LABEL = 3  # words; targets this short are shared by unrelated rows


class SelfFilter:
    """Says whether a neighbour would give away the target of one of these rows.

    It would if the sources are the same, or if the targets are the same but for a few added words and one source is
    a copy of the other. Rows that merely share a label or a formula stay neighbours.

    >>> sources = ["oil rose by five percent", "oil rose by six percent", "oil had a good week"]
    >>> self_filter = SelfFilter(sources, ["up", "up", "up"])
    >>> [self_filter.gives_away(0, Neighbour(row, "up", 1, source)) for row, source in enumerate(sources)]
    [True, True, False]
    """

    def __init__(self, sources: Sequence[str], targets: Sequence[str], language: str = "en") -> None:
        self._sources, self._targets, self._language = sources, targets, language

    def gives_away(self, row: int, other: Neighbour) -> bool:
        if source_key(self._sources[row]) == source_key(other.source):
            return True
        target, other_target = (word_set(text, self._language) for text in (self._targets[row], other.target))
        if containment(target, other_target) < 1 or dice(target, other_target) < _ALIKE:
            return False
        source, other_source = (word_set(text, self._language) for text in (self._sources[row], other.source))
        if len(target) <= _LONGEST_LABEL:
            return dice(source, other_source) >= _ALIKE
        # Containment also catches a news flash and the full story that grew from it.
        return containment(source, other_source) >= _CONTAINED


@lru_cache(maxsize=2**15)
def source_key(source: str) -> int:
    """The same for texts that differ only in case and spacing. Runs store it."""
    text = " ".join(source.lower().split()).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)
