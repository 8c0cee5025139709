"""Creates, fills and searches an index of gen's own on a server.

The index's name is a hash of its rows and its analyzer, and each row is added under its own number. So the index is
complete exactly when it has every row. Several jobs may fill it at once, and nothing ever has to be deleted.
"""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import Any

from retrieval.documents import Documents
from retrieval.kuromoji import UserDictionary, folded
from retrieval.search import Hit, Scope, check_texts
from retrieval.server.clients import PARALLEL_REQUESTS
from retrieval.server.connection import Connection, Json, ServerError, log
from retrieval.server.searching import Search
from retrieval.words import primary_language

FORMAT_VERSION = 1
_ANALYZERS = {"ja": "kuromoji", "en": "english", "zh": "cjk"}
_ROWS_PER_REQUEST = 200
_BYTES_PER_REQUEST = 2**22  # the smallest servers on AWS take 10 MiB
_SHARD_SETTINGS = {"number_of_shards": 1, "auto_expand_replicas": "0-1"}  # each shard has BM25 statistics of its own
_CREATED = 201
_ALREADY_EXISTS = 409


class ServerIndex:
    """Searches rows on a server. The constructor fills the index if it is incomplete."""

    def __init__(
        self,
        connection: Connection,
        documents: Documents,
        language: str = "en",
        user_dictionary: UserDictionary | None = None,
        analyzer: str | None = None,
        prefix: str = "gen",
    ) -> None:
        self._connection = connection
        self._documents = documents
        self._analyzer = analyzer or _ANALYZERS.get(primary_language(language), "standard")
        self._definition = _definition(self._analyzer, user_dictionary)
        digest = sha256(json.dumps([FORMAT_VERSION, self._definition, documents.digest]).encode()).hexdigest()
        self.name = f"{prefix}-{digest[:20]}"
        self._mark = {"made_by": "gen", "format_version": FORMAT_VERSION, "digest": digest}
        self._definition["mappings"]["_meta"] = self._mark
        self._search = Search(connection, self.name, "source", "group", "time", {"sort": ["_score", "row"]})
        self._complete()

    def search(self, queries: Sequence[str], k: int = 3, scopes: Sequence[Scope] = ()) -> list[list[Hit]]:
        """Find the best rows for each query. See `Searcher.search`."""
        check_texts(queries, scopes, k)
        found = self._search.best(queries, k, scopes) if k else [[] for _ in queries]
        hits = ((Hit(int(hit["_id"]), hit["_score"]) for hit in query_hits) for query_hits in found)
        return [sorted(query_hits, key=lambda hit: (-hit.score, hit.row)) for query_hits in hits]

    def _complete(self) -> None:
        description = f"the index {self.name} at {self._connection.url}"
        rows = len(self._documents)
        try:  # not HEAD, whose refusals have no body to say why
            self._connection.call(lambda client: client.indices.get_mapping(index=self.name))
        except ServerError as error:
            if error.status != 404:
                raise
            self._create()
        if (count := self._count()) < rows:
            log.info(f"Filling {description}, up to row {rows:,}.")
            with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
                list(pool.map(self._load, _batches(self._documents.sources)))
            self._connection.call(lambda client: self._from_all_shards(client.indices.refresh(index=self.name)))
            count = self._count()
        if count != rows:
            raise ServerError(
                f"{description} has a row count of {count:,}, not {rows:,}. Delete it, or use another prefix."
            )
        log.info(f"Searching {description}.")

    def _create(self) -> None:
        try:
            self._connection.call(lambda client: client.indices.create(index=self.name, body=self._definition))
        except ServerError as error:
            if "resource_already_exists" in str(error):  # another job was quicker
                return None
            settings = self._definition["settings"]
            if error.status == 400 and any(key in settings and key in str(error) for key in _SHARD_SETTINGS):
                # Serverless services choose their own shards.
                self._definition["settings"] = {key: settings[key] for key in settings.keys() - _SHARD_SETTINGS.keys()}
                return self._create()
            if "analyzer" not in str(error).lower():
                raise
            backend = self._connection.backend
            plugin = f"Run `bin/{backend}-plugin install analysis-kuromoji` on each node and restart it."
            remedy = plugin if self._analyzer == "kuromoji" else "Name an analyzer that it has."
            raise ServerError(f"{error} {remedy}", error.status) from None

    def _count(self) -> int:
        """Return the number of rows in the index. Raise an error if gen did not create it."""
        found = self._connection.call(lambda client: client.indices.get_mapping(index=self.name))
        if self.name not in found or found[self.name]["mappings"].get("_meta") != self._mark:
            raise ServerError(
                f"{self._connection.url} has an index {self.name} that gen did not make, and it is left as it is. "
                "Use another prefix."
            )
        return int(self._connection.call(lambda client: self._from_all_shards(client.count(index=self.name)))["count"])

    def _from_all_shards(self, answer: Any) -> Any:
        """Return an answer, or raise a temporary error if a shard did not take part in it."""
        if answer["_shards"]["failed"] or not answer["_shards"]["successful"]:
            raise self._connection.failure(503, f"the index {self.name} is not ready")
        return answer

    def _load(self, batch: range) -> None:
        documents = self._documents

        def send(client: Any, rows: list[int]) -> list[Json]:
            # Not `index`: a row that is sent twice would leave a deleted copy, which counts in BM25's statistics.
            actions = ({"create": {"_id": str(row)}} for row in rows)
            fields = ({"row": row, "source": documents.sources[row], **documents.scopes[row]._asdict()} for row in rows)
            lines = [line for pair in zip(actions, fields, strict=True) for line in pair]
            return [item["create"] for item in client.bulk(index=self.name, body=lines)["items"]]

        self._connection.call_each(batch, send, lambda item: item["status"] in (_CREATED, _ALREADY_EXISTS))


def _batches(sources: Sequence[str]) -> Iterator[range]:
    """Split the rows into bulk requests, within the limits on rows and on bytes."""
    start = size = 0
    for row, source in enumerate(sources):
        row_size = len(source.encode())
        size += row_size
        if row > start and (row - start == _ROWS_PER_REQUEST or size > _BYTES_PER_REQUEST):
            yield range(start, row)
            start = row
            size = row_size
    yield range(start, len(sources))


def _definition(analyzer: str, user_dictionary: UserDictionary | None) -> Json:
    """Return the settings and the mappings of a new index."""
    settings: Json = dict(_SHARD_SETTINGS)
    if user_dictionary:
        rules = [_rule(text, terms) for text, terms in folded(user_dictionary).items()]
        settings["analysis"] = {"analyzer": {"with_dictionary": {"type": analyzer, "user_dictionary_rules": rules}}}
    properties = {
        "source": {"type": "text", "analyzer": "with_dictionary" if user_dictionary else analyzer},
        "row": {"type": "long"},
        "group": {"type": "keyword"},
        "time": {"type": "date", "format": "epoch_millis"},
    }
    return {"settings": settings, "mappings": {"_source": {"enabled": False}, "properties": properties}}


def _rule(text: str, terms: Sequence[str]) -> str:
    """Return a line of kuromoji's user dictionary. The format needs a reading for each term, which is not used.

    >>> _rule("東京タワー", ["東京", "タワー"])
    '東京タワー,東京 タワー,東京 タワー,カスタム名詞'
    """
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([text, " ".join(terms), " ".join(terms), "カスタム名詞"])
    return line.getvalue()
