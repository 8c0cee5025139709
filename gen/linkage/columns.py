"""The fields of many entries, each as its distinct values with their TF-IDF vectors."""

import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import regex
from pydantic import BaseModel
from scipy.sparse import csr_array

from gen.io.entries import Entry
from gen.linkage.japanese import is_kana, readings
from gen.linkage.sounds import consonants, romanised, unvoiced_consonants

WHOLE = ""  # the name of all fields together, and so of a plain name
# Distances between strings take time with the product of two lengths. Beyond this a value is compared by its words.
MAX_COMPARED_LENGTH = 200
MAX_FIELDS = 500  # that are compared one by one. Each takes time and memory for every pair
LONG_FIELD_LENGTH = 100  # a field whose values have more characters on average is compared by its words
_MAX_NAME_LENGTH = 30  # characters on average, of a column that is compared by sound
_IDENTIFYING_WORDS = 3  # so many unique words name an entry as well as any more
_HASH_BUCKETS = 2**30
# These smooth the inverse document frequency. Without them, a name that has a few spellings in the table would weigh
# less than a typo.
_PSEUDO_COUNT = 300  # added to the number of entries
_TERM_PSEUDO_COUNT = 15  # added to the number of entries that have a term
_MIN_COUNT = 2  # a term of so few entries is as good as unique, and need not be stored
_WORD = regex.compile(r"\p{Han}|\p{Katakana}[\p{Katakana}ー]*|[^\s\p{Han}\p{Katakana}]+")
_JOINER = regex.compile(r"(?<=\w)(?:[-'’/・]|(?<!\d)\.|\.(?!\d)|(?<=\d),(?=\d{3}))(?=\w)")
_NOT_A_WORD = regex.compile(r"(?:[^\w.+#]|(?<!\d)\.|\.(?!\d)|(?<![\w+])[+#])+")
_ACCENT = regex.compile(r"(?<=\p{Latin})\p{Mn}+")
_NUMBER = regex.compile(r"\d+(?:\.\d+)?")
_QUANTITY = regex.compile(r"\D{0,2}(\d+(?:\.\d+)?)\D{0,2}")
_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}


def folded(text: str) -> str:
    """A value without case, width, accents and punctuation.

    >>> folded("Café DSC-W150, 8.1 MP (C++)"), folded("ｱｸﾒ・さくら"), folded("???")
    ('cafe dscw150 8.1 mp c++', 'アクメサクラ', '???')
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text))).translate(_KATAKANA)
    return _NOT_A_WORD.sub(" ", _JOINER.sub("", text.casefold())).strip() or text


class TermCounts(BaseModel):
    """In how many entries each common term stands. Terms are hashes, so this holds no text."""

    entries: int
    terms: list[int]
    counts: list[int]

    def of(self, terms: np.ndarray) -> np.ndarray:
        known, counts = self._arrays
        places = np.searchsorted(known, terms)
        return np.where(known[places] == terms, counts[places], _MIN_COUNT)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([*self.terms, _HASH_BUCKETS]), np.array([*self.counts, _MIN_COUNT])


class Terms:
    """Some values as unit vectors, in which a term weighs by how few entries have it."""

    def __init__(self, values: Sequence[str], uses: np.ndarray, known: TermCounts | None, **splitting: Any) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer

        options = {"binary": True, "norm": None, "alternate_sign": False, "lowercase": False, "dtype": np.float32}
        hashed = HashingVectorizer(n_features=_HASH_BUCKETS, **options, **splitting).transform(values)
        self.hashes = np.unique(hashed.indices)
        columns = np.searchsorted(self.hashes, hashed.indices).astype(hashed.indices.dtype)
        self.vectors = csr_array((hashed.data, columns, hashed.indptr), (len(values), max(len(self.hashes), 1)))
        self.counts = (uses @ self.vectors).astype(np.int64)
        self._entries = known.entries if known else int(uses.sum())
        rarity = _rarity(known.of(self.hashes) if known else self.counts, self._entries)[columns]
        self.vectors.data = rarity
        self.lengths = np.sqrt(self.vectors.power(2).sum(axis=1))
        self.vectors.data /= np.repeat(self.lengths, np.diff(hashed.indptr))

    def stored(self) -> TermCounts:
        (common,) = np.nonzero(self.counts > _MIN_COUNT)
        return TermCounts(
            entries=self._entries, terms=self.hashes[common].tolist(), counts=self.counts[common].tolist()
        )


def _rarity(counts: np.ndarray, entries: int) -> np.ndarray:
    """Return the inverse document frequency, as a fraction of that of a unique term."""
    total = entries + _PSEUDO_COUNT
    idf = np.log(total / (np.maximum(counts, _MIN_COUNT) + _TERM_PSEUDO_COUNT))
    unique_idf = np.log(total / (_MIN_COUNT + _TERM_PSEUDO_COUNT))
    rarity: np.ndarray = idf / unique_idf
    return rarity.astype(np.float32)


class Column:
    """One field of many entries. `of` gives the index of each entry's value, and value 0 is the empty one.

    Args:
        texts: Each entry's text, as it was written.
        language: The language in which the texts are read aloud.
        known: Term counts that replace the column's own.
        standard: Each entry's text in standard form. Without it, the texts are only `folded`.
    """

    def __init__(
        self,
        texts: Sequence[str],
        language: str,
        known: Mapping[str, TermCounts] | None = None,
        standard: Sequence[str] | None = None,
    ) -> None:
        self._language = language
        self._known = known or {}
        if standard is None:
            by_text = {text: folded(text) for text in dict.fromkeys(texts)}
            standard = list(map(by_text.__getitem__, texts))
        indices = {value: index for index, value in enumerate(dict.fromkeys(["", *standard]))}
        self.values = list(indices)
        self.of = np.fromiter(map(indices.__getitem__, standard), np.int32, len(texts))
        self.uses = np.bincount(self.of, minlength=len(indices))
        used, first_entries = np.unique(self.of, return_index=True)
        self.written = ["", *(texts[entry] for entry in first_entries[used > 0].tolist())]

    @cached_property
    def rarity(self) -> np.ndarray:
        """Of each value: how much it says that two entries share it."""
        return _rarity(self.uses, int(self.uses[1:].sum())) * (np.arange(len(self.uses)) > 0)

    @cached_property
    def mean_length(self) -> float:
        return self._mean(np.fromiter(map(len, self.values), int))

    @cached_property
    def weight(self) -> float:
        """How far it can name an entry. A price or a state says little, and no description is written twice alike."""
        information = min(self._mean(self.words.lengths**2) / _IDENTIFYING_WORDS, 1)
        return information * min(0.8 * LONG_FIELD_LENGTH / max(self.mean_length, 1), 1) ** 2

    @cached_property
    def is_ascii(self) -> bool:
        return all(map(str.isascii, self.values))

    @cached_property
    def is_kana(self) -> np.ndarray:
        """Tells for each value whether it is a Japanese reading."""
        return np.array([not value.isascii() and is_kana(value) for value in self.values])

    @cached_property
    def mixes_scripts(self) -> bool:
        """Tells whether some names are Japanese readings and others are not."""
        is_short = self.mean_length <= _MAX_NAME_LENGTH
        return is_short and not self.is_ascii and bool(0 < self.is_kana.sum() < len(self.values) - 1)

    @cached_property
    def spelled(self) -> np.ndarray:
        return np.array([value[:MAX_COMPARED_LENGTH] for value in self.values], dtype=object)

    @cached_property
    def letters(self) -> Terms:
        known = self._known.get("letters")
        return Terms(self.spelled.tolist(), self.uses, known, analyzer="char_wb", ngram_range=(2, 3))

    @cached_property
    def words(self) -> Terms:
        return self.terms(_WORD.findall, "words")

    @cached_property
    def numbers(self) -> Terms:
        return self.terms(lambda value: [each.removesuffix(".0") for each in _NUMBER.findall(value)], "numbers")

    @cached_property
    def quantities(self) -> np.ndarray:
        found = map(_QUANTITY.fullmatch, self.spelled)
        return np.array([float(each[1]) if each else np.nan for each in found])

    @cached_property
    def readings(self) -> np.ndarray:
        return np.array([romanised(text[:MAX_COMPARED_LENGTH], self._language) for text in self.written], dtype=object)

    @cached_property
    def consonants(self) -> np.ndarray:
        return np.array(list(map(consonants, self.readings)), dtype=object)

    def terms(self, split: Callable[[str], list[str]], name: str = "") -> Terms:
        return Terms(self.values, self.uses, self._known.get(name), analyzer=split)

    def stored(self) -> dict[str, TermCounts]:
        return {name: getattr(self, name).stored() for name in ("letters", "words", "numbers")}

    def by_sound(self) -> "Column":
        """The same entries, as they sound."""
        sounds = self.readings + " " + self.consonants
        return Column(sounds[self.of].tolist(), self._language)

    def by_reading(self) -> "Column":
        """Return the same entries as they are read in Japanese, with the two likeliest readings of each."""
        sounds = np.array(
            [" ".join([*readings(value)[:2], unvoiced_consonants(value)]) for value in self.spelled], object
        )
        return Column(sounds[self.of].tolist(), self._language)

    def _mean(self, of_values: np.ndarray) -> float:
        return float(of_values @ self.uses / max(self.uses[1:].sum(), 1))


def long_fields(entries: Sequence[Entry], fields: Sequence[str]) -> list[str]:
    """Those that describe an entry, and would drown what names it."""
    texts = {name: field_texts(entries, name) for name in fields}
    return [name for name, each in texts.items() if sum(map(len, each)) > LONG_FIELD_LENGTH * sum(map(bool, each))]


def columns_of(
    entries: Sequence[Entry],
    fields: Sequence[str],
    left_out: Collection[str],
    language: str,
    known: Mapping[str, Mapping[str, TermCounts]] | None = None,
    standard: Sequence[Entry] | None = None,
) -> dict[str, Column]:
    """Make a column for each field, and one for the whole entry.

    Args:
        entries: Names or records, as they were written.
        fields: The fields that get a column of their own.
        left_out: The fields that are not part of the whole entry.
        language: The language in which the texts are read aloud.
        known: Term counts for each column, which replace its own.
        standard: The same entries in standard form. Without them, the texts are only `folded`.

    Returns:
        The columns by field, with that of the whole entry under `WHOLE`.
    """
    skipped = set(left_out)

    def texts(source: Sequence[Entry], name: str) -> list[str]:
        return [_whole_text(entry, skipped) for entry in source] if name == WHOLE else field_texts(source, name)

    return {
        name: Column(
            texts(entries, name),
            language,
            known[name] if known else None,
            None if standard is None else texts(standard, name),
        )
        for name in [*fields, WHOLE]
    }


def _whole_text(entry: Entry, skipped: Collection[str]) -> str:
    return entry if isinstance(entry, str) else " ".join(entry[name] for name in entry if name not in skipped)


def field_texts(entries: Sequence[Entry], field: str) -> list[str]:
    return ["" if isinstance(entry, str) else entry.get(field, "") for entry in entries]
