"""A user's own index. It is only ever read."""

from collections.abc import Sequence

from retrieval.neighbours import Finder, Neighbour
from retrieval.search import Scope
from retrieval.server.connection import Connection, Json, ServerError
from retrieval.server.searching import Search

_TEXT, _DATES = {"text", "match_only_text"}, {"date", "date_nanos"}


class ExistingIndex(Finder):
    """Searches the index `name`, which may be an alias or a pattern. The other four name its fields."""

    def __init__(
        self, connection: Connection, name: str, source: str, target: str, group: str | None, time: str | None
    ) -> None:
        self._source, self._target = source, target
        self._search = Search(connection, name, source, group, time, {"fields": [source, target]})
        # A query on a field of the wrong kind is no error to the server. It just finds nothing.
        types = _field_types(connection, name)
        wanted = [
            (source, "of type text", _TEXT.issuperset),
            (target, "of any type", bool),
            (group, "that is not analysed, such as a keyword", _TEXT.isdisjoint),
            (time, "of type date", _DATES.issuperset),
        ]
        for field, kind, fits in wanted:
            if field and not (field in types and fits(types[field])):
                fitting = ", ".join(other for other, each in sorted(types.items()) if fits(each)) or "none"
                raise ServerError(f"the index {name} has no field {field!r} {kind}. Name one of these: {fitting}.")

    def _best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Neighbour]]:
        return [
            [Neighbour(hit["_id"], _text(hit, self._target), hit["_score"], _text(hit, self._source)) for hit in hits]
            for hits in self._search.best(queries, k, scopes)
        ]


def _field_types(connection: Connection, index: str) -> dict[str, set[str]]:
    fields = connection.call(lambda client: client.field_caps(index=index, fields="*"))["fields"]
    return {field: set(types) for field, types in fields.items() if not field.startswith("_")}


def _text(hit: Json, field: str) -> str:
    return " ".join(map(str, hit.get("fields", {}).get(field, [])))
