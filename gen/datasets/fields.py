"""Records to a task's typed rows, through `data.fields` and `data.templates`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from reprlib import repr as short_repr
from typing import Generic

from pydantic import AliasChoices, BaseModel, ValidationError

from gen.config.field_templates import columns_of, filled
from gen.errors import GenError
from gen.io.layouts import Fields
from gen.io.records import BadRow, Record
from gen.io.values import as_text, number_as_text
from gen.tasks.base import RowT
from gen.tasks.rows import is_blank


class FieldMap(Generic[RowT]):
    """Reads the `needed` fields of a row type; the others keep their defaults and may hold anything in the file.

    The `optional` fields are read where a row has them, unless they are renamed to nothing.
    """

    def __init__(
        self,
        row_type: type[RowT],
        needed: Collection[str],
        renamed: Mapping[str, str],
        optional: Collection[str] = (),
        templates: Mapping[str, str] | None = None,
    ) -> None:
        self._row_type = row_type
        # What other tools call a field. These are tried where the task's own name is.
        self._synonyms = {field: names_of(row_type, field) for field in needed}
        self._templates = {field: each for field, each in (templates or {}).items() if field in needed}
        # None stands for a field's template.
        self._names = {field: None if field in self._templates else renamed.get(field, field) for field in needed}
        self._taken = {*renamed.values(), *(name for each in self._templates.values() for name in columns_of(each))}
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

    def _names_in(self, fields: Fields) -> dict[str, str | None]:
        free = fields.keys() - self._taken

        def is_there(field: str, name: str | None) -> bool:
            return (
                name in fields
                if name is not None
                else any(map(fields.__contains__, columns_of(self._templates[field])))
            )

        return {
            field: field if not is_there(field, name) and free & {*self._synonyms[field]} else name
            for field, name in self._names.items()
        }

    def _row(self, place: str, fields: Fields, needed: Mapping[str, str | None]) -> RowT:
        names = {field: name for field, name in self._optional.items() if name in fields}
        built = dict[str, str]()
        for field, name in needed.items():
            if name is None:
                built[field] = _built(place, fields, field, self._templates[field])
                continue
            tried = self._synonyms[field] if name == field else [name]
            if (found := next((each for each in tried if each in fields), None)) is None:
                raise _missing(place, name, fields, f"name the right one with data.fields.{field}=NAME")
            names[field] = found
        try:
            return self._row_type.model_validate({field: fields[name] for field, name in names.items()} | built)
        except ValidationError as error:
            problem = error.errors()[0]
            path = [names.get(str(key), key) if depth == 0 else key for depth, key in enumerate(problem["loc"])]
            holds = f"field {'.'.join(map(str, path))!r} holds {short_repr(problem['input'])}. " if path else ""
            reason = problem["msg"].removeprefix("Value error, ")
            raise GenError(f"{place}: {holds}{reason}. Mend or remove the row.") from error


def _built(place: str, fields: Fields, field: str, template: str) -> str:
    texts = {}
    for column in columns_of(template):
        if column not in fields:
            raise _missing(place, column, fields, f"mend data.templates.{field}")
        if isinstance(value := fields[column], list | dict):
            raise GenError(
                f"{place}: field {column!r} holds {short_repr(value)}, and data.templates.{field} needs a text or a "
                "number. Mend or remove the row."
            )
        texts[column] = as_text(number_as_text(value))
    # The fixed words of a template would hide that the row is blank.
    return "" if all(map(is_blank, texts.values())) else filled(template, texts)


def _missing(place: str, name: str, fields: Fields, remedy: str) -> GenError:
    present = ", ".join(map(repr, fields)) or "none"
    return GenError(f"{place}: no field {name!r}; it has {present}. Add the field, or {remedy}.")


def names_of(row_type: type[BaseModel], field: str) -> list[str]:
    """The task's name for a field, and then those of other tools."""
    alias = row_type.model_fields[field].validation_alias
    return list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else [field]
