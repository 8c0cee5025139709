"""Makes the rows of `--merged`: one for each cluster."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gen.io.encoders import with_added
from gen.linkage.normalisation import is_placeholder
from gen.workflows.dedupe.previous import ClusterId
from gen.workflows.dedupe.table import Table, cell_text


def merged_rows(
    table: Table, ids: Sequence[ClusterId], id_columns: Sequence[str], needs_review: Callable[[int], bool]
) -> Iterator[dict[str, Any]]:
    """Yield one row for each cluster, in the order of their first rows.

    Args:
        table: The table.
        ids: The cluster of each row.
        id_columns: The columns that were left out as ids. They get the values of the cluster's first row.
        needs_review: Tells whether a row needs review.
    """
    members = defaultdict[ClusterId, list[int]](list)
    for row, cluster in enumerate(ids):
        members[cluster].append(row)
    names = table.rows.own_names()
    id_field = table.rows.id_field or next(iter(id_columns), None)
    first_only = {id_field, *id_columns}
    for cluster, rows in members.items():
        records = [table.rows.records[row].fields for row in rows]
        values = {
            name: records[0].get(name) if name in first_only else best_value([record.get(name) for record in records])
            for name in names
        }
        member_ids = [record.get(id_field) for record in records] if id_field else rows
        yield with_added(
            values, {"cluster": cluster, "members": member_ids, "needs_review": any(map(needs_review, rows))}
        )


def best_value(values: Sequence[Any]) -> Any:
    """Return the most frequent value that is not missing. A tie goes to the longest, and then to the first.

    >>> best_value(["N/A", "N/A", "Zeta Labs", "Zeta Laboratories"]), best_value(["Acme", "Acmee", "Acme"])
    ('Zeta Laboratories', 'Acme')
    """
    if len(values) == 1:
        return values[0]
    texts = list(map(cell_text, values))
    counts = Counter(text for text in texts if not is_placeholder(text))
    best = max(counts, key=lambda text: (counts[text], len(text)), default=texts[0])
    return values[texts.index(best)]
