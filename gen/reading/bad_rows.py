"""What becomes of a bad row: it stops the job, or with `--skip-bad-rows` it goes to a side file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, TypeVar

from gen.console import log
from gen.errors import BadRowError, GenError, writing
from gen.reading.records import BadRow, is_stream
from gen.writing.layouts import json_lines

T = TypeVar("T")


class BadRows:
    def __init__(self, side_file: Path | None = None) -> None:
        self._side_file = side_file
        self._seen = set[str]()  # a file may be read twice

    @classmethod
    def beside(cls, output: Path, *, skip: bool) -> Self:
        """For stdout, in the working directory."""
        name = Path("bad-rows.jsonl") if is_stream(output) else Path(f"{output}.bad-rows.jsonl")
        return cls(name if skip else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._seen:
            log.warning(f"Bad rows skipped: {len(self._seen):,}. They are in {self._side_file}, each with the reason.")

    def without(self, rows: Iterable[T | BadRow]) -> Iterator[T]:
        """The good rows of one file. If it has only bad ones, the fault is the file's."""
        first_bad, has_good = None, False
        for row in rows:
            if isinstance(row, BadRow):
                self._add(row)
                first_bad = first_bad or row
            else:
                has_good = True
                yield row
        if first_bad and not has_good:
            raise GenError(f"every row is bad. {first_bad.message}")

    def _add(self, row: BadRow) -> None:
        if not self._side_file:
            raise BadRowError(row.message)
        if row.message not in self._seen:
            with writing(self._side_file, "Free some space, or work in another folder."):
                self._side_file.parent.mkdir(parents=True, exist_ok=True)
                with self._side_file.open("ab" if self._seen else "wb") as file:
                    file.write(json_lines([{"reason": row.message, "row": row.content}]))
            self._seen.add(row.message)
