"""Records to a task's typed rows, through `data.fields`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from reprlib import repr as short_repr
from typing import Generic

from pydantic import AliasChoices, BaseModel, ValidationError

from gen.errors import GenError
from gen.io.layouts import Fields
from gen.io.records import BadRow, Record
from gen.tasks.base import RowT


class FieldMap(Generic[RowT]):
    """Reads the `needed` fields of a row type; the others keep their defaults and may hold anything in the file.

    The `optional` fields are read where a row has them, unless they are renamed to nothing.
    """

    def __init__(
        self, row_type: type[RowT], needed: Collection[str], renamed: Mapping[str, str], optional: Collection[str] = ()
    ) -> None:
        self._row_type = row_type
        # What other tools call a field. These are tried where the task's own name is.
        self._synonyms = {field: names_of(row_type, field) for field in needed}
        self._names = {field: renamed.get(field, field) for field in needed}
        self._taken = set(renamed.values())
        self._optional = {
            field: name
            for field in optional
            if (name := renamed.get(field, field)) and (field in renamed or field not in self._taken)
        }

    def rows(
        self, records: Iterable[Record | BadRow], *, strict: bool = False
    ) -> Iterator[tuple[Record, RowT] | BadRow]:
        """Typed rows, by the file's names or, unless `strict`, the task's. The first row decides which."""
        decided = self._names if strict else None
        for record in records:
            if isinstance(record, BadRow):
                yield record
                continue
            fields = self._row_type.reshaped(record.fields)
            names = decided or self._names_in(fields)
            try:
                row = self._row(record.place, fields, names)
            except GenError as error:
                yield BadRow(str(error), record.fields)
            else:
                decided = names
                yield record, row

    def row(self, record: Record) -> RowT:
        """One row, under the file's names or the task's."""
        fields = self._row_type.reshaped(record.fields)
        return self._row(record.place, fields, self._names_in(fields))

    def _names_in(self, fields: Fields) -> dict[str, str]:
        free = fields.keys() - self._taken
        return {
            field: field if name not in fields and free & {*self._synonyms[field]} else name
            for field, name in self._names.items()
        }

    def _row(self, place: str, fields: Fields, needed: Mapping[str, str]) -> RowT:
        names = {field: name for field, name in self._optional.items() if name in fields}
        for field, name in needed.items():
            tried = self._synonyms[field] if name == field else [name]
            if (found := next((each for each in tried if each in fields), None)) is None:
                raise GenError(
                    f"{place}: no field {name!r}; it has {', '.join(map(repr, fields)) or 'none'}. "
                    f"Add the field, or name the right one with data.fields.{field}=NAME."
                )
            names[field] = found
        try:
            return self._row_type.model_validate({field: fields[name] for field, name in names.items()})
        except ValidationError as error:
            problem = error.errors()[0]
            path = [names.get(str(key), key) if depth == 0 else key for depth, key in enumerate(problem["loc"])]
            holds = f"field {'.'.join(map(str, path))!r} holds {short_repr(problem['input'])}. " if path else ""
            reason = problem["msg"].removeprefix("Value error, ")
            raise GenError(f"{place}: {holds}{reason}. Mend or remove the row.") from error


def names_of(row_type: type[BaseModel], field: str) -> list[str]:
    """The task's name for a field, and then those of other tools."""
    alias = row_type.model_fields[field].validation_alias
    return list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else [field]
