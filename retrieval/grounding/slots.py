"""Finds the positions in targets that each row fills differently, such as the name in `Dear ___,`.

A signature stands in a position that always has the same words. A customer's name stands in one where other rows have
other names. That tells the two apart even if one customer has many rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from retrieval.grounding.words import TargetWord

Context = tuple[str, str]  # the word or the mark before a slot, and the one after it

_MIN_VARIABLE_VALUES = 8
_MIN_PERSONAL_VALUES = 3
_MAX_WORDS = 4  # of one value
_DEFAULT_FRACTION = 1 / 4  # of a slot's rows, for a value that no source gives
_MAJORITY = 1 / 2
# Words that announce a name or a number of the row.
_TITLE = re.compile(r"dear|hi|hello|mr|mrs|ms|dr|order|ticket|account|番号")
_HONORIFICS = ("様", "さま", "さん", "殿", "氏")


class Filling(NamedTuple):
    """The words with which one row fills a slot, and whether its source has them all."""

    row: int
    words: tuple[str, ...]
    is_copied: bool


class Slot:
    """A position in the targets, with what each row has there.

    Attributes:
        before: The word or the mark before it.
        has_title: Whether a word such as `Dear` or `様` stands beside it.
        is_personal: Whether its values belong to their rows: it has a title, or sources give most of its values.
        is_variable: Whether it is personal, or has too many values for them to be house style.
    """

    def __init__(self, context: Context, fillings: Sequence[Filling]) -> None:
        self.fillings = fillings
        self._counts = Counter(filling.words for filling in fillings)
        self._copied = {filling.words for filling in fillings if filling.is_copied}
        self._second_count = self._counts.most_common(2)[-1][1]
        before, after = context
        self.before = before
        self.has_title = bool(_TITLE.fullmatch(before)) or after in _HONORIFICS
        comes_from_sources = any(context) and len(self._copied) > _MAJORITY * len(self._counts)
        self.is_personal = len(self._counts) >= _MIN_PERSONAL_VALUES and (self.has_title or comes_from_sources)
        self.is_variable = self.is_personal or len(self._counts) >= _MIN_VARIABLE_VALUES

    def is_default(self, words: tuple[str, ...]) -> bool:
        """Tell whether a value is what the slot has unless a row has its own, as `Customer` is in `Dear ___,`."""
        fraction = self._counts[words] / len(self.fillings)
        if words in self._copied:
            return fraction > _MAJORITY and not self.has_title
        return fraction >= _DEFAULT_FRACTION and self._counts[words] >= 2 * self._second_count


class Target(NamedTuple):
    """A target with its words, and those of them that its source lacks."""

    text: str
    words: Sequence[TargetWord]
    lacking: frozenset[str]


def variable_slots(targets: Sequence[Target], may_vary: Callable[[TargetWord], bool]) -> list[Slot]:
    """Find the slots that rows fill with different values.

    Args:
        targets: The targets of the training rows.
        may_vary: Whether a word can be part of a value, as a name or a number can.

    Returns:
        The slots that have many values, or several that belong to their rows.
    """
    fillings = defaultdict[Context, list[Filling]](list)
    for row, target in enumerate(targets):
        for context, words in _values(target, may_vary):
            fillings[context].append(Filling(row, words, target.lacking.isdisjoint(words)))
    slots = (Slot(context, found) for context, found in fillings.items() if len(found) >= _MIN_PERSONAL_VALUES)
    return [slot for slot in slots if slot.is_variable]


def _values(target: Target, may_vary: Callable[[TargetWord], bool]) -> Iterator[tuple[Context, tuple[str, ...]]]:
    """Yield each run of words that may vary, with its context."""
    tokens = list(_tokens(target, may_vary))
    position = 0
    for varies, run in groupby(tokens, key=lambda token: token[1]):
        words = tuple(text for text, _ in run)
        end = position + len(words)
        if varies and len(words) <= _MAX_WORDS:
            before = tokens[position - 1][0] if position else ""
            after = tokens[end][0] if end < len(tokens) else ""
            yield (before, after), words
        position = end


def _tokens(target: Target, may_vary: Callable[[TargetWord], bool]) -> Iterator[tuple[str, bool]]:
    """Yield the words of a target and the marks that separate its clauses, each with whether it may vary."""
    end = 0
    previous = ""
    for word, following in zip(target.words, [*target.words[1:], None], strict=False):
        gap = target.text[end : word.start].strip(" -#'’")
        if gap and not _TITLE.fullmatch(previous):
            yield gap, False
        is_title = word.text in _HONORIFICS or bool(_TITLE.fullmatch(word.text))
        has_honorific = following is not None and following.text in _HONORIFICS and following.start == word.end
        yield word.text, not is_title and (has_honorific or may_vary(word))
        end = word.end
        previous = word.text
