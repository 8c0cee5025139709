"""Finds names that have no capitals in a file that otherwise has them, such as `ingrid de vries`.

One rare word may be an ordinary word, which a correct prediction can have without its source. So such names are
recognised by pairs of adjacent words.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from retrieval.grounding.slots import Target
from retrieval.grounding.words import TargetWord

_MAX_NAME_WORDS = 4


class RarePhrase(NamedTuple):
    """A run of rare words in a target.

    Attributes:
        before: The word before it, if there is one.
        is_copied: Whether the row's source has all its words.
        ends_clause: Whether a mark or the end of the target follows it.
    """

    before: str
    words: tuple[str, ...]
    is_copied: bool
    ends_clause: bool

    @property
    def may_be_name(self) -> bool:
        """Whether it is short enough for a name, and stands alone as a name in a template does."""
        return self.ends_clause and len(self.words) <= _MAX_NAME_WORDS

    def pairs(self) -> list[str]:
        """Return its pairs of adjacent words, as `pair` spells them."""
        return [pair(first, second) for first, second in pairwise(self.words)]


def pair(first: str, second: str) -> str:
    """Return the text under which two adjacent words are stored."""
    return f"{first} {second}"


def rare_phrases(target: Target, is_rare: Callable[[TargetWord], bool]) -> Iterator[RarePhrase]:
    """Yield each run of rare words in a target. A mark such as a comma ends a run."""
    before = ""
    for clause in _clauses(target):
        for are_rare, group in groupby(clause, key=is_rare):
            run = list(group)
            words = tuple(word.text for word in run)
            if are_rare:
                yield RarePhrase(before, words, target.lacking.isdisjoint(words), ends_clause=run[-1] is clause[-1])
            before = words[-1]


def _clauses(target: Target) -> Iterator[Sequence[TargetWord]]:
    start = 0
    for index, (word, following) in enumerate(pairwise(target.words), start=1):
        if target.text[word.end : following.start].strip(" -'’"):
            yield target.words[start:index]
            start = index
    yield target.words[start:]
