"""Where transformers' beam search would stop, told from searches that ran for a fixed number of steps.

CTranslate2 stops once `num_beams` hypotheses have ended, though a better one may still be growing. transformers goes on
until the best running beam, scored at its present length, is no better than the `num_beams` best that have ended.
Running on past that is no answer: a beam that repeats itself gets an ever better mean.
"""

from bisect import insort
from collections.abc import Callable, Iterable
from itertools import accumulate
from math import ceil, inf

from gen.decoding.engines.base import Beam

_GROWTH = 1.5


class FullSearch:
    """The search of one source. Give it what a search of `wanted` steps finds, until nothing more is wanted."""

    def __init__(
        self,
        beams: int,
        count: Callable[[list[Beam]], int],
        length_penalty: float,
        end: int,
        limit: int,
        first_try: int,
    ) -> None:
        self._width, self._penalty, self._end, self._limit = beams, length_penalty, end, limit
        self._count = count
        self._steps, self._found = 0, list[Beam]()  # of the longest search
        self._running: dict[int, float] = {}  # the best beam that had not ended, after each search
        self.wanted: int | None = min(first_try, limit)
        self.best: list[Beam] = []
        self.longest = 0  # of all its best, needed or not

    def add(self, found: Iterable[Beam]) -> None:
        """Take a search's result: every hypothesis that ended, and the beams that were still running."""
        steps, found = self.wanted or 0, list(found)
        self._running[steps] = max((total for tokens, total in found if tokens[-1] != self._end), default=-inf)
        if steps > self._steps:
            self._steps, self._found = steps, found
        stops = self._possible_stops()
        sure = next((step for step in stops if step in self._running), None)
        if sure is None:
            self.wanted = min(ceil(_GROWTH * self._steps), self._limit)
            return
        best = self._best_by(sure)
        self.longest = max(len(tokens) for tokens, _ in best)
        count = self._count(best)
        self.best = best[:count]
        # If a later hypothesis won, it matters whether the search got that far.
        self.wanted = None if self._best_by(stops[0])[:count] == self.best else stops[0]

    def _possible_stops(self) -> list[int]:
        """The steps that may end the search. A longer hypothesis gives a bound for the beam that it grew from."""
        totals: list[list[float]] = [[] for _ in range(self._steps + 2)]  # by length; those still running last
        for tokens, total in self._found:
            totals[len(tokens) if tokens[-1] == self._end else -1].append(total)
        later = list(accumulate((max(each, default=-inf) for each in reversed(totals)), max))[::-1]
        ended, stops = list[float](), []
        for step in range(1, self._steps + 1):
            for total in totals[step]:
                insort(ended, total / step**self._penalty)
            running = self._running.get(step, later[step + 1]) / step**self._penalty
            if step == self._limit or (len(ended) >= self._width and running <= ended[-self._width]):
                stops.append(step)
        return stops

    def _best_by(self, step: int) -> list[Beam]:
        whole = [each for each in self._found if len(each[0]) <= step]
        whole = whole if step == self._limit else [each for each in whole if each[0][-1] == self._end]
        return sorted(whole, key=lambda each: -each[1] / len(each[0]) ** self._penalty)[: self._width]
