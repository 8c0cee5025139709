"""Searches an index that the user already has on a server. Nothing is written to it."""

from collections.abc import Iterator, Sequence
from typing import Any

from retrieval.neighbours import Finder, Neighbour
from retrieval.search import Scope
from retrieval.server.connection import Connection, Json, ServerError
from retrieval.server.searching import Search

_TEXT = {"text", "match_only_text"}
_DATES = {"date", "date_nanos"}


class ExistingIndex(Finder):
    """Searches the index `name`, which may be an alias or a pattern.

    `source`, `target`, `group` and `time` are the names of its fields.
    """

    def __init__(
        self, connection: Connection, name: str, source: str, target: str, group: str | None, time: str | None
    ) -> None:
        self._source = source
        self._target = target
        self._search = Search(connection, name, source, group, time, {"fields": [source, target], "_source": [target]})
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
                fitting = ", ".join(other for other, found in sorted(types.items()) if fits(found)) or "none"
                raise ServerError(f"the index {name} has no field {field!r} {kind}. Name one of these: {fitting}.")
        nested = tuple(f"{field}." for field, kinds in types.items() if "nested" in kinds)
        if inside := [field for field in (source, group, time) if field and field.startswith(nested)]:
            raise ServerError(f"{inside[0]} lies in a nested field, which a plain query cannot search. Name another.")
        self._check_target(connection, name)

    def _check_target(self, connection: Connection, name: str) -> None:
        body = {"query": {"exists": {"field": self._target}}, "size": 10, **self._search.options}
        (answer,) = connection.call(lambda client: client.msearch(index=name, body=[{}, body]))["responses"]
        if (hits := answer.get("hits", {}).get("hits")) and not any(_text(hit, self._target) for hit in hits):
            raise ServerError(f"the index {name} gives back no text for {self._target}. Name a field that it stores.")

    def _best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Neighbour]]:
        return [
            [Neighbour(hit["_id"], _text(hit, self._target), hit["_score"], _text(hit, self._source)) for hit in hits]
            for hits in self._search.best(queries, k, scopes)
        ]


def _field_types(connection: Connection, index: str) -> dict[str, set[str]]:
    fields = connection.call(lambda client: client.field_caps(index=index, fields="*"))["fields"]
    return {field: set(types) for field, types in fields.items() if not field.startswith("_")}


def _text(hit: Json, field: str) -> str:
    """Return the joined values of a hit's field. `fields` has aliases and subfields; `_source` has nested ones."""
    return " ".join(map(str, hit.get("fields", {}).get(field) or _values(hit.get("_source"), field)))


def _values(value: Any, path: str) -> Iterator[Any]:
    """Yield the values at a dotted path in a document.

    >>> list(_values({"a": [{"b": "x"}, {"b": ["y"]}], "a.b": "z"}, "a.b"))
    ['x', 'y', 'z']
    """
    if isinstance(value, list):
        yield from (found for item in value for found in _values(item, path))
    elif isinstance(value, dict):
        for key, child in value.items():
            if f"{path}.".startswith(f"{key}."):
                yield from _values(child, path[len(key) + 1 :])
    elif value is not None and not path:
        yield value
