"""Infers where transformers' beam search would stop, from searches that ran for a fixed number of steps.

CTranslate2 stops once `num_beams` hypotheses have ended, though a better one may still be growing. transformers goes on
until the best running beam, scored at its present length, is no better than the `num_beams` best that have ended.
Simply searching for longer would be wrong, because a beam that repeats itself gets an ever better mean.
"""

from bisect import insort
from collections.abc import Callable, Iterable
from itertools import accumulate
from math import ceil, inf

from gen.decoding.engines.base import Beam

_GROWTH = 1.5


class FullSearch:
    """Tracks the search of one source.

    Run a search of `wanted` steps and pass its result to `add`, until `wanted` is None. The result is then in `best`.
    """

    def __init__(
        self,
        beams: int,
        count: Callable[[list[Beam]], int],
        length_penalty: float,
        end: int,
        limit: int,
        first_try: int,
    ) -> None:
        self._width = beams
        self._penalty = length_penalty
        self._end = end
        self._limit = limit
        self._count = count
        self._steps = 0  # of the longest search so far
        self._found: list[Beam] = []  # by that search
        self._running: dict[int, float] = {}  # the best beam that had not ended, after each search
        self.wanted: int | None = min(first_try, limit)
        self.best: list[Beam] = []
        self.longest = 0  # the most tokens of any of the best hypotheses, also of those that are not needed

    def add(self, found: Iterable[Beam]) -> None:
        """Take a search's result: every hypothesis that ended, and the beams that were still running."""
        steps = self.wanted or 0
        found = list(found)
        self._running[steps] = max((total for tokens, total in found if tokens[-1] != self._end), default=-inf)
        if steps > self._steps:
            self._steps = steps
            self._found = found
        stops = self._possible_stops()
        certain_stop = next((step for step in stops if step in self._running), None)
        if certain_stop is None:
            self.wanted = min(ceil(_GROWTH * self._steps), self._limit)
            return
        best = self._best_by(certain_stop)
        self.longest = max(len(tokens) for tokens, _ in best)
        count = self._count(best)
        self.best = best[:count]
        # If a later hypothesis won, it matters whether the search got that far.
        self.wanted = None if self._best_by(stops[0])[:count] == self.best else stops[0]

    def _possible_stops(self) -> list[int]:
        """Return the steps at which the search may stop.

        If the best running beam of a step is not known, the best longer hypothesis gives a bound for it.
        """
        totals: list[list[float]] = [[] for _ in range(self._steps + 2)]  # by length; those still running last
        for tokens, total in self._found:
            totals[len(tokens) if tokens[-1] == self._end else -1].append(total)
        later = list(accumulate((max(of_length, default=-inf) for of_length in reversed(totals)), max))[::-1]
        ended = list[float]()
        stops = []
        for step in range(1, self._steps + 1):
            for total in totals[step]:
                insort(ended, total / step**self._penalty)
            running = self._running.get(step, later[step + 1]) / step**self._penalty
            if step == self._limit or (len(ended) >= self._width and running <= ended[-self._width]):
                stops.append(step)
        return stops

    def _best_by(self, step: int) -> list[Beam]:
        """Return the best hypotheses of a search that stops at `step`. Unfinished ones count only at the limit."""
        beams = [
            (tokens, total)
            for tokens, total in self._found
            if len(tokens) <= step and (step == self._limit or tokens[-1] == self._end)
        ]
        return sorted(beams, key=lambda beam: -beam[1] / len(beam[0]) ** self._penalty)[: self._width]
