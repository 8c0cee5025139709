"""The side file of `--skip-bad-rows`."""

import filecmp
from pathlib import Path
from typing import Self

from gen.console import log
from gen.errors import GenError, writing
from gen.reading.bad_rows import BadRows
from gen.reading.records import BadRow
from gen.writing.layouts import json_lines
from gen.writing.output import REMEDY, beside, publish


class SideFile(BadRows):
    """With no `path`, a bad row stops the job, and a `stale` side file is removed in its place.

    An earlier side file is left alone unless this one `replaces` it. If it holds the same rows, nothing is lost by
    going on, so a command can be run again. It `is_only_copy` of rows from a pipe, and is then kept after a failure.
    """

    def __init__(
        self, path: Path | None, *, replaces: bool = False, is_only_copy: bool = False, stale: Path | None = None
    ) -> None:
        self._path, self._replaces, self._is_only_copy, self._stale = path, replaces, is_only_copy, stale
        self._seen = set[str]()  # a file may be read twice
        self._published: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if not error_type or (self._is_only_copy and self._seen):
            self.publish()
        if self._path:
            beside(self._path, "partial").unlink(missing_ok=True)
        if self._published:
            log.warning(f"Bad rows skipped: {self._published:,}. They are in {self._path}, each with the reason.")

    def add(self, row: BadRow) -> None:
        if not self._path:
            super().add(row)
        elif row.message not in self._seen:
            assert self._published is None, "rows are read after the side file was published"
            with writing(self._path, REMEDY), beside(self._path, "partial").open("ab" if self._seen else "wb") as file:
                file.write(json_lines([{"reason": row.message, "row": row.content}]))
            self._seen.add(row.message)

    def publish(self) -> None:
        """Call this once all has been read, so that a refusal comes before the work does."""
        if self._stale:
            self._stale.unlink(missing_ok=True)
        if not (path := self._path) or self._published is not None:
            return
        partial = beside(path, "partial")
        with writing(path, REMEDY):
            is_same = bool(self._seen) and path.is_file() and filecmp.cmp(path, partial, shallow=False)
            if path.is_file() and path.stat().st_size and not (self._replaces or is_same):
                raise GenError(f"the side file {path} holds the bad rows of another job. Move it, or add --overwrite.")
            if self._seen:
                publish(path)
            else:
                path.unlink(missing_ok=True)
        self._published = len(self._seen)
