"""Splits a target into words, and tells which of them a source supports."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import regex

from retrieval import japanese
from retrieval.grounding import dates, places, variants
from retrieval.grounding.addresses import find_addresses, has_address
from retrieval.grounding.numbers import Numeral, SourceNumbers, find_numbers
from retrieval.grounding.numerals import word_value
from retrieval.words import MARK, SPACED, UNSPACED, primary_language

_SPACED_WORD = rf"(?:[{SPACED}&&\p{{L}}]\.){{2,}}|{SPACED}[{SPACED}{MARK}]*(?:(?<=\d)[.,]\d[{SPACED}{MARK}]*)*"
_ANY_SPACED = regex.compile(_SPACED_WORD, regex.V1)
_ASCII_WORD = re.compile(r"(?:[A-Za-z]\.){2,}|[A-Za-z0-9]+(?:(?<=\d)[.,]\d[A-Za-z0-9]*)*")  # the same, and faster
_WORD = regex.compile(rf"{_SPACED_WORD}|(?P<run>(?:{UNSPACED}{MARK}*)+)", regex.V1)
_LETTER = regex.compile(rf"{UNSPACED}{MARK}*", regex.V1)
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n\"“])[\W_]{0,4}")
_AFTER_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof)\. ")
_CAPITAL_IN_SENTENCE = regex.compile(r"(?<=[\p{L}\d,] )\p{Lu}[\p{L}\p{M}]+")
_HYPHENATED = re.compile(r"\b([A-Za-z]++)-([A-Za-z]+)")
_GROUP_COMMA = re.compile(r",(?=\d{3}(?!\d))")
_JOINS = re.compile(r"[-/&.,:・'’]?")
_POSSESSIVE = re.compile(r"['’]s\b")
_SHORTEST_EXPANDED_ACRONYM = 3

MAX_SOURCE_CHARACTERS = 200_000  # far more than a model reads; the rest of a source supports nothing

# `capital` has a capital letter where any word may have one, such as at the start of a sentence.
# `unknown` is in a text or a script whose case tells nothing.
# `address` is an email address, a URL or a handle.
Form = Literal["number", "address", "name", "capital", "common", "unknown"]


class TargetWord(NamedTuple):
    """A word of a target. A number is one word, even if it is written as several, as `1.5 million` is.

    Attributes:
        text: The word in its folded spelling.
        form: What its spelling or the Japanese dictionary says that it is.
        numbers: The numbers that it holds.
        is_title_case: Whether only its first letter is a capital, so that it is no acronym.
        acronym: The initials of the run of capitalised words that it is in.
    """

    text: str
    start: int
    end: int
    form: Form
    numbers: tuple[Numeral, ...] = ()
    is_title_case: bool = False
    acronym: str = ""

    @property
    def is_name_like(self) -> bool:
        """Whether its form alone suggests a name, a number or an address."""
        return self.form in ("name", "capital", "number", "address")

    @property
    def identity(self) -> object:
        """What all spellings of this word share: the value of a number, or the folded text."""
        return tuple(number.readings[0] for number in self.numbers) or self.text


@lru_cache(maxsize=2**14)
def target_words(text: str, language: str) -> tuple[TargetWord, ...]:
    """Split a text into words, and give each its form.

    Args:
        text: A target or a prediction.
        language: Its language code.

    Returns:
        The words from left to right, without punctuation.

    >>> [(word.text, word.form) for word in target_words("The U.S. sells 1,200.5 mln", "en")]
    [('the', 'capital'), ('us', 'name'), ('sells', 'common'), ('1200.5 mln', 'number')]
    >>> [word.text for word in target_words("東京で３人が重傷", "ja") if word.form != "common"]
    ['東京', '3']
    """
    numbers = [number for number in find_numbers(text, language) if not number.is_vague]
    words = _with_numbers(text, list(_plain_words(text, language)), numbers)
    return tuple(_with_addresses(text, words))


def _with_addresses(text: str, words: Sequence[TargetWord]) -> Sequence[TargetWord]:
    """Replace the words that an address is made of with one word."""
    addresses = [TargetWord(folded(text[start:end]), start, end, "address") for start, end in find_addresses(text)]
    if not addresses:
        return words
    covered = {position for address in addresses for position in range(address.start, address.end)}
    others = [word for word in words if word.start not in covered and word.end - 1 not in covered]
    return sorted([*others, *addresses], key=lambda word: word.start)


def _plain_words(text: str, language: str) -> Iterator[TargetWord]:
    starts = {match.end() for match in _SENTENCE_START.finditer(text)}
    starts -= {match.end() for match in _AFTER_TITLE.finditer(text)}
    case_tells = _case_tells(text, spaced_words(text))
    acronyms = dict[int, str]()
    for span, initials in variants.acronyms(text):
        for position in span:
            acronyms.setdefault(position, initials)
    for match in _WORD.finditer(text):
        if match["run"]:
            yield from _unspaced_words(match, language)
            continue
        start, end = match.span()
        form = _form(match[0], case_tells, opens_sentence=start in starts)
        is_title_case = match[0][0].isupper() and match[0][1:].islower()
        yield TargetWord(folded(match[0]), start, end, form, (), is_title_case, acronyms.get(start, ""))


def _with_numbers(text: str, words: Sequence[TargetWord], numbers: Sequence[Numeral]) -> list[TargetWord]:
    """Attach each number to its word. The words that one number covers become one."""
    merged = list[TargetWord]()
    index = 0
    for word in words:
        first = index
        while index < len(numbers) and numbers[index].start < word.end:
            index += 1
        own = tuple(numbers[first:index])
        if merged and merged[-1].numbers and word.start < merged[-1].numbers[-1].end:
            merged[-1] = merged[-1]._replace(end=word.end, numbers=merged[-1].numbers + own)
        else:
            merged.append(TargetWord("", word.start, word.end, "number", own) if own else word)
    return [word._replace(text=folded(text[word.start : word.end])) if word.numbers else word for word in merged]


def spaced_words(text: str) -> list[str]:
    """Return the words of a text that are in scripts with spaces, as they are spelled."""
    return (_ASCII_WORD if text.isascii() else _ANY_SPACED).findall(text)


@lru_cache(maxsize=2**16)
def folded(word: str) -> str:
    """Return a word without differences of case, width, digit script, thousands separators or an acronym's dots.

    >>> [folded(word) for word in ("U.S.", "１,５００", "1,5")]
    ['us', '1500', '1,5']
    """
    word = _GROUP_COMMA.sub("", unicodedata.normalize("NFKC", word).casefold())
    if word.endswith("."):
        return word.replace(".", "")
    return word if word.isascii() else "".join(str(unicodedata.decimal(letter, letter)) for letter in word)


def _case_tells(text: str, words: Sequence[str]) -> bool:
    """Tell whether capitals mark names. They do not in a text that has none, or has one on every long word."""
    return not text.islower() and any(word.islower() and len(word) > 3 for word in words)


def _form(word: str, case_tells: bool, opens_sentence: bool) -> Form:
    if any(map(str.isdecimal, word)):
        return "number"
    if word == word.lower():
        return "common" if case_tells and word.islower() else "unknown"
    return "name" if case_tells and len(word) > 1 and not opens_sentence else "capital"


def _unspaced_words(run: regex.Match[str], language: str) -> Iterator[TargetWord]:
    if primary_language(language) != "ja":
        for letter in _LETTER.finditer(run.string, *run.span()):
            yield TargetWord(folded(letter[0]), letter.start(), letter.end(), "unknown")
        return
    # After a number, 日 is a counter and not Japan, so MeCab is given the last digit too.
    follows_digit = run.string[run.start() - 1 : run.start()].isdecimal()
    end = run.start() - follows_digit
    for token in japanese.tokens("1" * follows_digit + run[0]):
        start = max(end, run.start())
        end += len(token.surface)
        if end <= start:
            continue
        form: Form = "unknown" if token.is_unk else "common"
        if token.feature[1] == "固有名詞":
            form = "name"
        yield TargetWord(folded(run.string[start:end]), start, end, form)


class SourceText:
    """A source, as support for the words of a target. Each lookup table is built when it is first needed.

    Args:
        text: The source.
        language: Its language code.

    >>> source = SourceText("Japanese firms pay New York twenty pct in Australia", "en")
    >>> [word.text for word in target_words("Japan, 20pct, 2, NY, Austria", "en") if source.supports(word)]
    ['japan', '20pct', 'ny']
    """

    def __init__(self, text: str, language: str) -> None:
        self._given = text[:MAX_SOURCE_CHARACTERS]
        self._language = primary_language(language)
        self.text = unicodedata.normalize("NFKC", self._given)
        self._spelled = set(spaced_words(self.text))
        self.words = set(map(folded, self._spelled))

    def supports(self, word: TargetWord) -> bool:
        """Tell whether the source has a word, another form of it, or a number of the same value."""
        if word.form == "address":
            return has_address(self.lower_text, word.text)
        if word.text in self.words and not (word.numbers and self._may_be_part_of_number(word.text)):
            return True
        if word.numbers:
            return all(map(self._supports_number, word.numbers))
        if _LETTER.match(word.text):
            return self._has_unspaced(word) or self._has_country(word.text)
        return self._has_form(word.text) or self._has_acronym(word) or self._has_date(word.text)

    def has_stem(self, word: TargetWord) -> bool:
        """Tell whether a common word of the source has the stem of a word, as `closing` has that of `Closes`.

        Names and numbers are never compared by their stems.
        """
        return word.form not in ("name", "number", "address") and self._has_stem(word.text, only_lower_case=True)

    def by_case(self) -> tuple[set[str], set[str]]:
        """Return the words that have a capital and those that have none, if case tells anything in this text."""
        if not _case_tells(self.text, list(self._spelled)):
            return set(), set()
        lower = set(filter(str.islower, self._spelled))
        return {folded(word) for word in self._spelled - lower if word != word.lower()}, set(map(folded, lower))

    def capitalised_in_sentence(self) -> set[str]:
        """Return the words that have a capital and do not start a sentence."""
        return set(map(folded, _CAPITAL_IN_SENTENCE.findall(self.text)))

    @cached_property
    def lower_text(self) -> str:
        """The text without differences of case."""
        return self.text.casefold()

    @cached_property
    def names(self) -> set[str]:
        """The words that may be names."""
        return {word.text for word in target_words(self._given, self._language) if word.form in ("name", "capital")}

    def _may_be_part_of_number(self, word: str) -> bool:
        """Tell whether a word of the source may be only a part of a number, as in `1万2000` or `twenty-five`."""
        return not self.text.isascii() if word.isdecimal() else word_value(word, self._language) is not None

    def _supports_number(self, number: Numeral) -> bool:
        return self._numbers.supports(number) or not self._date_names.isdisjoint(number.readings)

    def _has_unspaced(self, word: TargetWord) -> bool:
        # Such words are split differently in another context, so the text is searched.
        if word.form == "name" and self._language == "ja":
            return variants.has_japanese_name(self.text, word.text)
        return word.text in self.text

    def _has_form(self, word: str) -> bool:
        forms = [word, *variants.plural_forms(word)]
        if not self._plain_words.isdisjoint(map(variants.without_accents, forms)):
            return True
        if self._language not in variants.UNINFLECTED_NAMES and self._has_stem(word, only_lower_case=False):
            return True
        return any(self._has_country(form) or not self.words.isdisjoint(places.derived_forms(form)) for form in forms)

    def _has_stem(self, word: str, only_lower_case: bool) -> bool:
        stem = variants.stem(word, self._language)
        start = stem[:-1] or stem  # a stemmer may change the last letter, as in `city` and `citi`
        return any(
            variants.stem(other, self._language) == stem and (other in self._spelled or not only_lower_case)
            for other in self.words
            if other.startswith(start)
        )

    def _has_country(self, word: str) -> bool:
        return any(map(self._has_place_name, places.synonyms(word)))

    def _has_place_name(self, name: str) -> bool:
        if _LETTER.match(name):
            return name in self.text and variants.has_japanese_name(self.text, name)
        if name.isupper():  # `US` and `U.S.`, but not `us`
            return name in self._spelled or f"{'.'.join(name)}.".lower() in self.text.lower()
        name = name.casefold()
        if " " in name:
            return name.partition(" ")[0] in self.words and name in self.lower_text
        return name in self.words or f"{name}s" in self.words

    def _has_acronym(self, word: TargetWord) -> bool:
        if len(word.acronym) >= _SHORTEST_EXPANDED_ACRONYM and word.acronym.upper() in self._spelled:
            return True
        return len(word.text) > 1 and not word.is_title_case and word.text in self._initials

    def _has_date(self, word: str) -> bool:
        reading = dates.name_reading(word)
        return reading is not None and (reading in self._date_names or self._numbers.has(reading))

    @cached_property
    def _numbers(self) -> SourceNumbers:
        return SourceNumbers(self.text, self._language)

    @cached_property
    def _date_names(self) -> set[str]:
        # In a text with capitals, `may` and `sat` are verbs.
        words = self.by_case()[0] or self.words
        return set(filter(None, map(dates.name_reading, words)))

    @cached_property
    def _plain_words(self) -> set[str]:
        """The words without accents. Those that a hyphen joins are also one word, as `Walmart` is."""
        hyphenated = _HYPHENATED.findall(self.text) if "-" in self.text else []
        words = self.words.union(folded(first + second) for first, second in hyphenated)
        return words if self.text.isascii() else set(map(variants.without_accents, words))

    @cached_property
    def _initials(self) -> str:
        """The initials of each run of capitalised words, joined by spaces."""
        return " ".join(initials for _, initials in variants.acronyms(self.text))


def without(text: str, words: Sequence[TargetWord]) -> str:
    """Return a text without some of its words, and without the marks that joined them.

    >>> text = "Acme's U.S.-Orbit deal (Zeta), done"
    >>> without(text, [word for word in target_words(text, "en") if word.form != "common"])
    'deal, done'
    """
    if not words:
        return text
    kept = list[str]()
    end = 0
    for word in words:
        if not (end and _JOINS.fullmatch(text, end, max(word.start, end))):
            kept.append(text[end : word.start])
        end = ending.end() if (ending := _POSSESSIVE.match(text, word.end)) else max(word.end, end)
    gapped = "\0".join(part.replace("\0", " ") for part in (*kept, text[end:]))
    gapped = re.sub(r"[(（「\[]\0[ \0]*[)）」\]]", "\0", gapped)
    gapped = re.sub(r"(?m)^\0[ \0,:、：-]*|(?<![ \0]) *\0[ \0]*+(?=[,.:;!?]|$)", "", gapped)
    return re.sub(r"(?<! ) *\0[ \0]*", lambda gap: " " * (" " in gap[0]), gapped)
