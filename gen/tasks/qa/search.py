"""Beam search in which the model can write only a slice of its window, or nothing.

Probabilities are out of the whole vocabulary, and not of the tokens that are allowed. So a window that is forced to
write something gives it a low score, and the scores of windows can be compared.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from heapq import nlargest
from itertools import islice
from math import exp, inf
from typing import NamedTuple

from gen.decoding.engines.base import PrefixScorer
from gen.decoding.generator import Generator
from gen.decoding.settings import DEFAULT_BEAMS
from gen.tasks.qa.answers import Candidate, Reading
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.passage import Cursor
from gen.tasks.qa.places import Locator, locators
from gen.tasks.qa.windows import QuestionWindow
from gen.utils.console import Counts
from templates.text.tokens import Tokens

_WORTH_A_VOTE = 0.01  # a slice that is not among the best may still decide an ensemble


class _Prefix(NamedTuple):
    tokens: Tokens
    log_prob: float
    cursors: list[Cursor]  # every place at which the window has these tokens


class _Beams:
    """The search of one window."""

    def __init__(self, window: QuestionWindow, width: int, n_best: int, end: int) -> None:
        self.places: dict[Candidate, tuple[Tokens, list[tuple[int, int]]]] = {}  # of those that stand twice
        self.window, self._width, self._n_best, self._end = window, width, n_best, end
        self.live, self.found, self.none = [_Prefix((), 0, [])], list[Candidate](), 1.0

    def options(self) -> list[_Prefix]:
        """Each live beam with each token that may follow it, the end included."""
        passage, units, options = self.window.passage, self.window.units, []
        for beam in self.live:
            cursors = (each for cursor in beam.cursors for each in passage.going_on(cursor, units))
            following = defaultdict(list)
            for start, end, unit, left in cursors if beam.tokens else passage.openings(units):
                following[left[0]].append(Cursor(start, end, unit, left[1:]))
            following[self._end] = beam.cursors
            options += [_Prefix((*beam.tokens, token), beam.log_prob, each) for token, each in following.items()]
        return options

    def step(self, options: Sequence[_Prefix], log_probs: Iterator[float]) -> None:
        grown = []
        for (tokens, before, cursors), log_prob in zip(options, log_probs, strict=True):
            if tokens[-1] != self._end:
                grown.append(_Prefix(tokens, before + log_prob, cursors))
            elif len(tokens) == 1:
                self.none = exp(log_prob)
            elif places := self.window.passage.finished(cursors):
                self.found.append(Candidate(*places[0], exp(before + log_prob)))
                if places[1:]:
                    self.places[self.found[-1]] = tokens[:-1], places
        self.found = nlargest(self._width, self.found, key=lambda each: each.probability)
        # A beam only loses probability as it grows.
        best = [each.probability for each in self.found[: self._n_best]]
        floor = min(*best, _WORTH_A_VOTE) if len(best) == self._n_best else -inf
        likely = nlargest(self._width, grown, key=lambda beam: beam.log_prob)
        self.live = [beam for beam in likely if exp(beam.log_prob) > floor]

    def was_stopped_short(self) -> bool:
        best = self.found[0].probability if self.found else 0
        return any(exp(beam.log_prob) > best for beam in self.live)


def read_windows(
    windows: Sequence[QuestionWindow], generator: Generator, config: QaConfig, counts: Counts
) -> list[Reading]:
    traits = generator.traits
    frame = generator.encoder.literal.target_frame
    width = max(config.decoding.num_beams or DEFAULT_BEAMS, config.qa.n_best)
    opening = (traits.start, *frame.before)
    searches = [_Beams(window, width, config.qa.n_best, frame.after[0]) for window in windows]
    with generator.prefix_scorers([window.ids for window in windows]) as groups:
        for group, scorer in groups:
            own = [searches[position] for position in group]
            _search(own, scorer, opening, config.lengths.target - frame.size)
            if config.qa.places:
                _locate(own, scorer, opening, partial(locators, traits.first_place, end=frame.after[0]))
    stopped = sum(each.was_stopped_short() for each in searches)
    counts.add(stopped, "answer[|s]", "[was|were] stopped at lengths.target. For longer ones, raise it.")
    return [Reading(search.found, search.none, was_stopped=search.was_stopped_short()) for search in searches]


def _search(searches: Sequence[_Beams], scorer: PrefixScorer, opening: Tokens, longest: int) -> None:
    for _ in range(longest + 1):  # and the end
        options = {source: each.options() for source, each in enumerate(searches) if each.live}
        if not options:
            break
        steps = [(source, beam.tokens) for source, beams in options.items() for beam in beams]
        prefixes = [(source, *opening, *tokens[:-1]) for source, tokens in steps]
        log_probs = iter(scorer.log_probs(prefixes, [tokens[-1] for _, tokens in steps]))
        for source, beams in options.items():
            searches[source].step(beams, islice(log_probs, len(beams)))


def _locate(
    searches: Sequence[_Beams], scorer: PrefixScorer, opening: Tokens, of: Callable[..., list[Locator]]
) -> None:
    """Move each candidate that stands twice to its likeliest place."""
    twins = [
        (source, rank, places, of(search.window, tokens, [start for start, _ in places]))
        for source, search in enumerate(searches)
        for rank, candidate in enumerate(search.found)
        if candidate in search.places
        for tokens, places in [search.places[candidate]]
    ]
    steps = [
        ((source, *opening, *read, *written[:at]), token)
        for source, *_, own in twins
        for read, written in own
        for at, token in enumerate(written)
    ]
    log_probs = iter(scorer.log_probs(*zip(*steps, strict=True)) if steps else ())
    for source, rank, places, own in twins:
        scores, found = [sum(islice(log_probs, len(each.written))) for each in own], searches[source].found
        found[rank] = Candidate(*places[scores.index(max(scores))], found[rank].probability)
