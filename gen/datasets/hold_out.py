"""Sets training rows aside in whole groups, either in place of a dev file or as folds."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array

from gen.errors import GenError
from gen.recipe.context import FEWEST_HELD_OUT
from gen.tasks.rows import Row
from retrieval.neighbours import source_key

MOST_ROWS = 500


def held_out(keys: Iterable[Sequence[Sequence[str]]], rows: int, fraction: float) -> set[int]:
    """Return the positions of the rows to hold out. They are whole groups, and the same for every seed.

    `keys` has the `Row.group_keys` of each row, and `fraction` is the part of the rows to hold out.

    >>> sorted(held_out(([[str(row // 3)]] for row in range(30)), 30, 0.2))
    [18, 19, 20, 27, 28, 29]
    """
    if (wanted := min(int(rows * fraction), MOST_ROWS)) < FEWEST_HELD_OUT:
        return set()
    drawn = set[int]()
    for groups in _groupings(keys, rows):
        drawn = _draw(groups, wanted)
        if len(drawn) >= max(wanted / 2, FEWEST_HELD_OUT):
            break
    return drawn if len(drawn) >= FEWEST_HELD_OUT else set()


def grouped_folds(rows: Sequence[Row], count: int) -> list[list[int]]:
    """Return the positions of each fold's rows. Folds have similar sizes and similar fractions of each label."""
    folds: list[list[int]] = [[] for _ in range(count)]
    for groups in _groupings((row.group_keys() for row in rows), len(rows)):
        members = defaultdict[int, list[int]](list)
        folds = [[] for _ in range(count)]
        for position, group in enumerate(groups.tolist()):
            members[group].append(position)
        shuffled = random.Random(0).sample(list(members.values()), len(members))
        largest_first = sorted(shuffled, key=lambda positions: (-len(positions), rows[positions[0]].gold_labels()[:1]))
        for positions in largest_first:
            min(folds, key=len).extend(positions)
        if 2 * min(map(len, folds)) >= len(rows) / count:
            break
    if not all(folds):
        raise GenError(f"--folds {count}: data.train has too few distinct rows for so many. Give fewer.")
    return list(map(sorted, folds))


def _groupings(keys: Iterable[Sequence[Sequence[str]]], rows: int) -> Iterator[np.ndarray]:
    """Yield the group of each row, once for each way of grouping that `keys` offers."""
    links: dict[int, list[tuple[int, int]]] = {}  # for each way to group: a row, and one of its keys
    for row, ways in enumerate(keys):
        for way, row_keys in enumerate(ways):
            links.setdefault(way, []).extend((row, source_key(key)) for key in row_keys)
    return (_groups(way_links, rows) for way_links in links.values())


def _groups(links: Sequence[tuple[int, int]], rows: int) -> np.ndarray:
    """Return the group of each row. Rows are in one group if shared keys link them, also through other rows.

    Groups are numbered in the order of their first rows.
    """
    from scipy.sparse.csgraph import connected_components  # imported late, or every command would start slower

    members, keys = np.array(links, dtype=np.int64).T
    nodes = rows + np.unique(keys, return_inverse=True)[1]
    graph = coo_array((np.ones(len(links), dtype=bool), (members, nodes)), shape=(nodes.max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][:rows])


def _draw(groups: np.ndarray, wanted: int) -> set[int]:
    """Return the rows of some random groups. A group that would take far too many rows from training is skipped."""
    sizes = np.bincount(groups)
    taken = []
    total = 0
    limit = max(min(2 * wanted, len(groups) // 2), wanted)
    for group in random.Random(0).sample(range(len(sizes)), min(wanted, len(sizes))):
        if total < wanted and total + sizes[group] <= limit:
            taken.append(group)
            total += sizes[group]
    return set(np.flatnonzero(np.isin(groups, taken)).tolist())
