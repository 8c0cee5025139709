"""Makes transformers' greedy search and beam search in NumPy, also under a constraint."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gen.decoding.engines.base import Beam
from gen.decoding.settings import LAST_RESORT, LEAST_END, TRIED_TOKENS

OTHER_TOKENS = -1  # the column for all tokens that have none of their own. It is never written


class _Candidate(NamedTuple):
    """A beam with one more token."""

    tokens: list[int]
    total: float  # the sum of the tokens' log-probabilities
    rank_total: float  # the same, after a constraint's penalty for an unlikely end
    last: float  # the log-probability of the last token


class BeamSearch:
    """Searches for the texts of one source. Call `advance` until `running` is empty.

    Args:
        settings: The keys of transformers' GenerationConfig.
        allows: Tells whether a text may start with these tokens, if the search is constrained.

    Example:
        >>> settings = {"num_beams": 1, "eos_token_id": 0, "decoder_start_token_id": 0, "max_new_tokens": 5}
        >>> search = BeamSearch(settings)
        >>> for probabilities in ([0.1, 0.2, 0.7], [0.8, 0.1, 0.1]):
        ...     search.advance(np.log([probabilities]), np.arange(3))
        >>> search.running, search.best()[0][0]
        ([], [2, 0])
    """

    def __init__(self, settings: Mapping[str, Any], allows: Callable[[list[int]], bool] | None = None) -> None:
        self._settings = settings
        self._allows = allows
        self._width: int = settings["num_beams"]
        self._ends: list[int] = np.ravel(settings["eos_token_id"]).tolist()
        self._penalty = 1 if settings.get("length_penalty") is None else settings["length_penalty"]
        self._finished: list[_Candidate] = []
        self._running = [_Candidate([], 0, 0, 0)]

    @property
    def running(self) -> list[list[int]]:
        """The tokens of each beam that is still growing, after the decoder's start."""
        return [beam.tokens for beam in self._running]

    def advance(self, log_probs: np.ndarray, vocabulary: np.ndarray) -> None:
        """Add a token to the beams.

        Args:
            log_probs: (running beams, columns). It is overwritten.
            vocabulary: The token of each column, sorted. The first may be `OTHER_TOKENS`.
        """
        length = len(self._running[0].tokens) + 1
        log_probs = self._processed(log_probs, vocabulary, length)
        wanted = (1 + len(self._ends)) * self._width  # so that enough go on, however many end
        running = []
        for rank, candidate in enumerate(islice(self._candidates(log_probs, vocabulary, wanted), wanted)):
            if candidate.tokens[-1] not in self._ends and length < self._settings["max_new_tokens"]:
                running.append(candidate)
            elif rank < self._width:
                self._finished.append(candidate)
        self._finished = sorted(self._finished, key=self._score, reverse=True)[: self._width]
        if not (running or self._finished):  # the settings ban every token
            self._finished = [_Candidate([*self._running[0].tokens, self._ends[0]], -np.inf, -np.inf, -np.inf)]
        self._running = running[: self._width] if running and self._can_improve(running[0]) else []

    def best(self) -> list[Beam]:
        """Return the finished beams, best first. Under a constraint, incomplete texts are only a last resort."""
        finished = self._finished
        if allows := self._allows:
            finished = [beam for beam in finished if beam.last >= LEAST_END and allows(beam.tokens)] or finished[:1]
        return [(beam.tokens, beam.total) for beam in finished]

    def _score(self, candidate: _Candidate) -> float:
        return float(candidate.rank_total / len(candidate.tokens) ** self._penalty)

    def _can_improve(self, best_running: _Candidate) -> bool:
        if len(self._finished) < self._width:
            return True
        early_stopping = self._settings.get("early_stopping")
        if self._width == 1 or early_stopping is True:
            return False
        is_longest_best = early_stopping == "never" and self._penalty > 0
        length = self._settings["max_new_tokens"] if is_longest_best else len(best_running.tokens)
        return bool(best_running.rank_total / length**self._penalty > self._score(self._finished[-1]))

    def _processed(self, log_probs: np.ndarray, vocabulary: np.ndarray, length: int) -> np.ndarray:
        """Apply the settings that force or ban tokens, and normalise what is left."""
        settings = self._settings
        banned = list(settings.get("suppress_tokens") or ())
        if length <= (settings.get("min_new_tokens") or 0):
            banned += self._ends
        for row, beam in enumerate(self._running):
            log_probs[row, _columns(vocabulary, banned + self._repeating(beam.tokens))] = -np.inf
        if length == 1 and (forced := settings.get("forced_bos_token_id")) is not None:
            log_probs[:] = np.where(vocabulary == forced, 0, -np.inf)
        if settings.get("renormalize_logits") or self._width == 1:
            log_probs -= np.nan_to_num(log_probs.max(axis=1, keepdims=True), neginf=0)
            log_probs -= np.log(np.exp(log_probs).sum(axis=1, keepdims=True).clip(min=1))
        log_probs[:, _columns(vocabulary, [OTHER_TOKENS])] = -np.inf
        return log_probs

    def _repeating(self, tokens: list[int]) -> list[int]:
        """Return the tokens that would repeat an n-gram of `no_repeat_ngram_size`."""
        size = self._settings.get("no_repeat_ngram_size")
        if not size:
            return []
        read = [self._settings["decoder_start_token_id"], *tokens]
        starts = range(len(read) - size + 1)
        tail = read[len(starts) :]
        return [read[start + size - 1] for start in starts if read[start : start + size - 1] == tail]

    def _candidates(self, log_probs: np.ndarray, vocabulary: np.ndarray, wanted: int) -> Iterator[_Candidate]:
        """Yield the continuations of all beams, best first. A constraint is checked only for those that are asked."""
        tried = min(TRIED_TOKENS if self._allows else wanted, len(vocabulary))
        columns = np.argpartition(log_probs, -tried, axis=1)[:, -tried:]
        if self._allows:  # a text may always end, though at a price
            ends = _columns(vocabulary, self._ends)
            columns = np.column_stack([columns, np.tile(ends, (len(columns), 1))])
        tokens = vocabulary[columns]
        steps = np.take_along_axis(log_probs, columns, axis=1).astype(float)
        ranked = steps.copy()
        if self._allows:
            ranked[:, :tried][np.isin(tokens[:, :tried], self._ends)] = -np.inf
            ending = ranked[:, tried:].clip(min=LAST_RESORT)
            ranked[:, tried:] = np.where(ending >= LEAST_END, ending, ending + LAST_RESORT)
        ranked += [[beam.rank_total] for beam in self._running]
        for position in np.argsort(-ranked, axis=None, kind="stable")[: np.isfinite(ranked).sum()].tolist():
            row, column = divmod(position, ranked.shape[1])
            beam = self._running[row]
            longer = [*beam.tokens, tokens.item(position)]
            if not self._allows or column >= tried or self._allows(longer):
                yield _Candidate(longer, beam.total + steps.item(position), ranked.item(position), steps.item(position))


def _columns(vocabulary: np.ndarray, tokens: list[int]) -> np.ndarray:
    """Return the columns of those of the tokens that have one."""
    nearest = np.searchsorted(vocabulary, tokens).clip(max=len(vocabulary) - 1)
    return np.asarray(nearest[vocabulary[nearest] == tokens])
