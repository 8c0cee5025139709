"""The embedded index: BM25 with no server."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array, load_npz, save_npz

from retrieval.analyzers import analyzer_for
from retrieval.bm25 import term_weights
from retrieval.kuromoji import UserDictionary
from retrieval.ranking import Ranker
from retrieval.search import Hit

FORMAT_VERSION = 1


class Index:
    """
    >>> index = Index.build(["Oil prices rose", "Wheat exports fell", "Oil exports rose"])
    >>> [hit.row for hit in index.search(["price of oil"], k=3)[0]]
    [0, 2]
    """

    def __init__(self, counts: csr_array, terms: Iterable[str], language: str, user_dictionary: UserDictionary) -> None:
        self.language, self._user_dictionary = language, user_dictionary
        self._analyze = analyzer_for(language, user_dictionary)
        self._counts = counts  # (documents, terms)
        self._columns = {term: column for column, term in enumerate(terms)}
        self._rows: dict[bytes, int] = {}  # by the digest of their text; not stored

    @classmethod
    def build(cls, texts: Iterable[str], language: str = "en", user_dictionary: UserDictionary | None = None) -> Self:
        """A user dictionary, for Japanese, maps a text to its terms: `{"東京タワー": ["東京", "タワー"]}`."""
        _refuse_single_text(texts, "texts")
        analyze = analyzer_for(language, user_dictionary)
        columns: defaultdict[str, int] = defaultdict(count().__next__)
        rows: dict[bytes, int] = {}

        def documents() -> Iterator[Iterable[int]]:
            for row, text in enumerate(texts):
                rows[_digest(text)] = row
                yield map(columns.__getitem__, analyze(text))

        counts = _count(documents())
        counts.resize(counts.shape[0], len(columns))
        index = cls(counts, columns, language, dict(user_dictionary or {}))
        index._rows = rows
        return index

    def __len__(self) -> int:
        return int(self._counts.shape[0])

    def search(self, queries: Sequence[str], k: int = 3) -> list[list[Hit]]:
        """For each query, up to `k` rows that share a term with it: best first, ties by row."""
        _refuse_single_text(queries, "queries")
        if k < 0:
            raise ValueError(f"k must be 0 or more, not {k}.")
        if k == 0 or not len(queries):
            return [[] for _ in queries]
        return self._ranker.best(self._query_counts(queries), k)

    def _query_counts(self, queries: Sequence[str]) -> csr_array:
        """In training the queries are the indexed texts, whose terms have been counted already."""
        if None not in (rows := [self._rows.get(_digest(query)) for query in queries]):
            return self._counts[rows]
        analyze, columns = self._analyze, self._columns
        counts = _count([columns[term] for term in analyze(query) if term in columns] for query in queries)
        counts.resize(len(queries), len(columns))
        return counts

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # Counts, not weights: every weight changes when a row is added.
        save_npz(folder / "counts.npz", self._counts)
        header = {
            "format_version": FORMAT_VERSION,
            "language": self.language,
            "user_dictionary": self._user_dictionary,
            "terms": list(self._columns),
        }
        (folder / "index.json").write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        header = json.loads((folder / "index.json").read_bytes())
        if header["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"{folder} has index format {header['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade gen."
            )
        return cls(load_npz(folder / "counts.npz"), header["terms"], header["language"], header["user_dictionary"])

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(term_weights(self._counts))


def _count(documents: Iterable[Iterable[int]]) -> csr_array:
    """How often each column stands in each document."""
    columns, ends = array("i"), [0]
    for document in documents:
        columns.fromlist(list(document))
        ends.append(len(columns))
    shape = (len(ends) - 1, int(np.max(columns, initial=-1)) + 1)
    counts = csr_array((np.ones_like(columns), np.asarray(columns), np.array(ends, dtype=np.int32)), shape=shape)
    counts.sum_duplicates()
    return counts


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _refuse_single_text(texts: Iterable[str], name: str) -> None:
    if isinstance(texts, str):
        raise TypeError(f"{name} must be a list of strings; put a single text in a list.")
