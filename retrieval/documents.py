"""Stores the rows that may be retrieved. Their Arrow file is memory-mapped, because a search reads few of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from hashlib import sha256
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from retrieval.neighbours import source_key
from retrieval.search import Scope
from retrieval.versions import check_version

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 2
_ROWS_AT_ONCE = 4096


@cache
def _schema() -> pa.Schema:
    import pyarrow as pa  # late, here and below, because `ListedDocuments` must work without it

    text = pa.large_string()
    fields = {"source": text, "target": text, "group": text, "time": pa.int64(), "label": text, "key": pa.int64()}
    return pa.schema(fields, metadata={"format_version": str(FORMAT_VERSION)})


class Document(NamedTuple):
    """Holds one row that may be retrieved. `group` and `time` are its `Scope`."""

    source: str
    target: str
    group: str | None = None
    time: int | None = None
    label: str | None = None  # the label, if the target is a label's words
    key: int | None = None  # the `source_key` of the whole source, if only its start or nothing is kept

    def shortened(self, characters: int) -> Document:
        """Return a copy that keeps only the start of the source, and the hash of the whole source."""
        return self._replace(source=self.source[:characters], key=self.source_key())

    def source_key(self) -> int:
        """Return the hash of the whole source, even if the source was not kept."""
        return source_key(self.source) if self.key is None else self.key


class _Texts(Sequence[str]):
    """Presents an Arrow column as a sequence of strings, without copying it."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: Any) -> Any:
        return _Texts(self._column[index]) if isinstance(index, slice) else self._column[index].as_py()


class Documents(Sequence[Document]):
    """Holds documents in an Arrow table."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._columns = table.columns
        self.sources: Sequence[str] = _Texts(table["source"])
        self.targets: Sequence[str] = _Texts(table["target"])

    @classmethod
    def of(cls, documents: Iterable[Document]) -> Self:
        """Collect documents in memory."""
        import pyarrow as pa

        return cls(pa.Table.from_pylist([document._asdict() for document in documents], _schema()))

    @classmethod
    def memory_mapped(cls, documents: Iterable[Document], folder: Path) -> Self:
        """Collect documents in a temporary file in the folder, so that they need not fit in memory."""
        import pyarrow as pa

        remaining = iter(documents)
        with TemporaryFile(dir=folder) as file:
            with pa.ipc.new_file(file, _schema()) as writer:
                while batch := cls.of(islice(remaining, _ROWS_AT_ONCE)):
                    writer.write(batch._table)
            file.flush()
            return cls(pa.ipc.open_file(pa.py_buffer(mmap(file.fileno(), 0, access=ACCESS_READ))).read_all())

    def __len__(self) -> int:
        return len(self._table)

    def label(self, row: int) -> str | None:
        label: str | None = self._table["label"][row].as_py()
        return label

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return type(self)(self._table[row])
        return Document(*(column[row].as_py() for column in self._columns))

    def __iter__(self) -> Iterator[Document]:
        return (Document(**row) for batch in self._table.to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())

    def __add__(self, others: Self) -> Self:
        import pyarrow as pa

        return type(self)(pa.concat_tables([self._table, others._table]))

    def column(self, name: str) -> list[Any]:
        """Return the values of one field of `Document`."""
        return list(self._table[name].to_pylist())

    @cached_property
    def scopes(self) -> list[Scope]:
        return list(map(Scope, self.column("group"), self.column("time")))

    @cached_property
    def digest(self) -> str:
        """A hash of the sources, the targets and the scopes. It names cache entries and a server's index."""
        digest = sha256()
        for document in self:
            digest.update(json.dumps([document.source, document.target, document.group, document.time]).encode())
        return digest.hexdigest()

    @cached_property
    def source_keys(self) -> list[int]:
        if self.have_whole_sources:
            return list(map(source_key, self.sources))
        return self.column("key")

    @property
    def have_whole_sources(self) -> bool:
        return bool(self._table["key"].null_count == len(self))

    def save(self, path: Path) -> None:
        import pyarrow as pa

        with pa.ipc.new_file(str(path), _schema()) as file:
            file.write(self._table)

    @classmethod
    def load(cls, path: Path, *, maps: bool = True) -> Self:
        """Open the file that `save` wrote.

        Windows cannot replace a memory-mapped file. Pass `maps=False` to read it into memory and close it.
        """
        import pyarrow as pa

        file = pa.ipc.open_file(pa.memory_map(str(path)) if maps else pa.py_buffer(path.read_bytes()))
        check_version(path, int(file.schema.metadata[b"format_version"]), FORMAT_VERSION)
        table = file.read_all()
        for field in _schema():
            if field.name not in table.column_names:  # version 1 had no label and no key
                table = table.append_column(field, pa.nulls(len(table), field.type))
        return cls(table.replace_schema_metadata(_schema().metadata))
