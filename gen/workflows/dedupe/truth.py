"""Implements `gen evaluate --truth`, which scores the output of `gen dedupe`."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.io.entries import as_entry, entry_key
from gen.io.files import Files
from gen.io.records import Flags, Record
from gen.metrics.clusters import cluster_scores, link_scores
from gen.tasks.base import AnyTask
from gen.types import Metrics
from gen.workflows.dedupe.clusters import Clusters
from gen.workflows.dedupe.table import TableRows

_WHOLE = re.compile(r"^(\d+)\.0$")
_CLUSTER = re.compile("cluster|group|entity", re.IGNORECASE)  # any other second column holds ids


def evaluate_dedupe(task: AnyTask, output: Path, truth: str, flags: Flags) -> Metrics:
    """Score clusters or links. `truth` is a column of the output, or a file of ids with clusters or matching ids."""
    with Files(flags) as files:
        reader = RowReader(task, bad_rows := files.side_file(Path(output.name)))
        rows = TableRows(reader.table(output, ["cluster", "link"]))
        if not (added := [name for name in rows.names if name in ("cluster", "link")]):
            raise GenError(
                f"{output} has no rows with a cluster or a link. Give --predictions the output of `gen dedupe`."
            )
        if truth in added:
            raise GenError(
                f"--truth {truth} is what `gen dedupe` wrote. A column of yours with that name is now input_{truth}."
            )
        if truth not in rows.names and not Path(truth).exists():
            raise GenError(f"--truth {truth} is neither a file nor a column of {output}; {suggest(truth, rows.names)}")
        given = truth if truth in rows.names else TableRows(reader.table(Path(truth), ()))
        bad_rows.publish()
    if added[-1] == "link":
        found = [_linked(record.fields.get("link")) for record in rows.records]
        return link_scores(_true_links(rows, given), found)
    return cluster_scores(_true_clusters(rows, given), _ids(rows, "cluster"))


def _ids(rows: TableRows, name: str) -> list[str]:
    """Return a column as ids. pandas writes 7 as 7.0 in a column that has a gap."""
    return [_as_id(record.fields.get(name)) for record in rows.records]


def _as_id(value: Any) -> str:
    return _WHOLE.sub(r"\1", entry_key(as_entry(value)))


def _linked(link: Any) -> str:
    return _as_id(link.get("id", link.get("row")) if isinstance(link, dict) else link)


def _true_links(rows: TableRows, truth: TableRows | str) -> list[set[str]]:
    if isinstance(truth, str):
        return [{text} - {""} for text in _ids(rows, truth)]
    numbers = _RowNumbers(rows)
    true = defaultdict[int, set[str]](set)
    for record, own, other in _two_columns(truth):
        true[numbers.of(own, record)] |= {other} - {""}
    return [true[row] for row in range(len(rows.records))]


def _true_clusters(rows: TableRows, truth: TableRows | str) -> Sequence[Hashable]:
    """Return each row's true cluster. A row that has none gets a cluster of its own."""
    if isinstance(truth, str):
        return [text or row for row, text in enumerate(_ids(rows, truth))]
    numbers = _RowNumbers(rows)
    lines = _two_columns(truth)
    if _CLUSTER.search(truth.names[1]):
        true = {numbers.of(own, record): cluster for record, own, cluster in lines}
        return [true.get(row) or row for row in range(len(rows.records))]
    clusters = Clusters(len(rows.records))
    for record, first, second in lines:
        clusters.join(numbers.of(first, record), numbers.of(second, record))
    return clusters.representatives()


def _two_columns(truth: TableRows) -> list[tuple[Record, str, str]]:
    if len(truth.names) != 2:
        place = truth.records[0].place if truth.records else "--truth"
        raise GenError(
            f"{place}: the truth needs two columns, id and cluster or the ids of two rows that match. "
            f"It has {len(truth.names)}."
        )
    return list(zip(truth.records, *(_ids(truth, name) for name in truth.names), strict=True))


class _RowNumbers:
    """Finds a row's number from its id. Rows with no id are named by their numbers."""

    def __init__(self, rows: TableRows) -> None:
        ids = _ids(rows, rows.id_field) if rows.id_field else list(map(str, range(len(rows.records))))
        self._name = rows.id_field or "number"
        self._numbers = {text: row for row, text in enumerate(ids)}
        if len(self._numbers) < len(ids):
            raise GenError(f"two rows have the same {self._name}, so the truth cannot name them. Give it as a column.")

    def of(self, text: str, record: Record) -> int:
        if text not in self._numbers:
            raise GenError(
                f"{record.place}: no row has the {self._name} {text!r}. Give first the ids of the rows that "
                "were clustered or linked, and then the other rows' ids or a column `cluster`."
            )
        return self._numbers[text]
