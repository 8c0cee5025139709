"""Compares two values in standard form, and says how they differ.

The words that two values do not share are explained where possible: as a typo, an abbreviation, another spacing or
another script. What is left on both sides is a conflict. Numbers and codes are never explained as typos.
"""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import regex
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA, LCSseq

from gen.linkage import japanese
from gen.linkage.kinds import Profile, Role, nicknames
from gen.linkage.normalisation import Kind
from gen.linkage.sounds import sound_similarity
from gen.utils.kanji import HAN
from retrieval.japanese import surfaces


class Level(IntEnum):
    """Says how two values of a field compare. The levels from `NEAR` on are conflicts."""

    MISSING = 0  # on either side
    AGREE = 1
    SIMILAR = 2  # every difference is explained
    EXTRA = 3  # one value says more
    REWORDED = 4  # both have words of their own, as two people's descriptions of one thing have
    NEAR = 5  # a small difference that may be a typo, but may as well be another value
    OTHER_WORD = 6
    OTHER_NUMBER = 7


class Likeness(NamedTuple):
    """Holds the level of two values, and whether one looks like a mistyped copy of the other."""

    level: Level
    has_typo: bool = False


# Tells whether two words that look alike are both in regular use in a column, so that neither is a typo.
AreEstablished = Callable[[str, str], bool]

_MAX_LENGTH = 1000  # characters that are compared
_MAX_WORD_PAIRS = 150  # beyond this many pairs of unshared words, none is explained
_SHORT_NAME = 4  # words
_MIN_UNGROUPED_DIGITS = 7  # a number of this length is the same with and without its separators
_MIN_NEAR_SOUND = 0.7
_STOP_WORDS = frozenset(["the", "of", "and", "for", "with", "in", "de", "no"])
_GENERATIONS = frozenset(["jr", "sr", "junior", "senior", "ii", "iii", "iv"])
_RUN = regex.compile(r"\p{Han}+|[\p{Katakana}ー]+|[^\s\p{Han}\p{Katakana}ー]+")
_DIGITS = re.compile(r"-?\d+(?:\.\d+)*")
_SYMBOL = re.compile(r".*[\d+#].*|x*[sml]|[ivx]{1,4}|[a-z]")
# Letters with digits, but not a quantity such as 16gb, or a number too long to be a quantity.
_MODEL_NUMBER = re.compile(r"(?=.*\d)(?=.*[a-z])(?![\d./-]+[a-z]{1,4}$)[a-z0-9./-]{4,}|(?=(?:-?\d){5})[\d-]+[a-z]*")
_ZEROS = re.compile(r"^(?:v(?=\d))?0*(?=\d)|^v(?=\d)|\.0+$|(?<=\d)(?:st|nd|rd|th)$")
_QUANTITY = re.compile(r"(-?\d+(?:\.\d+)?) ?([a-z]{1,4}\b)?")
_DIRECTIONS = frozenset(["to", "from", "into", "vs", "versus", "over", "カラ", "ヘ", "発"])
_MAX_VARIANT_WORDS = 2  # as in navy blue
_FIRST_CJK = "\u2e80"


def compare(first: str, second: str, profile: Profile, are_established: AreEstablished | None = None) -> Likeness:
    """Compare two values of a column.

    Args:
        first: The text of a value in standard form.
        second: The text of the other value.
        profile: The profile of their column.
        are_established: Knows the column's common words. Without it, any two words that look alike are a typo.

    Returns:
        The level of the pair. The order of the values makes no difference.

    Example:
        >>> name = Profile(Kind.TEXT, Role.NAME)
        >>> [compare("rain jacket xl", other, name).level.name for other in ("rain jackte xl", "rain jacket s")]
        ['SIMILAR', 'OTHER_NUMBER']
    """
    if not (first and second):
        return Likeness(Level.MISSING)
    if first == second:
        return Likeness(Level.AGREE)
    first, second = sorted((first[:_MAX_LENGTH], second[:_MAX_LENGTH]), key=lambda text: (len(text), text))
    if profile.kind in (Kind.AMOUNT, Kind.DATE, Kind.PHONE) or (first.isdecimal() and second.isdecimal()):
        return Likeness(_compare_numbers(first, second, profile))
    if _differ_only_in_spacing(first, second):
        return Likeness(Level.AGREE)
    if profile.kind is Kind.LIST:
        return Likeness(_compare_lists(first, second))
    if profile.kind is Kind.CODE:
        return Likeness(_compare_codes(first, second, profile))
    found = _WordComparison(first, second, profile, are_established).result()
    if found.level > Level.SIMILAR and not (first.isascii() and second.isascii()):
        return _by_sound(first, second, profile, found)
    return found


def _compare_numbers(shorter: str, longer: str, profile: Profile) -> Level:
    if profile.kind is Kind.AMOUNT:
        return Level.OTHER_NUMBER
    if shorter.lstrip("0") == longer.lstrip("0"):
        return Level.AGREE
    if profile.kind is Kind.DATE:
        if longer.startswith((f"{shorter}-", f"{shorter} ")):
            return Level.EXTRA
        if profile.role is not Role.BIRTH:
            return Level.OTHER_NUMBER
        if sorted(shorter.split("-")) == sorted(longer.split("-")):  # the day and the month are swapped
            return Level.NEAR
    if profile.kind is Kind.PHONE and len(shorter) >= _MIN_UNGROUPED_DIGITS and shorter in longer:
        return Level.EXTRA
    is_near = len(longer) >= 4 and OSA.distance(shorter, longer, score_cutoff=1) <= 1
    return Level.NEAR if is_near else Level.OTHER_NUMBER


def _differ_only_in_spacing(first: str, second: str) -> bool:
    squeezed = _squeezed(first)
    if squeezed != _squeezed(second) or first.startswith("-") != second.startswith("-"):
        return False
    groups = [[group.lstrip("-") for group in _DIGITS.findall(text)] for text in (first, second)]
    if groups[0] == groups[1]:
        return " -" not in first and " -" not in second
    return any(len(found) == 1 and len(found[0]) >= _MIN_UNGROUPED_DIGITS for found in groups)


def _squeezed(text: str) -> str:
    return text.replace(" ", "").replace("-", "").replace("/", "")


def _is_inside(word: str, squeezed: str) -> bool:
    """Return whether a word is part of a text without spaces. A number must not be followed by another digit."""
    return bool(re.search(rf"{re.escape(_squeezed(word))}(?!(?<=\d)\d)", squeezed))


def _compare_lists(first: str, second: str) -> Level:
    """Compare two lists by their words, in any order. Only lists that share no word conflict."""
    words = set(words_of(first))
    others = set(words_of(second))
    if words == others:
        return Level.AGREE
    if words <= others or others <= words:
        return Level.EXTRA
    return Level.REWORDED if any(len(word) > 1 for word in words & others) else Level.OTHER_WORD


def _compare_codes(shorter: str, longer: str, profile: Profile) -> Level:
    if _ZEROS.sub("", shorter) == _ZEROS.sub("", longer):
        return Level.AGREE
    if len(shorter) >= 4 and _is_inside(shorter, _squeezed(longer)):
        return Level.EXTRA
    if profile.role is Role.VARIANT:
        return Level.OTHER_NUMBER
    return Level.NEAR if len(longer) >= 4 and OSA.distance(shorter, longer, score_cutoff=1) <= 1 else Level.OTHER_NUMBER


def _by_sound(first: str, second: str, profile: Profile, by_words: Likeness) -> Likeness:
    """Compare two Japanese names by their readings, where their words have not explained the difference."""
    if profile.kind is Kind.ADDRESS or not japanese.CJK.search(first + second):
        return by_words
    if by_words.level is Level.OTHER_NUMBER:
        return by_words
    is_reading = japanese.is_kana(first) != japanese.is_kana(second)
    if not set(japanese.readings(first)).isdisjoint(japanese.readings(second)):
        return Likeness(Level.SIMILAR if is_reading else Level.NEAR)
    if is_reading and by_words.level is not Level.EXTRA and sound_similarity(first, second) >= _MIN_NEAR_SOUND:
        return Likeness(Level.NEAR)
    return by_words


@lru_cache(2**16)
def words_of(text: str) -> tuple[str, ...]:
    """Split a value in standard form into words. A run of kanji is split by the dictionary."""
    if text.isascii():
        return tuple(text.split())
    runs = _RUN.findall(text)
    return tuple(word for run in runs for word in (surfaces(run) if HAN.match(run) else [run]))


class _WordComparison:
    """Explains the unshared words of two values, one after the other."""

    def __init__(self, first: str, second: str, profile: Profile, are_established: AreEstablished | None) -> None:
        self._texts = (first, second)
        self._profile = profile
        self._are_established = are_established
        self._words = (words_of(first), words_of(second))
        if profile.kind is Kind.TEXT:
            self._words = _with_units_joined(*self._words)
        self._left = [word for word in self._words[0] if word not in self._words[1]]
        self._right = [word for word in self._words[1] if word not in self._words[0]]
        self._level = Level.SIMILAR  # the worst among the explanations so far
        self._has_typo = False
        self._is_lone_word = profile.role is Role.NAME and all(len(set(own) - _STOP_WORDS) == 1 for own in self._words)

    def result(self) -> Likeness:
        if not (self._left or self._right):
            return self._of_same_words()
        if 0 < len(self._left) * len(self._right) <= _MAX_WORD_PAIRS:
            self._explain_joined(self._left, self._right)
            self._explain_joined(self._right, self._left)
            self._explain_pairs()
            self._explain_together()
        left = self._unexplained(self._left, self._texts[1])
        right = self._unexplained(self._right, self._texts[0])
        if left and right:
            return Likeness(self._conflict(left, right), self._has_typo)
        if (left or right) and self._has_other_model():
            return Likeness(Level.OTHER_NUMBER, self._has_typo)
        if left or right:
            self._level = max(self._level, self._extra(left or right))
        return Likeness(self._level, self._has_typo)

    def _has_other_model(self) -> bool:
        """Return whether one model number stands in the place of another that it continues, as X100B does for X100."""
        has_models = all(any(map(_MODEL_NUMBER.fullmatch, words)) for words in (self._left, self._right))
        return has_models and self._is_substitution()

    def _of_same_words(self) -> Likeness:
        if len(self._words[0]) != len(self._words[1]):
            return Likeness(Level.EXTRA)
        if self._have_swapped_numbers():
            return Likeness(Level.OTHER_NUMBER)
        if self._profile.kind is Kind.PERSON or self._profile.role is not Role.NAME:
            return Likeness(Level.SIMILAR, has_typo=True)
        return Likeness(Level.EXTRA if _order_may_matter(*self._words) else Level.SIMILAR)

    def _have_swapped_numbers(self) -> bool:
        """Return whether numbers have changed places, as in `Flat 2, 8 Mill Road`. One may move with its unit."""
        if self._profile.kind is Kind.TEXT:
            first, second = (sorted(_QUANTITY.findall(text), key=lambda found: found[1]) for text in self._texts)
            if [unit for _, unit in first] == [unit for _, unit in second]:
                return first != second
        return _DIGITS.findall(self._texts[0]) != _DIGITS.findall(self._texts[1])

    def _explain_joined(self, words: list[str], others: list[str]) -> None:
        """Remove each word that is several of the other words written together, or is their initials."""
        for word in list(words):
            for start in range(len(others) - 1):
                if word[0] != others[start][0]:
                    continue
                if count := _joined_count(word, others[start:]):
                    words.remove(word)
                    del others[start : start + count]
                    break

    def _explain_pairs(self) -> None:
        for word in list(self._left):
            levels = [(level, other) for other in self._right if (level := self._relation(word, other))]
            if levels:
                level, other = min(levels)
                self._accept(level)
                self._left.remove(word)
                self._right.remove(other)

    def _explain_together(self) -> None:
        """Explain what is left as one typo in a text that is also spaced or split in another way."""
        if not (self._left and self._right) or len(self._left) == len(self._right) == 1:
            return
        left = "".join(self._left)
        right = "".join(self._right)
        if _SYMBOL.fullmatch(left) or _SYMBOL.fullmatch(right):
            return
        if level := self._spelling_relation(*sorted((left, right), key=len)):
            self._accept(level)
            self._left.clear()
            self._right.clear()

    def _accept(self, level: Level) -> None:
        self._level = max(self._level, level)
        self._has_typo |= level is Level.SIMILAR

    def _relation(self, word: str, other: str) -> Level | None:
        """Return the level at which one word explains another, or None if it does not."""
        shorter, longer = (word, other) if len(word) <= len(other) else (other, word)
        kind = self._profile.kind
        if len(shorter) == 1 and shorter.isascii() and shorter.isalpha() and longer.isalpha():
            is_initial = longer[0] == shorter and kind in (Kind.PERSON, Kind.ADDRESS, Kind.ORGANISATION)
            return Level.EXTRA if is_initial and len(longer) > 2 else None
        if kind is not Kind.PERSON and _SYMBOL.fullmatch(shorter) and _SYMBOL.fullmatch(longer):
            return _symbol_relation(shorter, longer)
        if level := self._spelling_relation(shorter, longer):
            return level
        if kind is Kind.PERSON and (
            shorter in nicknames().nicknames_of(longer) or (len(shorter) > 2 and longer.startswith(shorter))
        ):
            return Level.EXTRA if shorter < _FIRST_CJK else None
        if not self._is_lone_word and _is_abbreviation(shorter, longer, kind):
            return Level.SIMILAR
        if len(shorter) >= 4 and shorter < _FIRST_CJK and longer.startswith(shorter):  # deli, but also Java
            return Level.NEAR
        return None

    def _spelling_relation(self, shorter: str, longer: str) -> Level | None:
        if HAN.search(shorter):
            return Level.SIMILAR if japanese.are_variants(shorter, longer) else None
        edits = OSA.distance(shorter, longer, score_cutoff=2)
        shortest = 3 if self._profile.kind in (Kind.PERSON, Kind.ADDRESS) else 4
        if edits > 2 or len(longer) < shortest or longer[-1] in "+#":
            return None
        if edits == 2 and (len(shorter) < 6 or shorter[0] != longer[0]):
            return None
        if (edits == 2 and len(shorter) == 6) or (len(longer) <= 4 and shorter[0] != longer[0]):  # Mill, Hill
            return Level.NEAR
        if self._are_established and self._are_established(shorter, longer):
            return Level.NEAR
        # A kana or a syllable of Hangul says as much as two letters. Many short words have a neighbour: Iran, Iraq.
        if self._is_lone_word or shorter >= _FIRST_CJK:
            is_substitution = len(shorter) == len(longer) and sorted(shorter) != sorted(longer)
            least = 10 if edits == 2 else 8 if is_substitution else 6
            if len(longer) < least or (is_substitution and shorter >= _FIRST_CJK):
                return Level.NEAR
        return Level.SIMILAR

    def _unexplained(self, words: Sequence[str], other_text: str) -> list[str]:
        """Return the words that count, without stop words and without those that the other text has inside a word."""
        squeezed = _squeezed(other_text)

        def is_inside(word: str) -> bool:
            is_searched = word >= _FIRST_CJK or _MODEL_NUMBER.fullmatch(word)
            return bool(is_searched and _is_inside(word, squeezed))

        found = [word for word in words if word not in _STOP_WORDS and not is_inside(word)]
        if len(found) < len(words) and not set(words) <= _STOP_WORDS:
            self._level = max(self._level, self._extra([word for word in words if word not in found]))
        return found

    def _extra(self, words: Sequence[str]) -> Level:
        """Return the level of words that only one value has. In a person's name, only a middle name is harmless."""
        if self._profile.kind is Kind.PERSON and any(word in _GENERATIONS or word >= _FIRST_CJK for word in words):
            return Level.OTHER_WORD
        return Level.EXTRA

    def _conflict(self, left: Sequence[str], right: Sequence[str]) -> Level:
        kind = self._profile.kind
        if kind is Kind.PERSON:
            return Level.OTHER_WORD
        symbols = [[word for word in words if _SYMBOL.fullmatch(word)] for words in (left, right)]
        if kind is Kind.ADDRESS or self._is_substitution():
            return Level.OTHER_NUMBER if all(symbols) else Level.OTHER_WORD
        rivals = [(word, other) for word in symbols[0] for other in symbols[1] if _have_one_shape(word, other)]
        if self._share_a_model_number():  # then other numbers only describe the thing
            rivals = [pair for pair in rivals if all(map(_MODEL_NUMBER.fullmatch, pair)) and fuzz.ratio(*pair) >= 60]
        if rivals:
            return Level.OTHER_NUMBER
        return Level.OTHER_WORD if self._are_alternatives(left, right) else Level.REWORDED

    def _are_alternatives(self, left: Sequence[str], right: Sequence[str]) -> bool:
        """Return whether the values differ only in a word or two that the column uses often, as it does colours."""
        if self._profile.kind is not Kind.TEXT or not self._are_established or self._share_a_model_number():
            return False
        is_short = max(len(left), len(right)) <= _MAX_VARIANT_WORDS
        return is_short and all(self._are_established(word, other) for word in left for other in right)

    def _share_a_model_number(self) -> bool:
        return any(
            _MODEL_NUMBER.fullmatch(word) and _squeezed(word) in _squeezed(other_text)
            for words, other_text in zip(self._words, reversed(self._texts), strict=True)
            for word in words
        )

    def _is_substitution(self) -> bool:
        """Return whether the values have the same pattern, with other words at the same positions."""
        first, second = self._words
        if max(len(first), len(second)) <= _SHORT_NAME or len(self._left) == len(first):
            return True
        if len(self._left) == len(self._right) == 1 and len(first) == len(second):
            return True
        return _pattern(first, self._left) == _pattern(second, self._right)


def _with_units_joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Join each number to the unit after it, if either value writes that unit without a space.

    >>> _with_units_joined(("grey", "128gb"), ("64", "gb", "grey"))
    (('grey', '128gb'), ('64gb', 'grey'))
    """
    units = {found[2] for word in (*first, *second) if (found := _QUANTITY.fullmatch(word))} - {None}
    if not units:
        return first, second

    def joined(words: Sequence[str]) -> tuple[str, ...]:
        result: list[str] = []
        for word in words:
            if word in units and result and _DIGITS.fullmatch(result[-1]):
                result[-1] += word
            else:
                result.append(word)
        return tuple(result)

    return joined(first), joined(second)


def _order_may_matter(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether the same words may name another thing in the other order.

    That is so if they cross a word of direction, as in `New York to Paris`, or if two plain words only change places,
    as in `milk chocolate`.
    """
    for index, word in enumerate(first):
        if word in _DIRECTIONS and not set(first[:index]).isdisjoint(second[second.index(word) + 1 :]):
            return True
    moved = [word for word, other in zip(first, second, strict=True) if word != other]
    return len(moved) == 2 and not any(map(_SYMBOL.fullmatch, moved))


def _pattern(words: Sequence[str], unexplained: Sequence[str]) -> str:
    """Return a text with `=` for each word that the other value has too, and one `*` for each run of other words."""
    return re.sub(r"\*+", "*", "".join("*" if word in unexplained else "=" for word in words))


def _joined_count(word: str, others: Sequence[str]) -> int:
    """Return how many of the first `others` a word joins or stands for, or else 0."""
    joined = others[0]
    for count, other in enumerate(others[1:], start=2):
        if joined[-1].isdecimal() and other[0].isdecimal():
            break
        joined += other
        if joined == word:
            return count
    initials = "".join(other[0] for other in others if other not in _STOP_WORDS)
    if len(word) > 1 and word.isascii() and word.isalpha() and initials.startswith(word):
        positions = [index for index, other in enumerate(others) if other not in _STOP_WORDS]
        return positions[len(word) - 1] + 1
    return 0


def _symbol_relation(shorter: str, longer: str) -> Level | None:
    """Relate two numbers or codes: they must be equal, or one must continue the other."""
    if _ZEROS.sub("", shorter) == _ZEROS.sub("", longer):
        return Level.SIMILAR
    if _MODEL_NUMBER.fullmatch(longer) and _squeezed(shorter) == _squeezed(longer):
        return Level.SIMILAR
    if "-" in shorter[1:] and longer.startswith(f"{shorter}-"):  # a block's number, and then a room's
        return Level.EXTRA
    return None


def _is_abbreviation(shorter: str, longer: str, kind: Kind) -> bool:
    """Return whether a word is the start of another, as `univ` is, or is contracted from it, as `rd` and `intl` are."""
    if shorter[0] != longer[0] or shorter >= _FIRST_CJK or not (shorter.isalpha() and longer.isalpha()):
        return False
    if kind is Kind.PERSON or len(shorter) < (2 if kind is Kind.ADDRESS else 3):
        return False
    if len(longer) - len(shorter) < 2 or LCSseq.similarity(shorter, longer) < len(shorter):
        return False
    if longer.startswith(shorter.removesuffix("s")):
        return kind is Kind.ADDRESS or shorter[-1] not in "aeiou"
    return sum(letter in "aeiou" for letter in shorter[1:-1]) == 0


def _have_one_shape(word: str, other: str) -> bool:
    """Return whether two symbols are probably two values of one thing, such as two years or two model numbers."""
    if _MODEL_NUMBER.fullmatch(word) and _MODEL_NUMBER.fullmatch(other):
        return True
    shapes = [re.sub(r"[\d.]+", "0", symbol) for symbol in (word, other)]
    if shapes[0] == shapes[1]:
        return abs(len(word.partition(".")[0]) - len(other.partition(".")[0])) <= 1
    return min(len(word), len(other)) >= 4 and fuzz.ratio(word, other) >= 60
