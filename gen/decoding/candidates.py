"""Computes the log-probabilities of a fixed set of targets, such as label words, after each of many sources."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gen.decoding.engines.base import Engine, PrefixScorer
from gen.utils.sequences import in_chunks

_NODES_PER_CANDIDATE = 4


def candidate_scores(
    engine: Engine,
    sources: Sequence[list[int]],
    targets: Sequence[list[int]],
    start: int,
    prune: float,
    advance: Callable[[int], object],
) -> list[list[float]]:
    """Return the log-probability of each target after each source. `start` is the token that starts the decoder."""
    scores = dict[int, list[float]]()
    order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
    for chunk in in_chunks(order, max(engine.most_prefixes // _NODES_PER_CANDIDATE // len(targets), 1)):
        with engine.prefix_scorers([sources[index] for index in chunk]) as groups:
            for group, scorer in groups:
                found = _best_first(scorer, len(group), start, targets, prune)
                scores.update(zip((chunk[index] for index in group), found, strict=True))
        advance(len(chunk))
    return [scores[index] for index in range(len(sources))]


def _best_first(scorer: PrefixScorer, sources: int, start: int, targets: Sequence[list[int]], prune: float) -> Any:
    """Score the targets token by token, and stop reading those that are too unlikely to matter.

    A target's probability can only fall as it grows. The least likely targets are dropped while their probabilities,
    relative to the best one, add up to less than `prune`. They get minus infinity.
    """
    lengths = np.array(list(map(len, targets)))
    totals = np.zeros((sources, len(targets)))
    read = np.zeros_like(totals, dtype=int)
    while True:
        fractions = np.where(read < lengths, np.exp(totals - totals.max(axis=1, keepdims=True)), 0)
        cumulative = np.take_along_axis(np.sort(fractions).cumsum(axis=1), fractions.argsort().argsort(), axis=1)
        if not (live := np.argwhere((read < lengths) & (cumulative >= prune)).tolist()):
            return np.where(read == lengths, totals, -np.inf).tolist()
        prefixes = [(source, start, *targets[target][: read[source, target]]) for source, target in live]
        tokens = [targets[target][read[source, target]] for source, target in live]
        cells = tuple(np.transpose(live))
        totals[cells] += scorer.log_probs(prefixes, tokens)
        read[cells] += 1
