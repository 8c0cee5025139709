"""Chooses the pairs that are most worth labelling, and lays them out as the table of `--pairs`."""

from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from gen.workflows.dedupe.labels import SIDES
from gen.workflows.dedupe.review import Review
from gen.workflows.dedupe.scoring import ScoredPairs
from gen.workflows.dedupe.table import Tables

_SPREAD = 4  # one pair in this many is from the whole range of scores, so that a training has clear cases too


def pairs_to_label(
    tables: Tables, scored: ScoredPairs, review: Review, count: int
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the rows and the columns of `--pairs`. The pairs that need review come first."""
    sides = dict(zip(SIDES, (tables.table, tables.other), strict=True))
    # The reasons take turns, so that a frequent one does not fill the file.
    undecided = list(_in_turns(review.by_reason(review.positions).values()))[:count]
    rows: list[dict[str, Any]] = []
    for position in [*undecided, *_most_telling(scored, undecided, count - len(undecided))]:
        row: dict[str, Any] = {"review_reason": review.reason(position).text if len(rows) < len(undecided) else None}
        for (side, table), entry in zip(sides.items(), scored.pairs[position].tolist(), strict=True):
            own = table.distinct[entry - table.first]
            row |= {side: own} if isinstance(own, str) else {f"{side}_{name}": text for name, text in own.items()}
            row[f"{side}_row"] = table.rows_of[entry][0]
        rows.append(row)
    used = {name for row in rows for name in row}
    # A field that is empty in all these pairs stays, so that a training meets every field of the table.
    names = list(tables.fields) if any(isinstance(entry, dict) for entry in tables.entries) else []
    compared = [
        *(side for side in SIDES if side in used or not names),
        *(f"{side}_{name}" for name in names for side in SIDES if side not in used),
    ]
    columns = [*compared, "label", *(f"{side}_row" for side in SIDES), "review_reason"]
    return [{name: row.get(name) for name in columns} for row in rows], columns


def _in_turns(sequences: Iterable[Iterable[int]]) -> Iterator[int]:
    """Yield the first item of each sequence, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*sequences)) if item is not None)


def _most_telling(scored: ScoredPairs, chosen: list[int], count: int) -> list[int]:
    """Return the positions of more pairs: mostly those nearest to the threshold, and no entry twice if possible."""
    is_open = ~scored.is_certain
    is_open[chosen] = False
    above = scored.best_first(scored.is_match & is_open)[::-1]
    below = scored.best_first(~scored.is_match & is_open)
    rng = np.random.default_rng(0)
    near = [side[turn :: _SPREAD - 1] for turn in range(_SPREAD - 1) for side in (above, below)]
    seen = set(scored.pairs[chosen].ravel().tolist())
    taken: dict[int, None] = {}
    repeating: dict[int, None] = {}
    for position in map(int, _in_turns([*near, rng.permutation(above), rng.permutation(below)])):
        if len(taken) == count:
            break
        pair = scored.pairs[position].tolist()
        if seen.isdisjoint(pair):
            seen.update(pair)
            taken[position] = None
        elif len(repeating) < 2 * count:
            repeating[position] = None
    return list(taken | repeating)[:count]
