"""Writes the side file, in which `--skip-bad-rows` keeps the rows that it skips."""

import filecmp
from pathlib import Path
from typing import Self

from gen.errors import GenError, writing
from gen.io.encoders import json_lines
from gen.io.output import REMEDY, beside, has_content, publish
from gen.io.records import BadRow, BadRows
from gen.utils.console import log
from gen.utils.inputs import Inputs, raise_input_conflict


class SideFile(BadRows):
    """Collects bad rows, and writes them to a file with the reason for each.

    An earlier side file that holds the same rows is no obstacle, so a command can be run again.

    Args:
        path: The side file.
        inputs: The command's inputs, which are never replaced or removed.
        skips: Whether bad rows are skipped. If not, the first one stops the job.
        replaces: Whether an earlier side file is replaced, or removed if this job has no bad rows.
    """

    def __init__(self, path: Path, inputs: Inputs, *, skips: bool, replaces: bool) -> None:
        self._path = path
        self._partial = beside(path, "partial")
        self._inputs = inputs
        self._skips = skips
        self._replaces = replaces
        self._is_only_copy = False
        self._seen = set[str]()  # messages, since a file may be read twice
        self._is_published = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if not error_type or (self._is_only_copy and self._seen and not self._inputs.conflict):
                self.publish()
        finally:
            if self._skips and self._partial not in self._inputs:
                self._partial.unlink(missing_ok=True)
        if self._is_published and self._seen:
            log.warning(f"Bad rows skipped: {len(self._seen):,}. They are in {self._path}, each with the reason.")

    def expect_stream(self) -> None:
        """Prepare for rows from a pipe. They cannot be read again, so they are kept even if the job fails."""
        self._is_only_copy = True
        if self._skips and has_content(self._path) and not self._replaces:
            raise GenError(f"the side file {self._path} already exists. Move it, or add --overwrite.")

    def add(self, row: BadRow) -> None:
        """Set a bad row aside, or raise its error if bad rows are not skipped."""
        raise_input_conflict()
        if not self._skips:
            super().add(row)
        if row.message in self._seen:
            return
        assert not self._is_published, "rows are read after the side file was published"
        with writing(self._path, REMEDY), self._partial.open("ab" if self._seen else "wb") as file:
            file.write(json_lines([{"reason": row.message, "row": row.content}]))
        self._seen.add(row.message)

    def publish(self) -> None:
        """Put the file in place. Call this once all inputs are read, so that any refusal comes before the work."""
        raise_input_conflict()
        if self._is_published:
            return
        with writing(self._path, REMEDY):
            if self._skips and has_content(self._path) and not (self._replaces or self._has_same_rows()):
                raise GenError(
                    f"the side file {self._path} holds the bad rows of another job. Move it, or add --overwrite."
                )
            if self._seen:
                publish(self._path)
            elif (self._skips or self._replaces) and self._path not in self._inputs:
                self._path.unlink(missing_ok=True)
        self._is_published = True

    def _has_same_rows(self) -> bool:
        return bool(self._seen) and filecmp.cmp(self._path, self._partial, shallow=False)
