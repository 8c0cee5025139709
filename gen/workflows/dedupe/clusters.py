"""Clusters that one wrong pair cannot chain, and that keep to what the user has said."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

Pair = tuple[int, int]  # the smaller first

_SAMPLE_SIZE = 3  # members of each cluster that are compared before a join
# The fraction of their pairs that must agree. With 0.5, a scorer that is wrong on one pair in ten makes giant clusters.
_MIN_AGREEMENT = 0.6


class _Cluster:
    def __init__(self, entry: int) -> None:
        self.members = [entry]
        self.cannot_link: list[int] = []  # entries that must never be members
        self.is_previous = False  # whether it comes from `--previous`


class Clusters:
    """Entries in clusters, at first each alone. The two entries of a `cannot_link` pair are never in the same one."""

    def __init__(self, size: int, cannot_link: Iterable[Pair] = ()) -> None:
        self._of = list(map(_Cluster, range(size)))
        for first, second in cannot_link:
            self._of[first].cannot_link.append(second)
            self._of[second].cannot_link.append(first)

    def representatives(self) -> list[int]:
        """For each entry, one of its cluster's members."""
        return [cluster.members[0] for cluster in self._of]

    def join(self, first: int, second: int) -> bool:
        """Join two entries' clusters unless they are to stay apart, and say whether they are one now."""
        smaller, larger = sorted((self._of[first], self._of[second]), key=lambda each: len(each.members))
        if smaller is larger or self._must_stay_apart(smaller, larger):
            return smaller is larger
        larger.members += smaller.members
        larger.cannot_link += smaller.cannot_link
        larger.is_previous |= smaller.is_previous
        for entry in smaller.members:
            self._of[entry] = larger
        return True

    def restore(self, members: Sequence[int]) -> None:
        """Make a cluster of an earlier result, which no match will join to another such."""
        for entry in members:
            if self.join(members[0], entry):
                self._of[entry].is_previous = True

    def grow(self, proposals: Sequence[Pair], match: Callable[[list[Pair]], list[bool]]) -> None:
        """Each proposal is a match, the surest first, and joins two clusters if most pairs of sampled members agree.

        So that pairs are judged in large batches and never twice, a proposal that lacks some waits for the next round.
        A small cluster waits with it, as a less sure match must not take it meanwhile.
        """
        known = dict.fromkeys(proposals, True)
        while proposals:
            later, wanted, waiting = list[Pair](), set[Pair](), set[_Cluster]()
            for proposal in filter(self._is_open, proposals):
                pairs, sides = self._sampled_pairs(proposal), [self._of[entry] for entry in proposal]
                votes = [known.get(pair) for pair in pairs if pair != proposal]
                if waiting.intersection(sides):
                    later.append(proposal)
                elif votes.count(True) >= _MIN_AGREEMENT * len(votes):
                    self.join(*proposal)
                elif len(votes) - votes.count(False) >= _MIN_AGREEMENT * len(votes):
                    later.append(proposal)
                    wanted.update(pair for pair in pairs if pair not in known)
                    waiting.update(each for each in sides if len(each.members) < _SAMPLE_SIZE)
            if asked := sorted(wanted):
                known.update(zip(asked, match(asked), strict=True))
            proposals = later

    def _is_open(self, proposal: Pair) -> bool:
        first, second = (self._of[entry] for entry in proposal)
        return first is not second and not (first.is_previous and second.is_previous)

    def _must_stay_apart(self, *clusters: _Cluster) -> bool:
        fewer, more = sorted(clusters, key=lambda each: len(each.cannot_link))
        return any(self._of[entry] is more for entry in fewer.cannot_link)

    def _sampled_pairs(self, proposal: Pair) -> list[Pair]:
        return [(min(pair), max(pair)) for pair in product(*map(self._sample, proposal))]

    def _sample(self, entry: int) -> list[int]:
        """Return an entry with other members of its cluster to compare.

        Late members are preferred, since the first of a large cluster are those that match anything. They change
        only when the cluster doubles, or its proposals would never stop waiting.
        """
        members = self._of[entry].members
        size = len(members) if len(members) <= _SAMPLE_SIZE else 2 ** (len(members).bit_length() - 1)
        places = (size - 1, 5 * size // 8, size // 4, 0)
        return list(dict.fromkeys([entry, *(members[place] for place in places)]))[:_SAMPLE_SIZE]
