"""Turns texts into hashed features for the n-gram model. This needs no scikit-learn, so prediction starts fast."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any
from zlib import crc32

import mmh3
import numpy as np
import regex
from scipy.sparse import csr_matrix, vstack

from gen.utils.hashing import character_ngrams

HASHES = 2**22
_KINDS = 5  # of features in one matrix. Each kind has its own range of hashes
_CHARACTERS_AT_ONCE = 100_000
_FEW_CHARACTERS = 200  # up to here, a loop over the n-grams is faster than the many calls of numpy
_PAIR_DISTANCE = 8  # words
_OVERLAP_STEPS = 10
_OVERLAP_COUNT = 20  # so that the overlap of two texts weighs more than one of their n-grams
# In Japanese, up to two kanji count as a word, and hiragana is left to the character n-grams.
_WORD = regex.compile(r"\p{Han}{1,2}|[\p{Katakana}ー]+|[^\W\d\p{Han}\p{Hiragana}\p{Katakana}]+")
_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], dtype=np.uint32)

Counts = Any  # a sparse matrix of (texts, hashes)


def text_features(texts: Sequence[str], sizes: tuple[int, int], *, word_pairs: bool = False) -> Counts:
    """Count the character n-grams inside the words of each text, as scikit-learn's `HashingVectorizer` does.

    Args:
        texts: the texts.
        sizes: the length of the shortest and of the longest n-gram.
        word_pairs: also count each word together with each of the next few. That tells "sales rose and costs fell"
            from "costs rose and sales fell".
    """
    parts = []
    for chunk in _chunks([unicodedata.normalize("NFKC", text).lower() for text in texts]):
        ngrams = _few_character_ngrams if sum(map(len, chunk)) <= _FEW_CHARACTERS else _character_ngrams
        counts = _counted(*ngrams(chunk, sizes), len(chunk))
        parts.append(counts + _of_kind(_counted(*_word_pairs(chunk), len(chunk)), 1) if word_pairs else counts)
    return parts[0] if len(parts) == 1 else vstack(parts, format="csr")


def pair_features(firsts: Sequence[str], seconds: Sequence[str], sizes: tuple[int, int]) -> Counts:
    """Say which n-grams only the first text has, only the second, only one or both, and how much the two overlap."""
    first = text_features(firsts, sizes).sign()
    second = text_features(seconds, sizes).sign()
    shared = first.multiply(second).tocsr()
    kinds = [first - shared, second - shared, first + second - 2 * shared, shared]
    steps = [_OVERLAP_STEPS * np.diff(shared.indptr) // np.diff(side.indptr).clip(min=1) for side in (first, second)]
    overlaps = np.concatenate([steps[0], steps[1] + _OVERLAP_STEPS + 1])
    kinds.append(_OVERLAP_COUNT * _counted(np.tile(np.arange(len(firsts)), 2), overlaps, len(firsts)))
    return sum(_of_kind(counts, kind) for kind, counts in enumerate(kinds))


def _chunks(texts: list[str]) -> Iterator[list[str]]:
    """Split the texts into runs whose n-grams take little memory."""
    start = 0
    characters = 0
    for index, text in enumerate(texts):
        if characters > _CHARACTERS_AT_ONCE:
            yield texts[start:index]
            start = index
            characters = 0
        characters += len(text)
    yield texts[start:]


def _counted(rows: np.ndarray, hashes: np.ndarray, row_count: int) -> Counts:
    """Return how often each row has each hash."""
    keys, counts = np.unique(rows * HASHES + hashes, return_counts=True)
    starts = np.searchsorted(keys, HASHES * np.arange(row_count + 1, dtype=np.int64))
    return csr_matrix((counts.astype(np.float32), keys % HASHES, starts), (row_count, _KINDS * HASHES))


def _of_kind(counts: Counts, kind: int) -> Counts:
    """Move the counts to the range of hashes that a kind of feature has."""
    return csr_matrix((counts.data, counts.indices + kind * HASHES, counts.indptr), counts.shape)


def _character_ngrams(texts: Sequence[str], sizes: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash of every n-gram. Each word has a space on both sides."""
    by_row = [text.split() for text in texts]
    words = [f" {word} " for row_words in by_row for word in row_words]
    row_of_word = np.repeat(np.arange(len(texts), dtype=np.int64), list(map(len, by_row)))
    word_of_character = np.repeat(np.arange(len(words)), np.array(list(map(len, words)), dtype=int))
    data = np.frombuffer("".join(words).encode(), np.uint8)
    byte_offsets = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))  # where each UTF-8 character starts
    starts = []
    ends = []
    for size in range(sizes[0], sizes[1] + 1):
        last_words = word_of_character[size - 1 :]
        starts.append(np.flatnonzero(word_of_character[: len(last_words)] == last_words))
        ends.append(starts[-1] + size)
    first_characters = np.concatenate(starts)
    hashes = _murmur3(data, byte_offsets[first_characters], byte_offsets[np.concatenate(ends)])
    return row_of_word[word_of_character[first_characters]], np.abs(hashes.astype(np.int64)) % HASHES


def _few_character_ngrams(texts: Sequence[str], sizes: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the same as `_character_ngrams`, by hashing one n-gram at a time."""
    by_row = [[mmh3.hash(ngram.encode()) for ngram in character_ngrams(text, *sizes)] for text in texts]
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), list(map(len, by_row)))
    return rows, np.abs(np.fromiter(chain.from_iterable(by_row), np.int64)) % HASHES


def _word_pairs(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash of every ordered pair of words that are near each other."""
    by_row = [_WORD.findall(text) for text in texts]
    words = np.array([crc32(word.encode()) for row_words in by_row for word in row_words], dtype=np.uint32)
    row_of_word = np.repeat(np.arange(len(texts), dtype=np.int64), list(map(len, by_row)))
    rows = []
    hashes = []
    for distance in range(1, _PAIR_DISTANCE + 1):
        firsts = np.flatnonzero(row_of_word[:-distance] == row_of_word[distance:])
        rows.append(row_of_word[firsts])
        hashes.append(_scrambled(words[firsts]) ^ words[firsts + distance])
    return np.concatenate(rows), np.concatenate(hashes) % HASHES


def _murmur3(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the signed 32-bit MurmurHash3, with seed 0, of many slices of the bytes at once."""
    padded = np.append(data, np.zeros(4, np.uint8)).astype(np.uint32)
    blocks = padded[:-3] | padded[1:-2] << 8 | padded[2:-1] << 16 | padded[3:] << 24  # the one at each byte
    lengths = ends - starts
    hashes = np.zeros(len(starts), np.uint32)
    for offset in range(0, lengths.max(initial=0) - 3, 4):
        longer = np.flatnonzero(lengths >= offset + 4)
        mixed = _rotated(hashes[longer] ^ _scrambled(blocks[starts[longer] + offset]), 13)
        hashes[longer] = mixed * np.uint32(5) + np.uint32(0xE6546B64)
    tails = lengths % 4
    hashes ^= _scrambled(blocks[ends - tails] & _TAIL_MASKS[tails]) ^ lengths.astype(np.uint32)
    hashes = (hashes ^ hashes >> 16) * np.uint32(0x85EBCA6B)
    hashes = (hashes ^ hashes >> 13) * np.uint32(0xC2B2AE35)
    return np.asarray(hashes ^ hashes >> 16).view(np.int32)


def _scrambled(blocks: np.ndarray) -> np.ndarray:
    return np.asarray(_rotated(blocks * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593))


def _rotated(values: np.ndarray, bits: int) -> np.ndarray:
    return np.asarray(values << bits | values >> (32 - bits))
