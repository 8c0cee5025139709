"""Clusters that one wrong pair cannot chain."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

Pair = tuple[int, int]  # the smaller first
Judge = Callable[[Sequence[Pair]], list[float | None]]  # the score of each pair that matches

_WITNESSES = 3  # of each cluster
_HEARD_AHEAD = 128  # more would waste pairs, as clusters change before their turn


def clusters(size: int, candidates: Sequence[Pair], judge: Judge) -> list[int]:
    """For each entry, one of its cluster's members. No pair is judged twice.

    A match, the surest first, proposes to join two clusters. They join if at least half of the pairs between a few
    members of each match too. So that the model gets large batches, it also hears what the next proposals now need.
    """
    scores: dict[Pair, float | None] = {}

    def hear(pairs: Iterable[Pair]) -> None:
        if new := sorted({pair for pair in pairs if pair not in scores}):
            scores.update(zip(new, judge(new), strict=True))

    hear(candidates)
    proposals = [pair for _, pair in sorted((-score, pair) for pair, score in scores.items() if score is not None)]
    members = [[entry] for entry in range(size)]  # those of one cluster share their list
    for place, proposal in enumerate(proposals):
        pairs = _witness_pairs(proposal, members)
        if any(pair not in scores for pair in pairs):
            hear(pair for each in proposals[place : place + _HEARD_AHEAD] for pair in _witness_pairs(each, members))
        if pairs and 2 * sum(scores[pair] is not None for pair in pairs) >= len(pairs):
            smaller, larger = sorted((members[entry] for entry in proposal), key=len)
            larger += smaller
            for entry in smaller:
                members[entry] = larger
    return [cluster[0] for cluster in members]


def _witness_pairs(proposal: Pair, members: Sequence[list[int]]) -> list[Pair]:
    if members[proposal[0]] is members[proposal[1]]:
        return []
    sides = ([entry, *(other for other in members[entry][:_WITNESSES] if other != entry)] for entry in proposal)
    return [(min(pair), max(pair)) for pair in product(*(side[:_WITNESSES] for side in sides))]
