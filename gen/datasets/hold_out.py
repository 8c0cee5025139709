"""Training rows that are set aside in whole groups: in place of a dev file, or as folds."""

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


def held_out(keys: Iterable[Sequence[Sequence[str]]], rows: int, share: float) -> set[int]:
    """The positions to hold out: whole groups, the same for every seed. `keys` has each `Row.group_keys`.

    >>> sorted(held_out(([[str(row // 3)]] for row in range(30)), 30, 0.2))
    [18, 19, 20, 27, 28, 29]
    """
    if (wanted := min(int(rows * share), MOST_ROWS)) < FEWEST_HELD_OUT:
        return set()
    drawn = set[int]()
    for groups in _groupings(keys, rows):
        if len(drawn := _draw(groups, wanted)) >= max(wanted / 2, FEWEST_HELD_OUT):
            break
    return drawn if len(drawn) >= FEWEST_HELD_OUT else set()


def grouped_folds(rows: Sequence[Row], count: int) -> list[list[int]]:
    """The positions of each fold's rows. Folds are of like size, and have like shares of each label."""
    folds: list[list[int]] = [[] for _ in range(count)]
    for groups in _groupings((row.group_keys() for row in rows), len(rows)):
        members, folds = defaultdict[int, list[int]](list), [[] for _ in range(count)]
        for position, group in enumerate(groups.tolist()):
            members[group].append(position)
        shuffled = random.Random(0).sample(list(members.values()), len(members))
        for own in sorted(shuffled, key=lambda own: (-len(own), rows[own[0]].gold_labels()[:1])):
            min(folds, key=len).extend(own)
        if 2 * min(map(len, folds)) >= len(rows) / count:
            break
    if not all(folds):
        raise GenError(f"--folds {count}: data.train has too few distinct rows for so many. Give fewer.")
    return list(map(sorted, folds))


def _groupings(keys: Iterable[Sequence[Sequence[str]]], rows: int) -> Iterator[np.ndarray]:
    links: dict[int, list[tuple[int, int]]] = {}  # for each way to group: a row, and one of its keys
    for row, ways in enumerate(keys):
        for way, own in enumerate(ways):
            links.setdefault(way, []).extend((row, source_key(key)) for key in own)
    return (_groups(each, rows) for each in links.values())


def _groups(links: Sequence[tuple[int, int]], rows: int) -> np.ndarray:
    """The group of each row, numbered in the order of their first rows. Keys link rows through any number of others."""
    from scipy.sparse.csgraph import connected_components  # which would slow the start of every command

    members, keys = np.array(links, dtype=np.int64).T
    nodes = rows + np.unique(keys, return_inverse=True)[1]
    graph = coo_array((np.ones(len(links), dtype=bool), (members, nodes)), shape=(nodes.max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][:rows])


def _draw(groups: np.ndarray, wanted: int) -> set[int]:
    """The rows of some random groups. A group that would take far too many from training is passed over."""
    sizes, taken, total = np.bincount(groups), [], 0
    most = max(min(2 * wanted, len(groups) // 2), wanted)
    for group in random.Random(0).sample(range(len(sizes)), min(wanted, len(sizes))):
        if total < wanted and total + sizes[group] <= most:
            taken.append(group)
            total += sizes[group]
    return set(np.flatnonzero(np.isin(groups, taken)).tolist())
