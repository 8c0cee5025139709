"""Finds every occurrence of some names in a text, however they are spelled there."""

import html
import json
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import regex

from gen.utils.kanji import in_standard_kanji
from retrieval.words import UNSPACED
from templates.ner.spans import LabelledSpan

_LONG_NAME = 7  # letters. Such a name is unlikely to be spelled by chance, so it may have gaps anywhere
# In an address or a file name, words are joined without any sign. These many letters count there ...
_AT_ONE_EDGE = 3  # if they start or end a word, as in `jlee@`
_AT_NO_EDGE = 5  # anywhere

_CHARACTER = regex.compile(r"-\r?\n[ \t]*|\X")  # a hyphen that breaks a word over two lines is one unit
_SEPARATOR = regex.compile(r"[\s\p{Cc}\p{Pc}\p{Pd}.,+/・·'’()]")
_IGNORED = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\u0300-\u036f]")  # the range holds Latin accents
_OUTER_PUNCTUATION = regex.compile(r"^[\s\p{P}]+|(?<![\s\p{P}])[[\s\p{P}]--#]+$", regex.V1)
_JOINS_FREELY = regex.compile(rf"{UNSPACED}|\p{{Hangul}}|[^\p{{L}}\p{{N}}]", regex.V1)  # Korean attaches its particles
_RUN = regex.compile(rf"[\S--{UNSPACED}]+", regex.V1)
_ADDRESS_SIGN = regex.compile(r"[@＠]|://|^#|\w\.[a-z]{2,4}\b")
_ESCAPE = regex.compile(
    r"%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}"  # in a URL
    r"|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u[0-9a-f]{4}|\\[nrt]"  # in JSON
    r"|&#?[0-9a-z]{2,8};",  # in HTML
    regex.IGNORECASE,
)


class _Kind(Enum):
    """The kinds of character, which decide where a word may start."""

    CAPITAL = auto()
    LETTER = auto()
    DIGIT = auto()
    FREE = auto()  # a sign, or a letter of a script without spaces
    SEPARATOR = auto()
    INVISIBLE = auto()  # it may part two words, or stand inside one
    SOFT_HYPHEN = auto()


_INSIDE_A_WORD = {
    (_Kind.CAPITAL, _Kind.CAPITAL),
    (_Kind.CAPITAL, _Kind.LETTER),
    (_Kind.LETTER, _Kind.LETTER),
    (_Kind.DIGIT, _Kind.DIGIT),
}


class SoughtName(NamedTuple):
    """Holds a name to look for."""

    text: str
    label: str
    is_acronym: bool = False  # then only capitals match, so that `US` does not find `us`


class _FoldedText:
    """Holds the letters of a text without case, width, accents and separators.

    Attributes:
        letters: those letters.
        starts, ends: the offsets in the text of each letter.
        edges: for each letter and for the end, whether a word may start there.
        gaps: for each letter, whether a separator stands before it.
    """

    def __init__(self, text: str) -> None:
        self.starts = array("q")
        self.ends = array("q")
        self.edges = bytearray()
        self.gaps = bytearray()
        parts = []
        before = _Kind.FREE
        has_gap = False
        for character in _CHARACTER.finditer(text):
            letters, kind = _folded(character[0])
            if letters:
                if (before, kind) == (_Kind.CAPITAL, _Kind.LETTER):  # as in `ANNLee`
                    self.edges[-1] = True
                self._add(len(letters), character.span(), (before, kind) not in _INSIDE_A_WORD, has_gap)
                parts.append(letters)
                has_gap = False
            has_gap |= kind is _Kind.SEPARATOR
            before = before if kind is _Kind.SOFT_HYPHEN else kind
        self.edges.append(True)
        self.letters = "".join(parts)

    def _add(self, count: int, span: tuple[int, int], is_edge: bool, has_gap: bool) -> None:
        """Record one character, which is folded to `count` letters."""
        for index in range(count):
            self.starts.append(span[0])
            self.ends.append(span[1])
            self.edges.append(is_edge and not index)
            self.gaps.append(has_gap and not index)


class NameFinder:
    """Finds names in a text, in time that grows with the text and the longest name, and not with their number.

    Case, width, accents, variant kanji, invisible characters and escapes such as `%20` are ignored. The words of a name
    may be parted by any separators, or by none. An occurrence starts and ends where a word does, which includes a
    change of case and the edge of a number.

    Example:
        >>> text = "new_york2024, NewYork, New%20York, New Yorker"
        >>> [text[start:end] for start, end, _ in sorted(NameFinder([SoughtName("New York", "LOC")]).find(text))]
        ['new_york', 'NewYork', 'New%20York']
    """

    def __init__(self, names: Iterable[SoughtName]) -> None:
        # A prefix tree of letters. The key "" holds the labels of the names that end there, by their other traits.
        self._tree: dict[str, Any] = {}
        for name in names:
            folded = _FoldedText(_OUTER_PUNCTUATION.sub("", name.text))
            if not any(map(str.isalnum, folded.letters)):
                continue
            node = self._tree
            for letter in folded.letters:
                node = node.setdefault(letter, {})
            node.setdefault("", {}).setdefault((bytes(folded.edges), name.is_acronym), name.label)

    def find(self, text: str) -> set[LabelledSpan]:
        """Return all occurrences, including those that overlap."""
        if not self._tree:
            return set()
        found = set(self._find_as_written(text))
        # Both readings are searched, since what looks like an escape may be none, as in `C:\nancy`.
        if _ESCAPE.search(text):
            plain, offsets = _unescaped(text)
            for start, end, label in self._find_as_written(plain):
                found.add(LabelledSpan(offsets[start], max(offsets[end], offsets[end - 1] + 1), label))
        return found

    def _find_as_written(self, text: str) -> Iterator[LabelledSpan]:
        folded = _FoldedText(text)
        addresses = _addresses(text)
        for first, letter in enumerate(folded.letters):
            start = folded.starts[first]
            if letter not in self._tree or not (folded.edges[first] or addresses[start]):
                continue
            for after, names in self._names_from(folded.letters, first):
                end = folded.ends[after - 1]
                length = after - first
                edges = folded.edges[first] + folded.edges[after]
                is_in_address = bool(addresses[start] and addresses[end - 1]) and length >= _AT_ONE_EDGE
                if edges < 2 and not (is_in_address and (edges or length >= _AT_NO_EDGE)):
                    continue
                gaps = folded.gaps[first + 1 : after]
                for (own_edges, is_acronym), label in names.items():
                    has_its_gaps = length >= _LONG_NAME or all(map(int.__le__, gaps, own_edges[1:]))
                    if has_its_gaps and (not is_acronym or is_in_address or text[start:end].isupper()):
                        yield LabelledSpan(start, end, label)

    def _names_from(self, letters: str, first: int) -> Iterator[tuple[int, dict[tuple[bytes, bool], str]]]:
        """Yield the names whose letters start at an index, with the index after them."""
        node = self._tree
        for index in range(first, len(letters)):
            if letters[index] not in node:
                return
            node = node[letters[index]]
            if "" in node:
                yield index + 1, node[""]


def folded_letters(text: str) -> str:
    """Return a text without case, width, accents and separators.

    >>> folded_letters("José-ＬＥＥ")
    'joselee'
    """
    return _FoldedText(text).letters


@lru_cache(maxsize=2**14)
def _folded(character: str) -> tuple[str, _Kind]:
    """Return the letters that a character counts as, and its kind. The character includes any combining marks."""
    if character == "\xad":
        return "", _Kind.SOFT_HYPHEN
    visible = _IGNORED.sub("", unicodedata.normalize("NFKD", character))
    if not visible or (character.startswith("-") and "\n" in character):
        return "", _Kind.INVISIBLE
    letters = in_standard_kanji(unicodedata.normalize("NFC", _SEPARATOR.sub("", visible).casefold()))
    if not letters:
        return "", _Kind.SEPARATOR
    if _JOINS_FREELY.match(letters):
        return letters, _Kind.FREE
    if letters[0].isnumeric():
        return letters, _Kind.DIGIT
    return letters, _Kind.CAPITAL if visible.isupper() else _Kind.LETTER


def _addresses(text: str) -> bytearray:
    """Return for each character whether it is in an email address, a URL, a handle or a file name."""
    marks = bytearray(len(text))
    for run in _RUN.finditer(text):
        if _ADDRESS_SIGN.search(run[0]):
            marks[run.start() : run.end()] = b"\1" * len(run[0])
    return marks


def _unescaped(text: str) -> tuple[str, Sequence[int]]:
    """Return a text with its escapes decoded, and the offset in the given text of each character and of the end."""
    parts = []
    offsets = array("q")
    position = 0
    for escape in _ESCAPE.finditer(text):
        decoded = _decoded(escape[0])
        parts += [text[position : escape.start()], decoded]
        offsets.extend(range(position, escape.start()))
        offsets.extend([escape.start()] * len(decoded))
        position = escape.end()
    offsets.extend(range(position, len(text) + 1))
    return "".join(parts) + text[position:], offsets


def _decoded(escape: str) -> str:
    if escape.startswith("%"):
        return unquote(escape)
    if escape.startswith("&"):
        return html.unescape(escape)
    return str(json.loads(f'"{escape.lower()}"'))
