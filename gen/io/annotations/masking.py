"""Replaces the entities of a text by their labels, wherever they occur in its row."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple, Self

from gen.io.annotations.spans import Annotation
from gen.io.plain_text import LINE_END
from gen.io.values import number_as_text
from templates.ner.dictionary import Dictionary
from templates.ner.spans import LabelledSpan
from templates.ner.verbalizer import spelled
from templates.text.words import split_words

_PERSON = re.compile(r"\b(per|pers|person|patient|surname|(first|last|given|family|full) name)$|^name$|^人名|氏名|人物")
_MASK = re.compile(r"\[[^][]+]")
_LONGEST_ACRONYM = 3  # letters. `US` must not mask every `us`
_SURE = 0.5  # the score from which a name is masked in the other lines of a file too


class Name(NamedTuple):
    """Holds a text that is to be masked wherever it occurs."""

    text: str
    label: str
    score: float


class Masker:
    """Masks names in any text, as whole words, whatever their case and width.

    Example:
        >>> Masker([Name("Ann Lee", "PER", 0.9)], "en").masked("ANN LEE is here. Hi, Lee! Leeds is not.")
        '[PER] is here. Hi, [PER]! Leeds is not.'
    """

    def __init__(self, names: Iterable[Name], language: str) -> None:
        self.names = list(names)
        self._language = language
        entries = [(name.text, name.label) for name in self.names]
        for name in self.names:
            if _PERSON.search(spelled(name.label)):  # a person is often called by one part of the name later on
                entries += ((word, name.label) for word in self._words(name.text) if word.isalpha() and word[1:])
        self._acronyms = Dictionary(entry for entry in entries if _is_acronym(entry[0]))
        self._others = Dictionary((_lowered(text), label) for text, label in entries if not _is_acronym(text))

    @classmethod
    def of(cls, annotation: Annotation, language: str) -> Self:
        """Return the masker of the entities that were found in a text."""
        return cls((Name(span["text"], span["label"], span["score"]) for span in annotation.entities), language)

    def masked(self, text: str, found: Sequence[LabelledSpan] = ()) -> str:
        """Return a text with the `found` spans, best first, and every occurrence of a name replaced by their labels.

        Spans that overlap become one, with the label of the best.
        """
        spans = [*found, *sorted(self._occurrences(text), key=lambda span: span.start - span.end)]
        pieces = []
        position = 0
        for start, end, label in _merged(spans):
            pieces += [text[position:start], f"[{label}]"]
            position = end
        return "".join(pieces) + text[position:]

    def masked_value(self, value: Any) -> Any:
        """Return any value of a row with its names masked. A list may hold a name as separate words."""
        if isinstance(value, dict):
            return {key: self.masked_value(item) for key, item in value.items()}
        if isinstance(value, list):
            labels = {word: name.label for name in self.names for word in self._words(name.text) if word.isalnum()}
            words = (labels.get(item) if isinstance(item, str) else None for item in value)
            return [
                f"[{label}]" if label else self.masked_value(item) for label, item in zip(words, value, strict=True)
            ]
        text = number_as_text(value)
        masked = self.masked(text) if isinstance(text, str) else text
        return value if masked == text else masked

    def _occurrences(self, text: str) -> Iterator[LabelledSpan]:
        hits = [*self._acronyms.hits(text), *self._others.hits(_lowered(text))]
        # In a script without spaces, one character is often a part of another word.
        words = set(split_words(text, self._language)) if any(hit.end - hit.start == 1 for hit in hits) else set()
        return (hit for hit in hits if hit.end - hit.start > 1 or hit[:2] in words)

    def _words(self, text: str) -> list[str]:
        return [text[start:end] for start, end in split_words(text, self._language)]


def spans_in(part: str, annotation: Annotation) -> list[LabelledSpan]:
    """Return the found spans, best first, with their offsets in a column from which the text was built."""
    offset = annotation.text.find(part)
    ranked = sorted(annotation.entities, key=lambda span: -span["score"]) if offset >= 0 else []
    moved = ((max(span["start"] - offset, 0), min(span["end"] - offset, len(part)), span["label"]) for span in ranked)
    return [LabelledSpan(start, end, label) for start, end, label in moved if start < end]


def as_masked_line(annotation: Annotation, fields: Mapping[str, Any], language: str) -> dict[str, Any]:
    """Return the row from which `write_masked_lines` writes a text."""
    masker = Masker.of(annotation, language)
    text = masker.masked(annotation.text, spans_in(annotation.text, annotation))
    is_line = LINE_END in fields
    names = [name for name in masker.names if is_line and name.score >= _SURE]
    return {
        "text": text + (fields[LINE_END] if is_line else "\n"),
        "labels": sorted({name.label for name in masker.names}),
        "names": [name._asdict() for name in names],
        "language": language,
    }


def write_masked_lines(rows: Callable[[], Iterable[Mapping[str, Any]]], file: BinaryIO) -> None:
    """Write masked texts as plain text. The lines of one file are one text, so each loses the others' names too."""
    names = dict[tuple[str, str], Name]()
    language = "en"
    for row in rows():
        language = row["language"]
        names |= {(name["text"], name["label"]): Name(**name) for name in row["names"]}
    masker = Masker(names.values(), language)
    for row in rows():
        text = row["text"]
        masks = [mask for mask in _MASK.finditer(text) if mask[0][1:-1] in row["labels"]]
        edges = [0, *(edge for mask in masks for edge in mask.span()), len(text)]
        parts = [text[start:end] for start, end in pairwise(edges)]
        parts[::2] = map(masker.masked, parts[::2])
        file.write("".join(parts).encode())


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


def _is_acronym(name: str) -> bool:
    return name.isupper() and len(name) <= _LONGEST_ACRONYM


def _lowered(text: str) -> str:
    """Return a text in lower case, with the same offsets. `İ` would become two characters."""
    return text.replace("İ", "I").lower().replace("ς", "σ")
