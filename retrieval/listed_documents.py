"""Keeps the rows that may be retrieved in a JSON file, which can be read without pyarrow."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from retrieval.documents import Document, Documents
from retrieval.versions import check_version

FORMAT_VERSION = 1


class ListedDocuments(Documents):
    """Documents in memory, which can only be read.

    Args:
        columns: The values of each field of `Document`.
    """

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._lists = {name: columns[name] for name in Document._fields}
        self.sources = columns["source"]
        self.targets = columns["target"]

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, row: Any) -> Any:
        values = {name: column[row] for name, column in self._lists.items()}
        return type(self)(values) if isinstance(row, slice) else Document(**values)

    def __iter__(self) -> Iterator[Document]:
        return map(Document, *self._lists.values())

    def label(self, row: int) -> str | None:
        label: str | None = self._lists["label"][row]
        return label

    def column(self, name: str) -> list[Any]:
        return self._lists[name]

    @property
    def have_whole_sources(self) -> bool:
        return all(key is None for key in self._lists["key"])


def write_listed(documents: Documents, path: Path) -> None:
    """Write documents as one JSON object, with a list for each field."""
    columns = {name: documents.column(name) for name in Document._fields}
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, **columns}, ensure_ascii=False), encoding="utf-8")


def read_listed(path: Path) -> ListedDocuments:
    """Read the file that `write_listed` wrote."""
    stored = json.loads(path.read_bytes())
    check_version(path, stored["format_version"], FORMAT_VERSION)
    return ListedDocuments(stored)
