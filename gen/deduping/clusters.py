"""Clusters that one wrong pair cannot chain."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

Pair = tuple[int, int]  # the smaller first
Judge = Callable[[Sequence[Pair]], list[float | None]]  # the score of each pair that matches

_WITNESSES = 3  # of each cluster


def clusters(size: int, candidates: Sequence[Pair], judge: Judge) -> list[int]:
    """For each entry, one of its cluster's members. No pair is judged twice.

    A match, the surest first, proposes to join two clusters. They join if at least half of the pairs between a few
    members of each match too. Proposals are heard in rounds, so that the model gets its pairs in large batches.
    """
    scores: dict[Pair, float | None] = {}

    def hear(pairs: Iterable[Pair]) -> None:
        if new := sorted(set(pairs) - scores.keys()):
            scores.update(zip(new, judge(new), strict=True))

    hear(candidates)
    waiting = [pair for _, pair in sorted((-score, pair) for pair, score in scores.items() if score is not None)]
    members = [[entry] for entry in range(size)]  # those of one cluster share their list
    while waiting:
        heard, waiting = _next_round(waiting, members)
        checks = {proposal: _witness_pairs(proposal, members) for proposal in heard}
        hear(pair for pairs in checks.values() for pair in pairs)
        for (first, second), pairs in checks.items():
            if 2 * sum(scores[pair] is not None for pair in pairs) >= len(pairs):
                smaller, larger = sorted([members[first], members[second]], key=len)
                larger += smaller
                for entry in smaller:
                    members[entry] = larger
    return [cluster[0] for cluster in members]


def _next_round(proposals: Sequence[Pair], members: Sequence[list[int]]) -> tuple[list[Pair], list[Pair]]:
    """Those to hear now, and those that must wait because a surer one touches their cluster."""
    now, later, busy = list[Pair](), list[Pair](), set[int]()
    for pair in proposals:
        if len(touched := {members[entry][0] for entry in pair}) == 2:
            (later if touched & busy else now).append(pair)
            busy |= touched
    return now, later


def _witness_pairs(proposal: Pair, members: Sequence[list[int]]) -> list[Pair]:
    sides = ([entry, *(other for other in members[entry][:_WITNESSES] if other != entry)] for entry in proposal)
    return [(min(pair), max(pair)) for pair in product(*(side[:_WITNESSES] for side in sides))]
