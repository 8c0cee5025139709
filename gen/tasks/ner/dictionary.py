"""Reads `ner.dictionary`, which is a table of names with their labels."""

from collections.abc import Iterator

from pydantic import BaseModel

from gen.errors import GenError, suggest
from gen.io.formats import format_of
from gen.io.layouts import named
from gen.io.records import BadRows, DataFile, Record
from gen.io.values import number_as_text
from gen.tasks.ner.config import NerConfig
from gen.utils.console import log

_NAME_COLUMNS = ("name", "text", "pattern", "entity")
_LABEL_COLUMNS = ("label", "type")
_REMEDY = "A dictionary has the columns `name` and `label`."


class KnownNames(BaseModel, frozen=True):
    """Holds the dictionary's entries. A run stores them, so it does not need the file."""

    entries: list[tuple[str, str]] = []


def read_dictionary(config: NerConfig) -> KnownNames:
    """Read and check the dictionary that the config names. With no file, it is empty."""
    if not (path := config.ner.dictionary):
        return KnownNames()
    source = DataFile(path, config.data.encoding_of(path), (*_NAME_COLUMNS, *_LABEL_COLUMNS))
    records = BadRows().without(format_of(source).read(source))
    entries = dict[tuple[str, str], None]()
    for place, name, label in _entries(records, config):
        if not (isinstance(name, str) and name.strip() and isinstance(label, str)):
            raise GenError(f"{place}: a name or its label is missing. {_REMEDY}")
        if (label := label.strip()) not in config.ner.labels:
            raise GenError(f"{place}: the run has no label {label!r}; {suggest(label, config.ner.labels)}")
        entries[name.strip(), label] = None
    if not entries:
        log.warning(f"{path} has no names. {_REMEDY}")
    return KnownNames(entries=list(entries))


def _entries(records: Iterator[Record], config: NerConfig) -> Iterator[tuple[str, object, object]]:
    """Yield the place, the name and the label of each row. The table may have no header."""
    for number, (place, fields) in enumerate(records):
        columns = [named(fields, *_NAME_COLUMNS), named(fields, *_LABEL_COLUMNS)]
        if len(fields) == 2 and list(fields)[1].strip() in config.ner.labels:  # a table without a header
            columns = list(fields)
            if not number:
                yield place, columns[0], columns[1]
        name, label = (number_as_text(fields.get(column or "")) for column in columns)
        yield place, name, label
