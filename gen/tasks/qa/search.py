"""Runs a beam search in which the model can write only a slice of its window, or nothing.

Probabilities are normalised over the whole vocabulary, and not over the allowed tokens. So a window that is forced to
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
from gen.tasks.qa.answers import STOPPED, Candidate, Reading
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.passage import Cursor
from gen.tasks.qa.places import Locator, locators
from gen.tasks.qa.windows import QuestionWindow
from gen.utils.console import Counts
from templates.text.tokens import Tokens

# A slice above this probability is kept even if it is not among the best, because it may still decide an ensemble.
_MIN_VOTE_PROBABILITY = 0.01


class _Prefix(NamedTuple):
    """Holds the tokens that one beam has written so far."""

    tokens: Tokens
    log_prob: float
    cursors: list[Cursor]  # one for each occurrence of these tokens in the window


class _WindowSearch:
    """Holds the state of the beam search in one window."""

    def __init__(self, window: QuestionWindow, width: int, n_best: int, end: int) -> None:
        # The tokens and all spans of each candidate whose text occurs more than once.
        self.repeated: dict[Candidate, tuple[Tokens, list[tuple[int, int]]]] = {}
        self.window = window
        self._width = width
        self._n_best = n_best
        self._end = end
        self.live = [_Prefix((), 0, [])]
        self.found = list[Candidate]()
        self.none = 1.0

    def options(self) -> list[_Prefix]:
        """Return each live beam extended by each token that may follow it, including the end token."""
        passage = self.window.passage
        units = self.window.units
        options = []
        for beam in self.live:
            continuations = (moved for cursor in beam.cursors for moved in passage.going_on(cursor, units))
            following = defaultdict(list)
            for start, end, unit, left in continuations if beam.tokens else passage.openings(units):
                following[left[0]].append(Cursor(start, end, unit, left[1:]))
            following[self._end] = beam.cursors
            options += [_Prefix((*beam.tokens, token), beam.log_prob, cursors) for token, cursors in following.items()]
        return options

    def step(self, options: Sequence[_Prefix], log_probs: Iterator[float]) -> None:
        """Take one step with the log-probability of each option's last token: record ended beams, and prune."""
        grown = []
        for (tokens, before, cursors), log_prob in zip(options, log_probs, strict=True):
            if tokens[-1] != self._end:
                grown.append(_Prefix(tokens, before + log_prob, cursors))
            elif len(tokens) == 1:
                self.none = exp(log_prob)
            elif spans := self.window.passage.finished(cursors):
                self.found.append(Candidate(*spans[0], exp(before + log_prob)))
                if len(spans) > 1:
                    self.repeated[self.found[-1]] = tokens[:-1], spans
        self.found = nlargest(self._width, self.found, key=lambda candidate: candidate.probability)
        # A beam only loses probability as it grows.
        best = [candidate.probability for candidate in self.found[: self._n_best]]
        floor = min(*best, _MIN_VOTE_PROBABILITY) if len(best) == self._n_best else -inf
        likely = nlargest(self._width, grown, key=lambda beam: beam.log_prob)
        self.live = [beam for beam in likely if exp(beam.log_prob) > floor]

    def was_stopped_short(self) -> bool:
        """Return whether an unfinished beam is still more likely than the best candidate."""
        best = self.found[0].probability if self.found else 0
        return any(exp(beam.log_prob) > best for beam in self.live)


def read_windows(
    windows: Sequence[QuestionWindow], generator: Generator, config: QaConfig, counts: Counts
) -> list[Reading]:
    """Search each window for its answers, and return one reading per window."""
    traits = generator.traits
    frame = generator.encoder.literal.target_frame
    width = max(config.decoding.num_beams or DEFAULT_BEAMS, config.qa.n_best)
    opening = (traits.start, *frame.before)
    searches = [_WindowSearch(window, width, config.qa.n_best, frame.after[0]) for window in windows]
    with generator.prefix_scorers([window.ids for window in windows]) as groups:
        for group, scorer in groups:
            group_searches = [searches[position] for position in group]
            _search(group_searches, scorer, opening, config.lengths.target - frame.size)
            if config.qa.places:
                _locate(group_searches, scorer, opening, partial(locators, traits.first_place, end=frame.after[0]))
    stopped = sum(search.was_stopped_short() for search in searches)
    counts.add(stopped, *STOPPED)
    return [Reading(search.found, search.none, was_stopped=search.was_stopped_short()) for search in searches]


def _search(searches: Sequence[_WindowSearch], scorer: PrefixScorer, opening: Tokens, longest: int) -> None:
    """Run the searches of several windows together, with one model call per step."""
    for _ in range(longest + 1):  # one more step for the end token
        options = {source: search.options() for source, search in enumerate(searches) if search.live}
        if not options:
            break
        steps = [(source, beam.tokens) for source, beams in options.items() for beam in beams]
        prefixes = [(source, *opening, *tokens[:-1]) for source, tokens in steps]
        log_probs = iter(scorer.log_probs(prefixes, [tokens[-1] for _, tokens in steps]))
        for source, beams in options.items():
            searches[source].step(beams, islice(log_probs, len(beams)))


def _locate(
    searches: Sequence[_WindowSearch], scorer: PrefixScorer, opening: Tokens, locators_of: Callable[..., list[Locator]]
) -> None:
    """Move each candidate whose text occurs more than once to its most likely occurrence."""
    ambiguous = []
    for source, search in enumerate(searches):
        for rank, candidate in enumerate(search.found):
            if candidate in search.repeated:
                tokens, spans = search.repeated[candidate]
                starts = [start for start, _ in spans]
                ambiguous.append((source, rank, spans, locators_of(search.window, tokens, starts)))
    steps = [
        ((source, *opening, *read, *written[:index]), token)
        for source, *_, span_locators in ambiguous
        for read, written in span_locators
        for index, token in enumerate(written)
    ]
    log_probs = iter(scorer.log_probs(*zip(*steps, strict=True)) if steps else ())
    for source, rank, spans, span_locators in ambiguous:
        scores = [sum(islice(log_probs, len(locator.written))) for locator in span_locators]
        best_span = spans[scores.index(max(scores))]
        found = searches[source].found
        found[rank] = Candidate(*best_span, found[rank].probability)
