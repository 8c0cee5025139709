"""Finds known names in a text."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache

from templates.ner.spans import LabelledSpan
from templates.text.words import is_inside_spaced_word

KNOWN_LABEL = 10  # the odds of the label that a dictionary gives are multiplied by this


class Dictionary:
    """Finds names by their exact spelling, apart from character width.

    In a script with spaces, a name must consist of whole words.

    >>> list(Dictionary([("Ann", "PER"), ("東京", "LOC")]).hits("Anne, Ａnn, 東京都"))
    [LabelledSpan(start=6, end=9, label='PER'), LabelledSpan(start=11, end=13, label='LOC')]
    """

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._labels = defaultdict[str, set[str]](set)
        self._lengths = defaultdict[str, set[int]](set)
        for given, label in entries:
            if name := _folded(" ".join(given.split())):
                self._labels[name].add(label)
                self._lengths[name[0]].add(len(name))

    def hits(self, text: str) -> Iterator[LabelledSpan]:
        """Yield each occurrence of a name, once for each of its labels. Occurrences may overlap."""
        for start, character in enumerate(folded := _folded(text) if self._labels else ""):
            if character in self._lengths and not is_inside_spaced_word(text, start):
                for end in sorted(start + length for length in self._lengths[character] if start + length <= len(text)):
                    if (labels := self._labels.get(folded[start:end])) and not is_inside_spaced_word(text, end):
                        yield from (LabelledSpan(start, end, label) for label in sorted(labels))


def favouring_known(probabilities: Mapping[str, float], known: Collection[str]) -> dict[str, float]:
    """Return a weight for each label: its probability, multiplied by `KNOWN_LABEL` if a dictionary gives it."""
    return {label: value * (KNOWN_LABEL if label in known else 1) for label, value in probabilities.items()}


def _folded(text: str) -> str:
    """Return the text with plain spaces and normalised character widths. Its offsets do not change."""
    return "".join(map(_narrow, text))


@cache
def _narrow(character: str) -> str:
    folded = " " if character.isspace() else unicodedata.normalize("NFKC", character)
    return folded if len(folded) == 1 else character
