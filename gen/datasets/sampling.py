"""Samples the rows of a whole file for `gen init`. The first rows alone mislead if the file is sorted."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from gen.datasets.reader import RowReader
from gen.io.records import BadRow, Record
from gen.recipe.stats import ENOUGH_ROWS

_FIRST_ROWS = 100  # are always in the sample, because a table is filled in from the top


class Sample(NamedTuple):
    """Holds some records of a file in their order, and the number of all its records."""

    records: list[Record]
    total: int


class Sampler:
    """Samples one file for several tasks. Those that read it in the same way share one pass over it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stored = dict[object, Sample]()

    def sample(self, reader: RowReader[Any]) -> tuple[Sample, list[BadRow]]:
        """Return a sample of the good records as a task reads them, and the bad ones among the file's first rows."""
        head = list(islice(reader.records(self._path), ENOUGH_ROWS))
        good = [record for record in head if isinstance(record, Record)]
        bad = [record for record in head if isinstance(record, BadRow)]
        if len(head) < ENOUGH_ROWS or len(bad) > len(good):
            return Sample(good, len(good)), bad
        stored = [
            record for record in islice(reader.stored_records(self._path), ENOUGH_ROWS) if isinstance(record, Record)
        ]
        if [record.place for record in stored] != [record.place for record in good]:
            return _sampled(reader.records(self._path)), bad  # a layout joins, splits or drops records
        key = (reader.format(self._path).read, *stored[0].fields)
        if key not in self._stored:
            self._stored[key] = _sampled(reader.stored_records(self._path))
        records, count = self._stored[key]
        laid_out = reader.laid_out(records, self._path)
        return Sample([record for record in laid_out if isinstance(record, Record)], count), bad


def _sampled(records: Iterable[Record | BadRow]) -> Sample:
    """Return the first records, and a reservoir sample of the others."""
    rng = Random(0)
    kept = list[tuple[int, Record]]()
    count = 0
    for count, record in enumerate((record for record in records if isinstance(record, Record)), start=1):
        if count <= ENOUGH_ROWS:
            kept.append((count, record))
        elif (index := rng.randrange(_FIRST_ROWS, count)) < ENOUGH_ROWS:
            kept[index] = (count, record)
    return Sample([record for _, record in sorted(kept)], count)
