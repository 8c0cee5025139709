"""Turns scored pairs into each row's cluster, or into its link."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from gen.errors import GenError
from gen.linkage.unsupervised import EQUAL
from gen.utils.console import counted, log, share_of
from gen.workflows.dedupe.clusters import Clusters, Pair
from gen.workflows.dedupe.differ import MustAgree
from gen.workflows.dedupe.labels import Label
from gen.workflows.dedupe.previous import ClusterId, Previous
from gen.workflows.dedupe.scoring import ScoredPairs, as_pairs
from gen.workflows.dedupe.table import Table, Tables

Link = tuple[int, float]  # a row of the other table, and the score


class WeakestLink(NamedTuple):
    """Holds the match with the lowest score among those that join a group."""

    score: float
    entries: Pair


class Grouping(NamedTuple):
    """Holds the result for each row. It has either `ids` or `links`."""

    ids: Sequence[ClusterId] | None
    links: Sequence[Link | None] | None
    of_entries: np.ndarray  # a number for each entry's cluster, or whether each entry of the first table has a link
    weakest: Mapping[Hashable, WeakestLink]  # by the id of a cluster, or by the row that is linked to


def clustered(
    table: Table,
    scored: ScoredPairs,
    agree: Callable[[list[Pair]], list[bool]],
    labels: Mapping[Pair, Label],
    must_agree: MustAgree,
    previous: Previous,
) -> Grouping:
    """Put each row into a cluster. New clusters are numbered in the order of their first rows."""
    cannot_link = [pair for pair, label in labels.items() if not label.is_match]
    clusters = Clusters(len(table.distinct), cannot_link, must_agree)
    for pair, label in labels.items():
        if label.is_match and not clusters.join(*pair):
            raise _contradiction(label, "another label or --differ" if must_agree else "another label")
    earlier = defaultdict[ClusterId, list[int]](list)
    for row, cluster in previous.ids.items():
        if (entry := table.entries[row]) is not None:
            earlier[cluster].append(entry)
    for members in earlier.values():
        clusters.restore(members)
    is_equal = scored.deciding == EQUAL
    for first, second in scored.pairs[scored.is_match & is_equal].tolist():
        clusters.join_unless_previous(first, second)
    matches = scored.pairs[scored.best_first(scored.is_match & ~is_equal)]
    joins = clusters.grow([(first, second) for first, second in matches.tolist()], agree)

    representatives = clusters.representatives()
    groups = [~row if entry is None else representatives[entry] for row, entry in enumerate(table.entries)]
    ids = defaultdict[int, ClusterId](count(previous.unused).__next__)
    taken = set[ClusterId]()
    for (group, cluster), _ in Counter((groups[row], cluster) for row, cluster in previous.ids.items()).most_common():
        if group not in ids and cluster not in taken:  # labels may have split or joined the earlier clusters
            ids[group] = cluster
            taken.add(cluster)
    found = [ids[group] for group in groups]
    log.info(f"That makes {counted(len(ids), 'cluster[|s]')}.")
    scores = scored.scores[scored.positions_of(as_pairs(joins))].tolist()
    links = sorted(map(WeakestLink, scores, joins), reverse=True)
    weakest: dict[Hashable, WeakestLink] = {ids[representatives[link.entries[0]]]: link for link in links}
    return Grouping(found, None, np.array(representatives, int), weakest)


def linked(tables: Tables, scored: ScoredPairs, labels: Mapping[Pair, Label], one_to_one: bool) -> Grouping:
    """Link each row. The best links are made first, so with `one_to_one` a row may get its second best."""
    for label, position in zip(labels.values(), scored.positions_of(as_pairs(labels)), strict=True):
        if label.is_match and not scored.is_match[position]:
            raise _contradiction(label, "--differ")
    table = tables.table
    found: dict[int, Link] = {}
    weakest: dict[Hashable, WeakestLink] = {}
    open_rows: dict[int, deque[int]] = {}
    free_rows: dict[int, deque[int]] = {}
    for position in scored.best_first(scored.is_match):
        first, second = scored.pairs[position].tolist()
        score = float(scored.scores[position])
        if first not in open_rows:
            open_rows[first] = deque(table.rows_of[first])
        if second not in free_rows:
            free_rows[second] = deque(tables.other.rows_of[second])
        while open_rows[first] and free_rows[second]:
            other = free_rows[second].popleft() if one_to_one else free_rows[second][0]
            found[open_rows[first].popleft()] = (other, score)
            weakest[other] = WeakestLink(score, (first, second))
    log.info(share_of(len(found), len(table.entries), "row[|s]", "[has|have] a link."))
    has_link = np.array([rows[0] in found for rows in table.rows_of.values()], bool)
    return Grouping(None, list(map(found.get, range(len(table.entries)))), has_link, weakest)


def _contradiction(label: Label, other: str) -> GenError:
    return GenError(f"{label.place}: this match would join rows that {other} keeps apart. Correct one of them.")
