"""What becomes of a bad row."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from gen.errors import BadRowError, GenError
from gen.reading.records import BadRow

T = TypeVar("T")


class BadRows:
    """The first one stops the job. A subclass may set them aside."""

    def without(self, rows: Iterable[T | BadRow]) -> Iterator[T]:
        """The good rows of one file. If it has only bad ones, the fault is the file's."""
        first_bad, has_good = None, False
        for row in rows:
            if isinstance(row, BadRow):
                self.add(row)
                first_bad = first_bad or row
            else:
                has_good = True
                yield row
        if first_bad and not has_good:
            raise GenError(f"every row is bad. {first_bad.message}")

    def add(self, row: BadRow) -> None:
        raise BadRowError(row.message)
