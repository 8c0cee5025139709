"""Replaces the entities of a text by their labels, wherever they occur in its row."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

from gen.io.annotations.spans import Annotation
from gen.io.masking.occurrences import NameFinder, SoughtName, folded_letters
from gen.io.masking.selection import CONFIDENT, has_ordinary_word, spans_to_mask
from gen.io.values import as_text, number_as_text
from gen.utils.kanji import HAN, kana_readings
from templates.ner.spans import LabelledSpan
from templates.ner.verbalizer import spelled
from templates.text.words import split_words

_PERSON = re.compile(r"\b(per|pers|person|patient|surname|(first|last|given|family|full) name)$|^name$|^人名|氏名|人物")
_PART_OF_A_LINE = re.compile(r"\S(?:[^\n\r\x85\u2028\u2029]*\S)?")
_INSIDE_A_WORD = re.compile("[\xad\u200c\u200d\u2060\ufeff]")
_LONGEST_ACRONYM = 3  # letters. `US` must not mask every `us`
_LONGEST_READ_NAME = 20  # characters
_READINGS = 5
_SHORTEST_READING = 3  # kana


class Name(NamedTuple):
    """Holds a text that is to be masked wherever it occurs."""

    text: str
    label: str
    score: float


class Masker:
    """Masks names in any text, in all the spellings that `NameFinder` knows.

    Example:
        >>> Masker([Name("Ann Lee", "PER", 0.9)], "en").masked("ANN_LEE is here. Hi, Lee! Leeds is not.")
        '[PER] is here. Hi, [PER]! Leeds is not.'
    """

    def __init__(self, names: Iterable[Name], language: str) -> None:
        self.names = list(names)
        self._language = language
        self._finder = NameFinder(sought for name in self.names for sought in self._sought(name))

    @classmethod
    def of(cls, annotation: Annotation, language: str) -> Self:
        """Return the masker of the entities that were found in a text."""
        return cls((Name(span["text"], span["label"], span["score"]) for span in annotation.entities), language)

    def masked(self, text: str, found: Sequence[LabelledSpan] = ()) -> str:
        """Return a text with the `found` spans, best first, and every occurrence of a name replaced by their labels."""
        return with_masks(text, [*found, *self.occurrences(text)])

    def masked_value(self, value: Any) -> Any:
        """Return any value of a row with its names masked, also in keys. A list may hold a name as separate words."""
        if isinstance(value, dict):
            return dict(zip(self.masked_keys(value), map(self.masked_value, value.values()), strict=True))
        if isinstance(value, list | tuple):
            return list(map(self._masked_item, value))
        if value is None or isinstance(value, bool):
            return value
        text = as_text(number_as_text(value))
        masked = self.masked(text)
        return value if masked == text else masked

    def masked_keys(self, keys: Iterable[Any]) -> list[Any]:
        """Return the keys of an object with their names masked. Keys that would become equal are numbered."""
        masked = {key: self.masked_value(key) for key in keys}
        unique = UniqueNames(key for key, new in masked.items() if new == key)
        return [key if new == key else unique.add(new) for key, new in masked.items()]

    def occurrences(self, text: str) -> list[LabelledSpan]:
        """Return the occurrences of the names in a text, the longest first."""
        found = sorted(self._finder.find(text), key=lambda span: (span.start - span.end, span))
        # In a script without spaces, one character is often a part of another word.
        single = {span for span in found if len(folded_letters(text[span.start : span.end])) == 1}
        words = set(split_words(text, self._language)) if single else set()
        return [span for span in found if span not in single or span[:2] in words]

    def _sought(self, name: Name) -> Iterator[SoughtName]:
        """Yield a name and, for a person, its parts and readings. A person is often called by one of them later on."""
        is_person = bool(_PERSON.search(spelled(name.label)))
        texts = [name.text, *(self._parts(name) if is_person else ())]
        if is_person and name.score >= CONFIDENT:
            texts += [reading for text in texts for reading in _readings(text)]
        longest_acronym = _LONGEST_ACRONYM - is_person  # `LEE` is a name
        for text in texts:
            yield SoughtName(text, name.label, text.isupper() and len(folded_letters(text)) <= longest_acronym)

    def _parts(self, name: Name) -> list[str]:
        """Return the words of a person's name. A weak span may include ordinary words, which are left out."""
        words = [word for word in self._words(name.text) if word[0].isalpha() and len(folded_letters(word)) > 1]
        return [word for word in words if name.score >= CONFIDENT or name.text.islower() or not has_ordinary_word(word)]

    def _masked_item(self, item: Any) -> Any:
        label = self._labels_of_words.get(folded_letters(item)) if isinstance(item, str) else None
        return f"[{label}]" if label else self.masked_value(item)

    @cached_property
    def _labels_of_words(self) -> Mapping[str, str]:
        words = ((word, name.label) for name in self.names for word in self._words(name.text))
        return {folded_letters(word): label for word, label in words if word[0].isalnum()}

    def _words(self, text: str) -> list[str]:
        text = _INSIDE_A_WORD.sub("", text)
        return [text[start:end] for start, end in split_words(text, self._language)]


class UniqueNames:
    """Makes names unique by numbering them. Case is ignored, as some file systems ignore it.

    Example:
        >>> names = UniqueNames(["a.txt"])
        >>> names.add("A", ".txt"), names.add("b", ".txt"), names.add("a", ".txt")
        ('A (2).txt', 'b.txt', 'a (3).txt')
    """

    def __init__(self, taken: Iterable[Any] = ()) -> None:
        self._last_numbers = {str(name).casefold(): 1 for name in taken}

    def add(self, stem: str, ending: str = "") -> str:
        """Return a name that has not been taken."""
        name = stem + ending
        wanted = name.casefold()
        while name.casefold() in self._last_numbers:
            self._last_numbers[wanted] += 1
            name = f"{stem} ({self._last_numbers[wanted]}){ending}"
        self._last_numbers[name.casefold()] = 1
        return name


def _readings(name: str) -> list[str]:
    """Return the likely readings in katakana of a name in kanji. A short one would be found inside other words."""
    if not HAN.search(name) or len(name) > _LONGEST_READ_NAME:
        return []
    readings = kana_readings(folded_letters(name), _READINGS)
    return [reading for reading in readings if len(reading) >= _SHORTEST_READING]


def to_mask(annotation: Annotation, language: str) -> Annotation:
    """Return a prediction with only the spans that are to be masked, best first."""
    return annotation._replace(entities=spans_to_mask(annotation.text, annotation.entities, language))


def spans_in(part: str, annotation: Annotation) -> list[LabelledSpan]:
    """Return the found spans, with their offsets in a column from which the text was built."""
    if (offset := annotation.text.find(part)) < 0:
        return []
    spans = (LabelledSpan(span["start"], span["end"], span["label"]) for span in annotation.entities)
    return within(spans, offset, len(part))


def within(spans: Iterable[LabelledSpan], offset: int, length: int) -> list[LabelledSpan]:
    """Return the parts of spans that are in a piece of their text, with offsets in that piece."""
    moved = (LabelledSpan(max(start - offset, 0), min(end - offset, length), label) for start, end, label in spans)
    return [span for span in moved if span.start < span.end]


def with_masks(text: str, spans: Sequence[LabelledSpan]) -> str:
    """Return a text with its spans replaced by their labels. A span that has line breaks keeps them.

    >>> with_masks("Ann\\r\\n\\r\\nLee left", [LabelledSpan(0, 10, "PER")])
    '[PER]\\r\\n\\r\\n[PER] left'
    """
    pieces = []
    position = 0
    for start, end, label in _merged(spans):
        for part in _PART_OF_A_LINE.finditer(text, start, end):
            pieces += [text[position : part.start()], f"[{label}]"]
            position = part.end()
    return "".join(pieces) + text[position:]


def _merged(spans: Sequence[LabelledSpan]) -> list[LabelledSpan]:
    """Return spans in the order of the text, with those that overlap as one. It has the label of the first given."""
    groups = list[tuple[int, int, int]]()  # the start, the end, and the index of the first span
    for index in sorted(range(len(spans)), key=spans.__getitem__):
        start, end, _ = spans[index]
        if groups and start < groups[-1][1]:
            start, earlier_end, earlier_index = groups.pop()
            groups.append((start, max(end, earlier_end), min(index, earlier_index)))
        else:
            groups.append((start, end, index))
    return [LabelledSpan(start, end, spans[index].label) for start, end, index in groups]
