"""Builds clusters that follow the user's labels, and that one wrong pair cannot chain together."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

from gen.workflows.dedupe.differ import Mark, MustAgree

Pair = tuple[int, int]  # the smaller first

_SAMPLE_SIZE = 3  # members of each cluster that are compared before a join
# The fraction of their pairs that must agree. With 0.5, a scorer that is wrong on one pair in ten makes giant clusters.
_MIN_AGREEMENT = 0.6
_NO_MARKS = frozenset[Mark]()


class _Cluster:
    __slots__ = ("cannot_link", "is_previous", "marks", "members")

    def __init__(self, entry: int) -> None:
        self.members = [entry]
        self.cannot_link: tuple[int, ...] = ()  # entries that must never be members
        self.marks: frozenset[Mark] = _NO_MARKS  # its members' values in the fields of `--differ`
        self.is_previous = False  # whether it comes from `--previous`


class Clusters:
    """Holds entries in clusters. At first each entry is alone.

    Args:
        size: The number of entries.
        cannot_link: Pairs that are never put into one cluster.
        must_agree: Knows the values in which no two members of a cluster may conflict.
    """

    def __init__(self, size: int, cannot_link: Iterable[Pair] = (), must_agree: MustAgree | None = None) -> None:
        self._of = list(map(_Cluster, range(size)))
        self._must_agree = must_agree
        for first, second in cannot_link:
            self._of[first].cannot_link += (second,)
            self._of[second].cannot_link += (first,)
        if must_agree:
            for entry, cluster in enumerate(self._of):
                cluster.marks = must_agree.marks(entry)

    def representatives(self) -> list[int]:
        """Return for each entry one member of its cluster."""
        return [cluster.members[0] for cluster in self._of]

    def join(self, first: int, second: int) -> bool:
        """Join two entries' clusters unless they must stay apart. Return whether they are now in one cluster."""
        smaller, larger = sorted((self._of[first], self._of[second]), key=lambda cluster: len(cluster.members))
        if smaller is larger or self._must_stay_apart(smaller, larger):
            return smaller is larger
        larger.members += smaller.members
        larger.cannot_link += smaller.cannot_link
        if smaller.marks:
            larger.marks |= smaller.marks
        larger.is_previous |= smaller.is_previous
        for entry in smaller.members:
            self._of[entry] = larger
        return True

    def join_unless_previous(self, first: int, second: int) -> None:
        """Join two entries' clusters, unless both come from an earlier result."""
        if self._is_open((first, second)):
            self.join(first, second)

    def restore(self, members: Sequence[int]) -> None:
        """Restore a cluster of an earlier result. No match will join two such clusters."""
        for entry in members:
            if self.join(members[0], entry):
                self._of[entry].is_previous = True

    def grow(self, proposals: Sequence[Pair], match: Callable[[list[Pair]], list[bool]]) -> list[Pair]:
        """Join clusters along some matches, and return the matches that joined two.

        The proposals come with the best first. One joins two clusters if most pairs of sampled members agree.

        So that pairs are judged in large batches and never twice, a proposal that lacks some waits for the next round.
        A small cluster waits with it, because a weaker match must not take it meanwhile.
        """
        known = dict.fromkeys(proposals, True)
        joins = []
        while proposals:
            later: list[Pair] = []
            wanted: set[Pair] = set()
            waiting: set[_Cluster] = set()
            for proposal in filter(self._is_open, proposals):
                pairs = self._sampled_pairs(proposal)
                sides = [self._of[entry] for entry in proposal]
                votes = [known.get(pair) for pair in pairs if pair != proposal]
                if waiting.intersection(sides):
                    later.append(proposal)
                elif votes.count(True) >= _MIN_AGREEMENT * len(votes):
                    if self.join(*proposal):
                        joins.append(proposal)
                elif len(votes) - votes.count(False) >= _MIN_AGREEMENT * len(votes):
                    later.append(proposal)
                    wanted.update(pair for pair in pairs if pair not in known)
                    waiting.update(side for side in sides if len(side.members) < _SAMPLE_SIZE)
            if asked := sorted(wanted):
                known.update(zip(asked, match(asked), strict=True))
            proposals = later
        return joins

    def _is_open(self, proposal: Pair) -> bool:
        """Return whether a pair's clusters are separate, and do not both come from an earlier result."""
        first, second = (self._of[entry] for entry in proposal)
        return first is not second and not (first.is_previous and second.is_previous)

    def _must_stay_apart(self, *clusters: _Cluster) -> bool:
        fewer, more = sorted(clusters, key=lambda cluster: len(cluster.cannot_link))
        if self._must_agree and self._must_agree.conflict(fewer.marks - more.marks, more.marks):
            return True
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
        positions = (size - 1, 5 * size // 8, size // 4, 0)
        return list(dict.fromkeys([entry, *(members[position] for position in positions)]))[:_SAMPLE_SIZE]
