"""Converts records to a task's typed rows, through `data.fields` and `data.templates`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from reprlib import repr as short_repr
from typing import Any, Generic

from pydantic import AliasChoices, BaseModel, ValidationError

from gen.config.field_templates import columns_of, filled, optional_columns
from gen.errors import GenError
from gen.io.layouts import Fields
from gen.io.records import BadRow, Record
from gen.io.values import as_text, number_as_text
from gen.tasks.base import AnyTask, FillsColumns, RowT
from gen.tasks.rows import is_blank
from gen.utils.console import say_once


class FieldMap(Generic[RowT]):
    """Reads the `needed` fields of a row type; the others keep their defaults and may hold anything in the file.

    The `optional` fields are read where a row has them, unless they are renamed to nothing. A field in `gathered` maps
    the names of several columns to their cells. `respelled` is applied to each row.
    """

    def __init__(
        self,
        row_type: type[RowT],
        needed: Collection[str],
        renamed: Mapping[str, str],
        optional: Collection[str] = (),
        templates: Mapping[str, str] | None = None,
        gathered: Mapping[str, Sequence[str]] | None = None,
        respelled: Callable[[RowT], RowT] | None = None,
    ) -> None:
        self._row_type = row_type
        self._respelled = respelled
        self._gathered = gathered or {}
        needed = [field for field in needed if field not in self._gathered]
        # What other tools call a field. These are tried where the task's own name is.
        self._synonyms = {field: names_of(row_type, field) for field in needed}
        self._templates = {field: template for field, template in (templates or {}).items() if field in needed}
        # None stands for a field's template.
        self._names = {field: None if field in self._templates else renamed.get(field, field) for field in needed}
        template_columns = (column for template in self._templates.values() for column in columns_of(template))
        self._used_columns = {*renamed.values(), *template_columns}
        self._optional = {
            field: name
            for field in optional
            if (name := renamed.get(field, field)) and (field in renamed or field not in self._used_columns)
        }

    def rows(
        self, records: Iterable[Record | BadRow], *, strict: bool = False
    ) -> Iterator[tuple[Record, RowT] | BadRow]:
        """Yield each record with its typed row, or a `BadRow`.

        Fields are read under the file's names or, unless `strict`, under the task's. The first good row decides which
        names are used.
        """
        decided = self._names if strict else None
        unseen = dict.fromkeys(chain(*self._gathered.values()))
        last = None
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
                last = record
                for field in self._gathered if unseen else ():
                    cells = _cells(fields, field)
                    unseen = {column: None for column in unseen if column not in cells}
                yield record, row
        if last and unseen:
            self._report_unseen(list(unseen), last)

    def row(self, record: Record) -> RowT:
        """Convert one record, which may use the file's field names or the task's."""
        fields = self._row_type.reshaped(record.fields)
        return self._row(record.place, fields, self._names_in(fields))

    def _report_unseen(self, columns: Sequence[str], last: Record) -> None:
        """Report the gathered columns that no row of a file has. A JSON row may leave out those that are empty."""
        if len(columns) == sum(map(len, self._gathered.values())):
            raise _missing(last.place, columns[0], last.fields, "correct the config's list of fields")
        source = last.place.rpartition(", ")[0] or last.place
        say_once(f"No row of {source} has the field {', '.join(map(repr, columns))}. It counts as empty in every row.")

    def _names_in(self, fields: Fields) -> dict[str, str | None]:
        """Return the column to read for each field, or None for its template.

        A field is read under the task's name if the record has that name and lacks the configured one.
        """
        unused = fields.keys() - self._used_columns

        def is_there(field: str, name: str | None) -> bool:
            if name is not None:
                return name in fields
            return any(column in fields for column in columns_of(self._templates[field]))

        return {
            field: field if not is_there(field, name) and unused & {*self._synonyms[field]} else name
            for field, name in self._names.items()
        }

    def _row(self, location: str, fields: Fields, needed: Mapping[str, str | None]) -> RowT:
        """Build and validate a row. An error names the record's location and the file's column."""
        names = {field: name for field, name in self._optional.items() if name in fields}
        from_templates = dict[str, str]()
        for field, name in needed.items():
            if name is None:
                from_templates[field] = _fill_template(location, fields, field, self._templates[field])
                continue
            tried = self._synonyms[field] if name == field else [name]
            found = next((column for column in tried if column in fields), None)
            if found is None:
                raise _missing(location, name, fields, f"name the right one with data.fields.{field}=NAME")
            names[field] = found
        values = {field: fields[name] for field, name in names.items()} | from_templates
        for field, columns in self._gathered.items():
            cells = _cells(fields, field)
            values[field] = {column: cells.get(column) for column in columns}
        for field in self._row_type.input_fields:
            if field in values and values[field] is None:  # as pandas and JSON give an empty cell
                values[field] = ""
        try:
            row = self._row_type.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            path = [names.get(str(key), key) if depth == 0 else key for depth, key in enumerate(problem["loc"])]
            path = path[1:] if path and path[0] in self._gathered else path
            holds = f"field {'.'.join(map(str, path))!r} holds {short_repr(problem['input'])}. " if path else ""
            reason = problem["msg"].removeprefix("Value error, ")
            raise GenError(f"{location}: {holds}{reason}. Mend or remove the row.") from error
        return self._respelled(row) if self._respelled else row


def _cells(fields: Fields, field: str) -> Mapping[str, Any]:
    """Return where a gathered field's columns are: in the record, or in that field if gen wrote the record."""
    cells = fields.get(field)
    return cells if isinstance(cells, dict) else fields


def _fill_template(location: str, fields: Fields, field: str, template: str) -> str:
    """Fill a field's template with the columns of a record. If all of them are blank, return an empty text."""
    texts = {}
    for column in columns_of(template):
        if column not in fields and column not in optional_columns(template):
            raise _missing(location, column, fields, f"mend data.templates.{field}")
        if isinstance(value := fields.get(column), list | dict):
            raise GenError(
                f"{location}: field {column!r} holds {short_repr(value)}, and data.templates.{field} needs a text or a "
                "number. Mend or remove the row."
            )
        texts[column] = as_text(number_as_text(value))
    # The fixed words of a template would hide that the row is blank.
    return "" if all(map(is_blank, texts.values())) else filled(template, texts)


def _missing(location: str, name: str, fields: Fields, remedy: str) -> GenError:
    present = ", ".join(map(repr, fields)) or "none"
    return GenError(f"{location}: no field {name!r}; it has {present}. Add the field, or {remedy}.")


def gathered_columns(task: AnyTask) -> dict[str, Sequence[str]]:
    """Return the columns that make up a task's gold field, if it fills in several."""
    if not isinstance(task, FillsColumns):
        return {}
    if not (columns := task.filled_columns()):
        raise GenError(f"name the columns to fill in, as in '{task.config.task}.fields=[company, date]'.")
    return {task.row_type.gold_fields[0]: columns}


def names_of(row_type: type[BaseModel], field: str) -> list[str]:
    """Return the task's name for a field, followed by the names that other tools use."""
    alias = row_type.model_fields[field].validation_alias
    return list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else [field]
