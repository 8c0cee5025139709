"""Computes cheap measures of how similar two values are. Each is from 0 to 1, or NaN where it does not apply."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA, JaroWinkler, LCSseq
from rapidfuzz.process import cpdist

from gen.linkage.columns import Column, Terms
from gen.linkage.sounds import sound_similarity

Measure = Callable[[Column, np.ndarray, np.ndarray], np.ndarray]  # of two arrays of the column's values

_CHANCE_OF_SOUND = 0.6  # how alike two unrelated readings are, since kana have few sounds


def cosine(terms: Terms, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine of two values' term vectors, or NaN if one has no terms."""
    products: np.ndarray = (terms.vectors[first] * terms.vectors[second]).sum(axis=1)
    return np.where(terms.lengths[first] * terms.lengths[second] > 0, products, np.nan)


def _containment(terms: Terms, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the fraction of the shorter value's weight that the longer one also has."""
    shorter, longer = np.sort([terms.lengths[first], terms.lengths[second]], axis=0)
    return cosine(terms, first, second) * longer / np.maximum(shorter, 1e-9)


def _shared(terms: Terms, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how rare the shared terms are together. One unique term gives 0.5."""
    weight = cosine(terms, first, second) * terms.lengths[first] * terms.lengths[second]
    return weight / (1 + weight)


def _unshared(terms: Terms, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how rare the terms are that only the shorter value has."""
    weight = (1 - _containment(terms, first, second)) * np.minimum(terms.lengths[first], terms.lengths[second]) ** 2
    return weight / (1 + weight)


def _of_terms(measure: Callable[[Terms, np.ndarray, np.ndarray], np.ndarray], kind: str) -> Measure:
    return lambda column, first, second: measure(getattr(column, kind), first, second)


def _of_strings(scorer: Any, kind: str = "spelled", scale: float = 1) -> Measure:
    def measure(column: Column, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        texts = getattr(column, kind)
        alike = cpdist(texts[first], texts[second], scorer=scorer, dtype=np.float32) / scale
        return np.where((texts[first] != "") & (texts[second] != ""), alike, np.nan)

    return measure


def _lengths(texts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the shorter and the longer length of each pair, as at least 1."""
    return np.sort([np.fromiter(map(len, texts[side]), int) for side in (first, second)], axis=0).clip(1)


def _abbreviation(kind: str, column: Column, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the fraction of the shorter value's characters that the longer one has in the same order."""
    common = _of_strings(LCSseq.similarity, kind)(column, first, second)
    return common / _lengths(getattr(column, kind), first, second)[0]


def _same_start(kind: str, column: Column, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    texts = getattr(column, kind)
    return np.array([one[:1] == other[:1] for one, other in zip(texts[first], texts[second], strict=True)])


def _ratio(column: Column, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the smaller amount divided by the larger. A 0 gives NaN, because it often means that it is unknown."""
    smaller, larger = np.sort([column.quantities[first], column.quantities[second]], axis=0)
    return smaller / np.where(smaller > 0, larger, np.nan)


def _codes(column: Column, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether a code of one value, such as a model number, occurs in the other. Spaces are ignored."""

    def found(codes: tuple[str, ...], text: str, other_codes: tuple[str, ...], other_text: str) -> float:
        for own, searched in ((codes, other_text), (other_codes, text)):
            if any(map(searched.replace(" ", "").__contains__, own)):
                return 1
        return 0 if codes and other_codes else np.nan

    result = np.full(len(first), np.nan)
    asked = np.flatnonzero(column.codes[first].astype(bool) | column.codes[second].astype(bool))
    sides = (part[side[asked]] for side in (first, second) for part in (column.codes, column.spelled))
    result[asked] = np.fromiter(map(found, *sides), float)
    return result


def _letters_or_sound(column: Column, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine of the letters or, between a Japanese reading and another name, how alike they sound."""
    found = cosine(column.letters, first, second)
    across = np.flatnonzero(column.is_kana[first] != column.is_kana[second])
    sounds = np.fromiter(map(sound_similarity, column.spelled[first[across]], column.spelled[second[across]]), float)
    found[across] = np.fmax(found[across], (sounds - _CHANCE_OF_SOUND) / (1 - _CHANCE_OF_SOUND))
    return found


# A run stores these names. A measure that is to give other values needs a new one.
MEASURES: dict[str, Measure] = {
    "letters": _of_terms(cosine, "letters"),
    "letters_within": _of_terms(_containment, "letters"),
    "words": _of_terms(cosine, "words"),
    "words_within": _of_terms(_containment, "words"),
    "shared_words": _of_terms(_shared, "words"),
    "unshared_words": _of_terms(_unshared, "words"),
    "numbers": _of_terms(cosine, "numbers"),
    "numbers_within": _of_terms(_containment, "numbers"),
    "codes": _codes,
    "ratio": _ratio,
    "edits": _of_strings(OSA.normalized_similarity),
    "jaro_winkler": _of_strings(JaroWinkler.normalized_similarity),
    "sorted_words": _of_strings(fuzz.token_sort_ratio, scale=100),
    "abbreviation": partial(_abbreviation, "spelled"),
    "same_start": partial(_same_start, "spelled"),
    "shortness": lambda column, first, second: 1 / _lengths(column.spelled, first, second)[0],
    "length_ratio": lambda column, first, second: np.divide(*_lengths(column.spelled, first, second)),
    "reading": _of_strings(fuzz.ratio, "readings", 100),
    "reading_abbreviation": partial(_abbreviation, "readings"),
    "reading_start": partial(_same_start, "readings"),
    "consonants": _of_strings(fuzz.ratio, "consonants", 100),
    "consonants_start": partial(_same_start, "consonants"),
    "letters_or_sound": _letters_or_sound,
}
PHONETIC_MEASURES = (
    "reading",
    "reading_abbreviation",
    "reading_start",
    "consonants",
    "consonants_start",
    "letters_or_sound",
)
LONG_FIELD_MEASURES = ("words", "words_within", "shared_words", "unshared_words", "numbers", "numbers_within", "codes")


def evidence(columns: Mapping[str, Column], wanted: Sequence[tuple[str, str]], pairs: np.ndarray) -> np.ndarray:
    """Measure how alike the two entries of each pair are. Their order makes no difference.

    Args:
        columns: The column of each field.
        wanted: What to measure. Each item is a field and a name from `MEASURES`.
        pairs: The numbers of the entries, in shape (pairs, 2).

    Returns:
        An array of shape (pairs, wanted), with NaN where a measure does not apply.
    """
    by_field = defaultdict[str, list[tuple[int, Measure]]](list)
    for position, (field, name) in enumerate(wanted):
        by_field[field].append((position, MEASURES[name]))
    found = np.full((len(pairs), len(wanted)), np.nan, np.float32)
    for field, measures in by_field.items():
        column = columns[field]
        first, second = np.sort(column.of[pairs], axis=1).astype(np.int64).T
        filled = np.flatnonzero(first)  # value 0 is the empty one
        if not len(filled):
            continue
        # Many pairs of entries have the same two values, which are measured only once.
        keys, inverse = np.unique(first[filled] * len(column.values) + second[filled], return_inverse=True)
        value_pairs = np.divmod(keys, len(column.values))
        for position, measure in measures:
            found[filled, position] = measure(column, *value_pairs)[inverse]
    return found
