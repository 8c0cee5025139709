"""Holds the embedded index, which searches with BM25 and needs no server."""

import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from itertools import chain, count, starmap
from pathlib import Path
from random import Random
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from retrieval.analyzers import analyzer_for, splitter_for
from retrieval.bounded import BoundedRanker
from retrieval.kuromoji import UserDictionary
from retrieval.mapped import ROWS_AT_ONCE, in_blocks, load_matrix, save_matrix, stacked, transposed
from retrieval.ranking import Bm25, Ranker, term_weights
from retrieval.recall import SAMPLE_QUERIES, TOP, QuerySample, measured_budget
from retrieval.scopes import ScopeFilter
from retrieval.search import Hit, Scope, check_texts
from retrieval.versions import check_version

FORMAT_VERSION = 2  # a small index is still written as version 1, which is compressed
_MAX_CACHED_PIECES = 2**20  # pieces whose terms are kept from one block of texts to the next
_UNMEASURED_POSTINGS = 6000  # the budget of an index that was stored before budgets were measured
MOST_EXACT = 50_000  # rows. A larger index lies in files, and its search is bounded


class Index:
    """Searches texts with BM25, in this process. The constructor makes an empty index; see also `build` and `load`.

    An index of over 50,000 rows is kept in memory-mapped files, and a query reads only its rarest terms' postings.
    Their number is measured so that 95% of the exact top three are found; see `calibrate`.

    Args:
        language: The language code that chooses the analyzer, such as `en` or `ja`. `ngrams` suits short names.
        user_dictionary: For Japanese, a mapping from a text to its terms, such as `{"東京駅": ["東京", "駅"]}`.
        exact: Compare a query with every row, even in a large index. This misses no row, and is slower.
        postings: How many postings a query of a large index reads, in place of the measured number.
        scratch: The folder for the temporary files of a large index. By default it is the system's.

    Example:
        >>> index = Index.build(["Oil prices rose", "Wheat exports fell", "Oil exports rose"])
        >>> [hit.row for hit in index.search(["price of oil"], k=3)[0]]
        [0, 2]
    """

    def __init__(
        self,
        language: str = "en",
        user_dictionary: UserDictionary | None = None,
        *,
        exact: bool = False,
        postings: int | None = None,
        scratch: Path | None = None,
    ) -> None:
        self.exact = exact
        self.postings = postings
        self._measured_postings: int | None = None
        self.scratch = scratch
        self.language = language
        self._user_dictionary = dict(user_dictionary or {})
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
        **options: Any,
    ) -> Self:
        """Create an index of the texts.

        Args:
            texts: The texts to index. Their positions are the rows that a search returns.
            language: The language code that chooses the analyzer.
            user_dictionary: For Japanese, a mapping from a text to its terms.
            scopes: One `Scope` for each text, or none.
            **options: `exact`, `postings` and `scratch`, as for the constructor.

        Returns:
            The new index.

        Example:
            >>> index = Index.build(["大阪で大雪", "東京で大雨"], language="ja")
            >>> [hit.row for hit in index.search(["東京の天気"])[0]]
            [1]
        """
        index = cls(language, user_dictionary, **options)
        index.add(texts, scopes)
        return index

    def __len__(self) -> int:
        """Return the number of indexed texts."""
        return int(self._counts.shape[0])

    def add(self, texts: Iterable[str], scopes: Sequence[Scope] = ()) -> None:
        """Add texts as the last rows. The result is the index that `build` would give for all the texts.

        Args:
            texts: The texts to add.
            scopes: One `Scope` for each of them, or none.

        Example:
            >>> index = Index.build(["Oil prices rose"])
            >>> index.add(["Wheat exports fell"])
            >>> index.search(["wheat"])[0][0].row
            1
        """
        texts = texts if isinstance(texts, Sequence) else list(texts)
        check_texts(texts, scopes)
        columns = defaultdict(count(len(self._columns)).__next__, self._columns)
        columns_of = partial(map, columns.__getitem__)
        known: dict[str, list[int]] = {}
        blocks = (texts[start : start + ROWS_AT_ONCE] for start in range(0, len(texts), ROWS_AT_ONCE))
        added = (self._term_counts(block, columns_of, known) for block in blocks)
        before = len(self)
        if before + len(texts) > MOST_EXACT:
            earlier = (block for _, block in in_blocks(self._counts))
            self._counts = stacked(chain(earlier, added), columns.__len__, np.int32, self.scratch)
        else:
            parts = [self._counts, *added]
            for counts in parts:
                counts.resize(counts.shape[0], len(columns))
            self._counts = vstack(parts, format="csr")
        self._rows.update(zip(map(_digest, texts), count(before)))
        self._columns = dict(columns)
        self._scopes += scopes or [Scope()] * len(texts)
        for outdated in ("_ranker", "_bounded_ranker", "_scope_filter", "_terms"):
            vars(self).pop(outdated, None)
        self._measured_postings = None

    def calibrate(self, queries: Sequence[str], scopes: Sequence[Scope] = ()) -> None:
        """Measure how many postings a large index must read to find 95% of these queries' exact top three.

        The result is logged, and is saved with the index. Without this call, the index's own rows are the queries.
        Nothing is measured if the search is exact, or if `postings` is given.

        Args:
            queries: Texts like those that will be searched for. Up to 300 of them are used.
            scopes: One `Scope` for each query, or none.

        Example:
            >>> Index.build(["Oil prices rose", "Wheat exports fell"]).calibrate(["oil", "wheat"])
        """
        check_texts(queries, scopes)
        if self._needs_measuring and len(queries):
            sample = _sample(len(queries))
            texts = [queries[row] for row in sample]
            is_indexed = [_digest(text) in self._rows for text in texts]
            self._measure(self._query_counts(texts), [scopes[row] for row in sample if scopes], is_indexed)

    @property
    def _needs_measuring(self) -> bool:
        return len(self) > MOST_EXACT and not (self.exact or self.postings)

    def _budget(self) -> int | None:
        """Return the measured number of postings, and measure it on the index's own rows if that has not been done."""
        if self._needs_measuring and not self._measured_postings:
            sample = _sample(len(self))
            self._measure(self._counts[sample], [self._scopes[row] for row in sample], [True] * len(sample))
        return self._measured_postings

    def _measure(self, queries: csr_array, scopes: Sequence[Scope], is_indexed: Sequence[bool]) -> None:
        ranker = self._bounded_ranker
        search = partial(ranker.best, queries, TOP + 1, scopes, self._filter_for(scopes))
        self._measured_postings = measured_budget(QuerySample(search, ranker.total_postings(queries), is_indexed))

    def _filter_for(self, scopes: Sequence[Scope]) -> ScopeFilter | None:
        return self._scope_filter if set(scopes) - {Scope()} else None

    def search(self, queries: Sequence[str], k: int = 3, scopes: Sequence[Scope] = ()) -> list[list[Hit]]:
        """Find the best rows for each query.

        Args:
            queries: The texts to search for. They are plain text, never query syntax.
            k: The maximum number of hits for a query.
            scopes: One `Scope` for each query, or none.

        Returns:
            For each query, up to `k` rows in its scope that share a term with it, the best first. Ties go to the
            earlier row.

        Example:
            >>> index = Index.build(["Oil prices rose", "Wheat exports fell"])
            >>> [[hit.row for hit in hits] for hits in index.search(["wheat", "coffee"])]
            [[1], []]
        """
        check_texts(queries, scopes, k)
        if k == 0 or not len(queries):
            return [[] for _ in queries]
        within = self._filter_for(scopes)
        if len(self) > MOST_EXACT and not self.exact and (postings := self.postings or self._budget()):
            return self._bounded_ranker.best(self._query_counts(queries), k, scopes, within, postings)
        if not within:
            return self._ranker.best(self._query_counts(queries), k)
        allowed = within.allowed
        return self._ranker.best(self._query_counts(queries), k, lambda batch: allowed(scopes[batch]))

    def terms(self, row: int) -> list[str]:
        """Return the terms of an indexed text. The index does not keep their order.

        Args:
            row: The number of the text, from 0.

        Returns:
            Each term, as many times as the text has it.

        Example:
            >>> sorted(Index.build(["Oil prices follow oil"]).terms(0))
            ['follow', 'oil', 'oil', 'price']
        """
        counts = self._counts
        span = slice(*counts.indptr[row : row + 2])
        return [self._terms[column] for column in np.repeat(counts.indices[span], counts.data[span])]

    def analyze(self, text: str) -> list[str]:
        """Split a text into terms, as this index does with its texts and queries.

        Args:
            text: Any text.

        Returns:
            The terms, in the order of the text.

        Example:
            >>> Index("en").analyze("The prices of oil")
            ['price', 'oil']
        """
        return [term for piece in splitter_for(self.language)(text) for term in self._analyze(piece)]

    def _query_counts(self, queries: Sequence[str]) -> csr_array:
        """Count the terms of the queries. In training they are the indexed texts, whose counts are reused."""
        rows = [self._rows.get(_digest(query)) for query in queries]
        if None not in rows:
            return self._counts[rows]
        columns = self._columns
        if len(queries) == 1:
            return _count([[columns[term] for term in self.analyze(queries[0]) if term in columns]], len(columns))
        counts = self._term_counts(queries, lambda terms: [columns[term] for term in terms if term in columns], {})
        counts.resize(len(queries), len(columns))
        return counts

    def _term_counts(
        self, texts: Sequence[str], columns_of: Callable[[list[str]], Iterable[int]], known: dict[str, list[int]]
    ) -> csr_array:
        """Count the terms of each text. Texts are first split into pieces, and each distinct piece is analysed once."""
        split = splitter_for(self.language)
        pieces = defaultdict[str, int](count().__next__)
        pieces_of_texts = _count(map(pieces.__getitem__, split(text)) for text in texts)
        if len(known) > _MAX_CACHED_PIECES:
            known.clear()
        known |= {piece: list(columns_of(self._analyze(piece))) for piece in pieces if piece not in known}
        counts = pieces_of_texts @ _count(map(known.__getitem__, pieces))
        # Whole texts, as Japanese pieces are, seldom come again.
        if len(pieces) <= len(texts):
            known.clear()
        counts.sort_indices()
        return counts

    def save(self, folder: str | Path) -> None:
        """Write the index to a folder. The files hold the terms of the texts, and no pickle.

        Args:
            folder: The folder, which is created if necessary. An index that is already there is replaced.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> with TemporaryDirectory() as folder:
            ...     Index.build(["Oil prices rose"]).save(folder)
            ...     sorted(path.name for path in Path(folder).iterdir())
            ['counts.npz', 'index.json']
        """
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # The counts are kept either way: every weight changes when a row is added.
        is_large = len(self) > MOST_EXACT
        if is_large:
            ranker = self._bounded_ranker
            for name, matrix in (("counts", self._counts), ("weights", ranker.weights), ("postings", ranker.postings)):
                save_matrix(matrix, folder, name)
        else:
            save_npz(folder / "counts.npz", self._counts)
        header = {
            "format_version": FORMAT_VERSION if is_large else 1,
            "rows": len(self),
            "postings": self._budget(),
            "language": self.language,
            "user_dictionary": self._user_dictionary,
            "terms": list(self._columns),
            "scopes": self._scopes if set(self._scopes) - {Scope()} else [],
        }
        (folder / "index.json").write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path, *, maps: bool = True, **options: Any) -> Self:
        """Open an index that `save` wrote.

        Args:
            folder: The folder of the index.
            maps: Memory-map the files of a large index. Windows cannot replace a mapped file, so pass False there
                if you will save to the same folder.
            **options: `exact`, `postings` and `scratch`, as for the constructor.

        Returns:
            The index.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> with TemporaryDirectory() as folder:
            ...     Index.build(["Oil prices rose", "Wheat exports fell"]).save(folder)
            ...     len(Index.load(folder))
            2
        """
        folder = Path(folder)
        header = json.loads((folder / "index.json").read_bytes())
        check_version(folder, header["format_version"], FORMAT_VERSION)
        index = cls(header["language"], header["user_dictionary"], **options)
        if header["format_version"] == 1:
            index._counts = load_npz(folder / "counts.npz")
        else:
            shape = (header["rows"], len(header["terms"]))
            index._counts = load_matrix(folder, "counts", shape, maps)
            weights = load_matrix(folder, "weights", shape, maps)
            index._bounded_ranker = BoundedRanker(weights, load_matrix(folder, "postings", shape[::-1], maps))
        index._measured_postings = header.get("postings", _UNMEASURED_POSTINGS)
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
    def _bounded_ranker(self) -> BoundedRanker:
        bm25 = Bm25(self._counts)
        weights = stacked(
            starmap(bm25.weights, in_blocks(self._counts)), self._columns.__len__, np.float32, self.scratch
        )
        return BoundedRanker(weights, transposed(weights, bm25.documents_with_term, self.scratch))

    @cached_property
    def _scope_filter(self) -> ScopeFilter:
        return ScopeFilter(self._scopes)


def _count(documents: Iterable[Iterable[int]], width: int | None = None) -> csr_array:
    """Count how often each column occurs in each document. The default width ends at the last column that occurs."""
    columns = array("i")
    ends = [0]
    for document in documents:
        columns.fromlist(list(document))
        ends.append(len(columns))
    shape = (len(ends) - 1, width or int(np.max(columns, initial=-1)) + 1)
    counts = csr_array((np.ones_like(columns), np.asarray(columns), np.array(ends, dtype=np.int32)), shape=shape)
    counts.sum_duplicates()
    return counts


def _sample(count: int) -> list[int]:
    """Return the positions of the sample queries, which are the same on every call."""
    return sorted(Random(0).sample(range(count), min(count, SAMPLE_QUERIES)))


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
