"""Implements `--previous`: finds the cluster that each row had in an earlier result."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable

from gen.errors import GenError
from gen.io.entries import entry_key
from gen.io.layouts import named
from gen.io.records import Record
from gen.utils.console import log, share_of
from gen.workflows.dedupe.finding import is_alike, loose_key, loose_text, with_table_names
from gen.workflows.dedupe.table import Table, TableRows

ClusterId = int | str


class Previous:
    """Finds each row's cluster in an earlier result.

    Rows are recognised by their content, because serial ids may have shifted. A row that has changed is recognised by
    its id, if its content is still similar.

    Attributes:
        ids: The earlier cluster of each row that was recognised.
        unused: The first number that is free for a new cluster.
    """

    def __init__(self, rows: TableRows | None, table: Table) -> None:
        self.ids: dict[int, ClusterId] = {}  # by row
        self._table = table
        id_field = table.rows.id_field
        clusters = list(map(_cluster, rows.records)) if rows else []
        self.unused = max((cluster + 1 for cluster in clusters if isinstance(cluster, int)), default=0)
        if not rows:
            return
        records = (with_table_names(table, record.fields, *filter(None, [id_field])) for record in rows.records)
        self._own = [with_table_names(table, record.fields, *filter(None, [id_field])) for record in table.rows.records]
        self._remaining = dict(enumerate(zip(records, clusters, strict=True)))
        for text in (entry_key, loose_key):
            self._take(lambda record, text=text: (text(table.columns.entry_of(record)), table.columns.group_of(record)))
        if id_field:
            self._take(
                lambda record: (loose_text(record.fields.get(id_field)), table.columns.group_of(record)),
                must_be_alike=True,
            )
        if clusters and table.entries and not self.ids:
            raise GenError(
                f"{rows.records[0].place}: --previous has no row of this table. Compare the same fields as then."
            )
        log.info(share_of(len(self.ids), len(table.entries), "row[|s]", "[was|were] in the previous result."))

    def _take(self, key: Callable[..., Hashable], *, must_be_alike: bool = False) -> None:
        """Pair the remaining rows with the remaining earlier records that have the same key, in order."""
        table = self._table
        earlier = defaultdict[Hashable, deque[int]](deque)
        for number, (record, _) in self._remaining.items():
            earlier[key(record)].append(number)
        for row, record in enumerate(self._own if earlier else ()):
            if row in self.ids or not (own := earlier.get(key(record))):
                continue
            earlier_record, _ = self._remaining[own[0]]
            if not must_be_alike or is_alike(table.columns.entry_of(record), table.columns.entry_of(earlier_record)):
                self.ids[row] = self._remaining.pop(own.popleft())[1]


def _cluster(record: Record) -> ClusterId:
    """Return the cluster id of an earlier record."""
    name = "cluster" if "cluster" in record.fields else named(record.fields, "cluster")
    if not (text := loose_text(record.fields.get(name or ""))):
        raise GenError(f"{record.place}: no cluster. Give --previous the output of `gen dedupe`.")
    return int(text) if text.isdecimal() else text
