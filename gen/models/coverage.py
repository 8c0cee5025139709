"""Checks whether a tokenizer can read and write the data."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache

from gen.errors import GenError
from gen.utils.console import counted, log, share_of
from templates.text.tokens import LiteralTokenizer, one_line

MOST_UNKNOWN = 0.3
_MAX_NAMED = 20
_SAMPLED_PARTS = 100
_PART_LENGTH = 1000  # characters
UNREADABLE = ("row[|s]", "[is|are] mostly unknown to the tokenizer, or lost a word to it, and marked as unreadable.")
_REMEDY = "Use a model made for the language, or a multilingual one such as FacebookAI/xlm-roberta-base."


class Coverage:
    """Counts the data's characters that the tokenizer lacks. A whole unknown sentence may be only one token."""

    def __init__(self) -> None:
        self._sources = Counter[str]()
        self._targets = Counter[str]()

    def add(self, sources: Iterable[str], targets: Iterable[str] = ()) -> None:
        for counts, texts in ((self._sources, sources), (self._targets, targets)):
            counts.update(unicodedata.normalize("NFC", " ".join(map(one_line, texts))))
            del counts[" "]

    def check(self, tokenizer: LiteralTokenizer, model: str) -> None:
        """Raise `GenError` if much of the data is unknown to the tokenizer, and otherwise warn of what is."""
        _check(tokenizer, model, self._targets, "targets", "write")
        _check(tokenizer, model, self._sources, "sources", "read")


class Readability:
    """Finds rows to predict that the tokenizer cannot read. Only letters and digits count: a row may be `<3`."""

    def __init__(self, tokenizer: LiteralTokenizer, model: str) -> None:
        self._model = model
        self._is_unknown = unknown_letter_test(tokenizer)

    def is_unreadable(self, texts: Iterable[str]) -> bool:
        """Return whether more than `MOST_UNKNOWN` of the letters of any of a row's texts are unknown."""
        return any(unknown.total() > MOST_UNKNOWN * letters for unknown, letters in map(self._count, texts))

    def has_unknown_letter(self, texts: Iterable[str]) -> bool:
        """Tell whether the tokenizer lacks any letter of a row, as it is given or in lower case."""
        letters = {letter for text in texts for letter in unicodedata.normalize("NFC", text)}
        return any(map(self._is_unknown, letters.union("".join(letters).lower())))

    def check(self, rows: Iterable[Collection[str]]) -> list[int]:
        """Return the indexes of the unreadable rows. Raise `GenError` if they are more than half of the rows."""
        unknown = Counter[str]()
        positions = []
        count = 0
        for count, texts in enumerate(rows, start=1):
            if self.is_unreadable(texts):
                positions.append(count - 1)
                unknown.update(self._count(" ".join(map(_sample, texts)))[0])
        if 2 * len(positions) > count:
            rows_lost = share_of(len(positions), count, "row[|s]")
            raise GenError(
                f"the tokenizer of {self._model} cannot read this data: much of the text of {rows_lost} becomes "
                f"unknown tokens ({_named(unknown)}). {_REMEDY}"
            )
        return positions

    def _count(self, text: str) -> tuple[Counter[str], int]:
        """Return the unknown letters and, if there are any, the number of all. A very long text is sampled."""
        text = unicodedata.normalize("NFC", _sample(text))
        if not any(map(self._is_unknown, set(text))):
            return Counter(), 0
        return Counter(filter(self._is_unknown, text)), sum(map(str.isalnum, text))


def unknown_letter_test(tokenizer: LiteralTokenizer) -> Callable[[str], bool]:
    """Return a function that tells whether a character is a letter or a digit that the tokenizer lacks."""
    return cache(lambda letter: letter.isalnum() and bool(_unknown(tokenizer, Counter(letter))))


def _sample(text: str) -> str:
    """Return the text, or evenly spaced parts of it if it is very long."""
    if len(text) <= _SAMPLED_PARTS * _PART_LENGTH:
        return text
    step = len(text) // _SAMPLED_PARTS
    return "".join(text[part * step : part * step + _PART_LENGTH] for part in range(_SAMPLED_PARTS))


def _check(tokenizer: LiteralTokenizer, model: str, counts: Counter[str], side: str, verb: str) -> None:
    if not (unknown := _unknown(tokenizer, counts, as_targets=side == "targets")):
        return
    if (fraction := unknown.total() / counts.total()) > MOST_UNKNOWN:
        raise GenError(
            f"the tokenizer of {model} cannot {verb} this data: {fraction:.0%} of the characters in the {side} become "
            f"unknown tokens ({_named(unknown)}). {_REMEDY}"
        )
    times = counted(unknown.total(), "time[|s]")
    log.warning(
        f"{model} cannot {verb} these characters, found {times} in the {side}: {_named(unknown)}. "
        f"{_remedy(tokenizer, unknown)}"
    )


def _remedy(tokenizer: LiteralTokenizer, unknown: Counter[str]) -> str:
    """Return what to do about unknown characters. Many tokenizers know a letter, but not its full-width form."""
    plain_forms = (Counter(unicodedata.normalize("NFKC", character)) for character in unknown)
    if all(_unknown(tokenizer, characters) for characters in plain_forms):
        return "If they matter, replace them in your texts, or use a model that knows them."
    return (
        "Some are full-width or other variants of characters that it knows. Convert your texts for training and for "
        "prediction with unicodedata.normalize('NFKC', text), or use a multilingual model."
    )


def _named(unknown: Counter[str]) -> str:
    named = " ".join(character for character, _ in unknown.most_common(_MAX_NAMED))
    return f"{named} and {len(unknown) - _MAX_NAMED:,} more" if len(unknown) > _MAX_NAMED else named


def _unknown(tokenizer: LiteralTokenizer, counts: Counter[str], *, as_targets: bool = False) -> Counter[str]:
    """Return the counts of those characters that become the unknown token."""
    encodings = zip(counts.items(), tokenizer.encode(counts, as_targets=as_targets), strict=True)
    return Counter(dict(count for count, encoding in encodings if tokenizer.unknown_id in encoding.ids))
