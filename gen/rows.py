"""Records to a task's typed rows, through `data.fields`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from reprlib import repr as short_repr
from typing import Generic, TypeVar

from pydantic import AliasChoices, BaseModel, ValidationError

from gen.errors import GenError
from gen.records import Record

RowT = TypeVar("RowT", bound=BaseModel)


class RowReader(Generic[RowT]):
    """Reads the `needed` fields of a row type; the others keep their defaults and may hold anything in the file.

    The `optional` fields are read where a row has them. So are the `steering` fields, but never from the files that a
    config names.
    """

    def __init__(
        self,
        row_type: type[RowT],
        needed: Collection[str],
        renamed: Mapping[str, str],
        optional: Collection[str] = (),
        steering: Collection[str] = (),
    ) -> None:
        self._row_type = row_type
        # What other tools call a field. These are tried where the task's own name is.
        self._synonyms = {field: _synonyms(row_type, field) for field in needed}
        self._names = {field: renamed.get(field, field) for field in needed}
        self._taken = set(renamed.values())
        self._optional, self._steering = (
            {field: renamed.get(field, field) for field in fields if field in renamed or field not in self._taken}
            for fields in (optional, steering)
        )

    def read(self, records: Iterable[Record]) -> list[RowT]:
        """The rows of the files that a config names, which must use the names in `data.fields`."""
        return [self._row(record, self._names | _there(self._optional, record)) for record in records]

    def stream(self, records: Iterable[Record]) -> Iterator[tuple[Record, RowT]]:
        """Rows under the file's names or the task's. The first record decides, so a later gap is an error."""
        names = None
        for record in records:
            names = names or self._names_in(record)
            yield record, self._row(record, names | self._optional_in(record))

    def parse(self, record: Record) -> RowT:
        """One row, under the file's names or the task's."""
        return self._row(record, self._names_in(record) | self._optional_in(record))

    def _optional_in(self, record: Record) -> dict[str, str]:
        return _there(self._optional | self._steering, record)

    def _names_in(self, record: Record) -> dict[str, str]:
        free = record.fields.keys() - self._taken
        return {
            field: field if name not in record.fields and free & {field, *self._synonyms[field]} else name
            for field, name in self._names.items()
        }

    def _row(self, record: Record, names: Mapping[str, str]) -> RowT:
        tried = {field: [name, *self._synonyms.get(field, []) * (name == field)] for field, name in names.items()}
        names = {
            field: next((name for name in each if name in record.fields), each[0]) for field, each in tried.items()
        }
        for field, name in names.items():
            if name not in record.fields:
                raise GenError(
                    f"{record.place}: no field {name!r}; it has {', '.join(map(repr, record.fields)) or 'none'}. "
                    f"Add the field, or name the right one with data.fields.{field}=NAME."
                )
        try:
            return self._row_type.model_validate({field: record.fields[name] for field, name in names.items()})
        except ValidationError as error:
            problem = error.errors()[0]
            path = [names[str(key)] if depth == 0 else key for depth, key in enumerate(problem["loc"])]
            holds = f"field {'.'.join(map(str, path))!r} holds {short_repr(problem['input'])}. " if path else ""
            reason = problem["msg"].removeprefix("Value error, ")
            raise GenError(f"{record.place}: {holds}{reason}. Mend or remove the row.") from error


def _there(names: Mapping[str, str], record: Record) -> dict[str, str]:
    return {field: name for field, name in names.items() if name in record.fields}


def _synonyms(row_type: type[BaseModel], field: str) -> list[str]:
    alias = row_type.model_fields[field].validation_alias
    return list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else []
