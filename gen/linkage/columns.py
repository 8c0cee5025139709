"""Holds each field of many entries as its distinct values, with their TF-IDF vectors."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex
from pydantic import BaseModel
from scipy.sparse import csr_array

from gen.io.entries import Entry
from gen.linkage.japanese import is_kana, readings
from gen.linkage.sounds import consonants, romanised, unvoiced_consonants
from gen.utils.hashing import character_ngrams, hashed_counts

WHOLE = ""  # the name of all fields together, and so of a plain name
# Distances between strings take time with the product of two lengths. Beyond this a value is compared by its words.
MAX_COMPARED_LENGTH = 200
MAX_FIELDS = 500  # that are compared one by one. Each takes time and memory for every pair
LONG_FIELD_LENGTH = 100  # a field whose values have more characters on average is compared by its words
_MAX_NAME_LENGTH = 30  # characters on average, of a column that is compared by sound
_IDENTIFYING_WORDS = 3  # so many unique words name an entry as well as any more
_HASH_BUCKETS = 2**30
_VALUES_PER_BLOCK = 2**14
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
_CODE = regex.compile(r"(?<![a-z0-9])(?=[a-z]*\d)(?:[a-z0-9]{5,}|(?=\d*[a-z])[a-z0-9]{4})")
_MAX_CODES = 8
_QUANTITY = regex.compile(r"\D{0,2}(\d+(?:\.\d+)?)\D{0,2}")
_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}


def folded(text: str) -> str:
    """Return a value without case, width, accents and punctuation.

    >>> folded("Café DSC-W150, 8.1 MP (C++)"), folded("ｱｸﾒ・さくら"), folded("???")
    ('cafe dscw150 8.1 mp c++', 'アクメサクラ', '???')
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text))).translate(_KATAKANA)
    return _NOT_A_WORD.sub(" ", _JOINER.sub("", text.casefold())).strip() or text


class TermCounts(BaseModel):
    """Holds the number of entries that have each common term. Terms are hashes, so it has no text."""

    entries: int
    terms: list[int]
    counts: list[int]

    def of(self, terms: np.ndarray) -> np.ndarray:
        known, counts = self._arrays
        positions = np.searchsorted(known, terms)
        return np.where(known[positions] == terms, counts[positions], _MIN_COUNT)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([*self.terms, _HASH_BUCKETS]), np.array([*self.counts, _MIN_COUNT])


class HashedTerms(NamedTuple):
    """The terms of some values."""

    hashes: np.ndarray  # of all terms, in ascending order
    found: csr_array  # a row for each value, with a number above 0 in the column of each of its terms


def hashed_terms(values: Sequence[str], split: Callable[[str], Iterable[str]]) -> HashedTerms:
    """Split values into terms."""
    hashed = hashed_counts(map(split, values), _HASH_BUCKETS)
    hashes = np.unique(hashed.indices)
    columns = np.searchsorted(hashes, hashed.indices).astype(hashed.indices.dtype)
    ones = np.ones(len(columns), np.float32)
    return HashedTerms(hashes, csr_array((ones, columns, hashed.indptr), (len(values), max(len(hashes), 1))))


def hashed_letters(values: Sequence[str]) -> HashedTerms:
    """Split values into the pairs and triples of characters in their words. Each word is split only once."""
    indices = {"": 0}
    every_word = (indices.setdefault(word, len(indices)) for value in values for word in value.split())
    words = np.fromiter(every_word, np.int32)
    starts = np.cumsum([0, *(len(value.split()) for value in values)], dtype=np.int32)
    hashes, of_words = hashed_terms(list(indices), lambda word: character_ngrams(word, 2, 3))
    found = csr_array((np.ones(len(words), np.float32), words, starts), (len(values), len(indices))) @ of_words
    found.sort_indices()
    return HashedTerms(hashes, found)


class Terms:
    """Some values as unit vectors, in which a term weighs by how few entries have it.

    Args:
        hashed: The terms of the values. Their matrix is changed in place, since it can take gigabytes.
        uses: How many entries have each value.
        known: Term counts that replace those of these entries.
    """

    def __init__(self, hashed: HashedTerms, uses: np.ndarray, known: TermCounts | None) -> None:
        self.hashes, self.vectors = hashed
        self.counts = self.count(uses)
        self._entries = known.entries if known else int(uses.sum())
        rarity = _rarity(known.of(self.hashes) if known else self.counts, self._entries)
        self.lengths = np.empty(len(uses), np.float32)
        for rows, items in self._blocks():
            self.vectors.data[items] = rarity[self.vectors.indices[items]]
            block = self.vectors[rows]
            self.lengths[rows] = np.sqrt(block.power(2).sum(axis=1))
            self.vectors.data[items] /= np.repeat(self.lengths[rows], np.diff(block.indptr))

    def count(self, uses: np.ndarray) -> np.ndarray:
        """Return how many entries have each term, if `uses` tells how many have each value."""
        counts = np.zeros(self.vectors.shape[1], np.int64)
        sizes = np.diff(self.vectors.indptr)
        for rows, items in self._blocks():
            weights = np.repeat(uses[rows], sizes[rows])
            counts += np.bincount(self.vectors.indices[items], weights, len(counts)).astype(np.int64)
        return counts

    def _blocks(self) -> Iterator[tuple[slice, slice]]:
        """Yield each block of values, as a slice of the rows and a slice of the matrix's stored items."""
        starts = self.vectors.indptr
        for start in range(0, len(starts) - 1, _VALUES_PER_BLOCK):
            end = min(start + _VALUES_PER_BLOCK, len(starts) - 1)
            yield slice(start, end), slice(starts[start], starts[end])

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
        """The inverse document frequency of each value, which says how much it means that two entries share it."""
        return _rarity(self.uses, int(self.uses[1:].sum())) * (np.arange(len(self.uses)) > 0)

    @cached_property
    def mean_length(self) -> float:
        return self._mean(np.fromiter(map(len, self.values), int))

    @cached_property
    def weight(self) -> float:
        """How well the column identifies an entry. It is low for a price or a state, and for a long description."""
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
        return Terms(hashed_letters(self.spelled.tolist()), self.uses, known)

    @cached_property
    def words(self) -> Terms:
        return self.terms(str.split if self.is_ascii else _WORD.findall, "words")

    @cached_property
    def numbers(self) -> Terms:
        return self.terms(lambda value: [number.removesuffix(".0") for number in _NUMBER.findall(value)], "numbers")

    @cached_property
    def codes(self) -> np.ndarray:
        """The first few codes in each value, such as model numbers."""
        return np.fromiter((tuple(_CODE.findall(value)[:_MAX_CODES]) for value in self.spelled), object)

    @cached_property
    def quantities(self) -> np.ndarray:
        found = map(_QUANTITY.fullmatch, self.spelled)
        return np.array([float(match[1]) if match else np.nan for match in found])

    @cached_property
    def readings(self) -> np.ndarray:
        return np.array([romanised(text[:MAX_COMPARED_LENGTH], self._language) for text in self.written], dtype=object)

    @cached_property
    def consonants(self) -> np.ndarray:
        return np.array(list(map(consonants, self.readings)), dtype=object)

    def terms(self, split: Callable[[str], list[str]], name: str = "") -> Terms:
        return Terms(hashed_terms(self.values, split), self.uses, self._known.get(name))

    def stored(self) -> dict[str, TermCounts]:
        return {name: getattr(self, name).stored() for name in ("letters", "words", "numbers")}

    def by_sound(self) -> "Column":
        """Return a column of the same entries, spelled as they sound."""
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
    """Return the fields with long texts, which would outweigh an entry's name."""
    texts = {name: field_texts(entries, name) for name in fields}
    return [name for name, own in texts.items() if sum(map(len, own)) > LONG_FIELD_LENGTH * sum(map(bool, own))]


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
    """Return each entry's text in a field, which is empty where it has none."""
    return ["" if isinstance(entry, str) else entry.get(field, "") for entry in entries]
