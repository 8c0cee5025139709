"""Searches a server with whole texts as queries, through msearch."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

from retrieval.search import Scope
from retrieval.server.clients import PARALLEL_REQUESTS
from retrieval.server.connection import Connection, Json, ServerError

_QUERIES_PER_REQUEST = 32
_MAX_HITS = 10_000  # the servers' own limit
_HITS_PER_PIECE = 300
_HITS_RESCORED = 1000
_TOO_LONG = re.compile(r"too_many_(nested_)?clauses|maxClauseCount")
_BREAK = re.compile(r"[\s。、]")


@dataclass(frozen=True)
class Search:
    """Sends queries to one index. A query with more terms than the server accepts is sent in pieces."""

    connection: Connection
    index: str
    text_field: str
    group_field: str | None
    time_field: str | None
    options: Json  # for the body of each search

    def best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Json]]:
        """Return the server's `k` best hits for each query."""
        k = min(k, _MAX_HITS)
        filters = list(map(self._filters, scopes or [Scope()] * len(queries)))
        found = self._hits([self._body(query, clauses, k) for query, clauses in zip(queries, filters, strict=True)])
        return [
            self._in_pieces(query, clauses, k) if hits is None else hits
            for query, clauses, hits in zip(queries, filters, found, strict=True)
        ]

    def _in_pieces(self, query: str, filters: list[Json], k: int) -> list[Json]:
        """Return the hits of a query that is too long for the server. Its BM25 score is the sum over its pieces."""
        pieces, likely = self._summed(_halves(query), filters, max(k, _HITS_PER_PIECE))
        ids = [hit["_id"] for hit in likely[: max(k, _HITS_RESCORED)]]
        _, whole = self._summed(pieces, [*filters, {"ids": {"values": ids}}], len(ids))
        return whole[:k]

    def _summed(self, pieces: list[str], filters: list[Json], k: int) -> tuple[list[str], list[Json]]:
        """Halve the pieces until the server accepts them. Return those pieces, and their hits by summed score."""
        taken = list[str]()
        hits = dict[str, Json]()
        scores = Counter[str]()
        while pieces:
            found = list(zip(pieces, self._hits([self._body(piece, filters, k) for piece in pieces]), strict=True))
            taken += [piece for piece, piece_hits in found if piece_hits is not None]
            pieces = [half for piece, piece_hits in found if piece_hits is None for half in _halves(piece)]
            for hit in chain.from_iterable(piece_hits or [] for _, piece_hits in found):
                hits[hit["_id"]] = hit
                scores[hit["_id"]] += hit["_score"]
        return taken, [hits[key] | {"_score": score} for key, score in scores.most_common()]

    def _hits(self, bodies: list[Json]) -> list[list[Json] | None]:
        """Return the hits of each query, or None for a query that is too long."""

        def send(client: Any, batch: list[Json]) -> list[Json]:
            lines = [line for body in batch for line in ({}, body)]
            return list(client.msearch(index=self.index, body=lines)["responses"])

        batches = [
            bodies[start : start + _QUERIES_PER_REQUEST] for start in range(0, len(bodies), _QUERIES_PER_REQUEST)
        ]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            answers = chain.from_iterable(
                pool.map(lambda batch: self.connection.call_each(batch, send, _is_done), batches)
            )
            return [None if _is_too_long(answer) else answer["hits"]["hits"] for answer in answers]

    def _body(self, query: str, filters: list[Json], k: int) -> Json:
        clauses = {"must": {"match": {self.text_field: {"query": query}}}, "filter": filters}
        return {"query": {"bool": clauses}, "size": k, "track_total_hits": False, "_source": False, **self.options}

    def _filters(self, scope: Scope) -> list[Json]:
        group: Json = {"term": {self.group_field: scope.group}}
        earlier: Json = {"range": {self.time_field: {"lt": scope.time, "format": "epoch_millis"}}}
        return [clause for clause, value in zip((group, earlier), scope, strict=True) if value is not None]


def _is_too_long(answer: Json) -> bool:
    return bool(_TOO_LONG.search(str([answer.get("error"), answer.get("_shards", {}).get("failures")])))


def _is_done(answer: Json) -> bool:
    if "error" in answer:
        return _is_too_long(answer)
    shards = answer["_shards"]
    return (shards["successful"] == shards["total"] and not answer["timed_out"]) or _is_too_long(answer)


def _halves(text: str) -> list[str]:
    """Split a text near its middle, at a space or a punctuation mark if there is one.

    >>> _halves("oil prices rose again")
    ['oil prices ', 'rose again']
    """
    if len(text) < 2:
        raise ServerError("The server refuses even the shortest query. Raise its indices.query.bool.max_clause_count.")
    middle = len(text) // 2
    cut = found.end() if (found := _BREAK.search(text, middle, len(text) - 1)) else middle
    return [text[:cut], text[cut:]]
