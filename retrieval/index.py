"""The embedded index: BM25 with no server."""

import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from retrieval.analyzers import analyzer_for, splitter_for
from retrieval.kuromoji import UserDictionary
from retrieval.ranking import Ranker, term_weights
from retrieval.search import Hit, Scope, check_texts
from retrieval.versions import check_version

FORMAT_VERSION = 1
_UNKNOWN_GROUP = -1


class ScopeFilter:
    """
    >>> rows = ScopeFilter([Scope("a", 1), Scope("b", 2), Scope()])
    >>> rows.allowed([Scope(group="b"), Scope(time=2), Scope()]).astype(int).tolist()
    [[0, 1, 0], [1, 0, 0], [1, 1, 1]]
    """

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self._numbers: dict[str | None, int] = {}
        self._groups = np.array([self._numbers.setdefault(scope.group, len(self._numbers)) for scope in scopes])
        self._times = np.array([scope.time for scope in scopes], dtype=float)  # NaN is earlier than nothing

    def allowed(self, queries: Sequence[Scope]) -> NDArray[np.bool_]:
        """(queries, rows)"""
        allowed = np.ones((len(queries), len(self._groups)), dtype=bool)
        for rows, (group, time) in zip(allowed, queries, strict=True):
            if group is not None:
                rows &= self._groups == self._numbers.get(group, _UNKNOWN_GROUP)
            if time is not None:
                rows &= self._times < time
        return allowed


class Index:
    """
    >>> index = Index.build(["Oil prices rose", "Wheat exports fell", "Oil exports rose"])
    >>> [hit.row for hit in index.search(["price of oil"], k=3)[0]]
    [0, 2]
    """

    def __init__(self, language: str = "en", user_dictionary: UserDictionary | None = None) -> None:
        self.language, self._user_dictionary = language, dict(user_dictionary or {})
        self._analyze = analyzer_for(language, user_dictionary)
        self._counts = _count([])  # (documents, terms)
        self._columns: dict[str, int] = {}
        self._scopes: list[Scope] = []
        self._rows: dict[bytes, int] = {}  # by the digest of their text; not stored

    @classmethod
    def build(
        cls,
        texts: Iterable[str],
        language: str = "en",
        user_dictionary: UserDictionary | None = None,
        scopes: Sequence[Scope] = (),
    ) -> Self:
        """An index of texts. A Japanese user dictionary maps a text to its terms: `{"東京駅": ["東京", "駅"]}`."""
        index = cls(language, user_dictionary)
        index.add(texts, scopes)
        return index

    def __len__(self) -> int:
        return int(self._counts.shape[0])

    def add(self, texts: Iterable[str], scopes: Sequence[Scope] = ()) -> None:
        """Add texts as the last rows. The result is the index that `build` would give for all the texts."""
        texts = texts if isinstance(texts, Sequence) else list(texts)
        check_texts(texts, scopes)
        columns = defaultdict(count(len(self._columns)).__next__, self._columns)
        added = self._term_counts(texts, partial(map, columns.__getitem__))
        self._rows.update(zip(map(_digest, texts), count(len(self))))
        for counts in (self._counts, added):
            counts.resize(counts.shape[0], len(columns))
        self._counts, self._columns = vstack([self._counts, added], format="csr"), dict(columns)
        self._scopes += scopes or [Scope()] * len(texts)
        for outdated in ("_ranker", "_scope_filter", "_terms"):
            vars(self).pop(outdated, None)

    def search(self, queries: Sequence[str], k: int = 3, scopes: Sequence[Scope] = ()) -> list[list[Hit]]:
        """For each query, up to `k` rows within its scope that share a term with it: best first, ties by row."""
        check_texts(queries, scopes, k)
        if k == 0 or not len(queries):
            return [[] for _ in queries]
        if not set(scopes) - {Scope()}:
            return self._ranker.best(self._query_counts(queries), k)
        allowed = self._scope_filter.allowed
        return self._ranker.best(self._query_counts(queries), k, lambda batch: allowed(scopes[batch]))

    def terms(self, row: int) -> list[str]:
        """The terms of an indexed text, each as often as it stands there, but not in their order."""
        counts, own = self._counts, slice(*self._counts.indptr[row : row + 2])
        return [self._terms[column] for column in np.repeat(counts.indices[own], counts.data[own])]

    def analyze(self, text: str) -> list[str]:
        return [term for piece in splitter_for(self.language)(text) for term in self._analyze(piece)]

    def _query_counts(self, queries: Sequence[str]) -> csr_array:
        """The term counts of queries. In training those are the indexed texts, which have been counted."""
        if None not in (rows := [self._rows.get(_digest(query)) for query in queries]):
            return self._counts[rows]
        columns = self._columns
        counts = self._term_counts(queries, lambda terms: [columns[term] for term in terms if term in columns])
        counts.resize(len(queries), len(columns))
        return counts

    def _term_counts(self, texts: Sequence[str], columns_of: Callable[[list[str]], Iterable[int]]) -> csr_array:
        """(texts, pieces) times (pieces, terms), so that a piece is analysed once however often it stands."""
        split, pieces = splitter_for(self.language), defaultdict[str, int](count().__next__)
        pieces_of_texts = _count(map(pieces.__getitem__, split(text)) for text in texts)
        counts = pieces_of_texts @ _count(map(columns_of, map(self._analyze, pieces)))
        counts.sort_indices()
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
            "scopes": self._scopes if set(self._scopes) - {Scope()} else [],
        }
        (folder / "index.json").write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        header = json.loads((folder / "index.json").read_bytes())
        check_version(folder, header["format_version"], FORMAT_VERSION)
        index = cls(header["language"], header["user_dictionary"])
        index._counts = load_npz(folder / "counts.npz")
        index._columns = {term: column for column, term in enumerate(header["terms"])}
        index._scopes = [Scope(*scope) for scope in header["scopes"]] or [Scope()] * len(index)
        return index

    @cached_property
    def _terms(self) -> list[str]:
        return list(self._columns)

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(term_weights(self._counts))

    @cached_property
    def _scope_filter(self) -> ScopeFilter:
        return ScopeFilter(self._scopes)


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
