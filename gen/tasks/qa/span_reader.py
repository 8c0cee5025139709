"""Reads windows with an encoder's head, which scores where the answer starts and ends."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from gen.decoding.generator import Generator, Job
from gen.tasks.qa.answers import STOPPED, Candidate, Reading, ranked
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.windows import QuestionWindow
from gen.types import HeadInput
from gen.utils.console import Counts

_CANDIDATES = 20  # that are kept beyond `qa.n_best`, for the clean-up rules and for ensembles


def score_windows(
    windows: Sequence[QuestionWindow], generator: Generator, config: QaConfig, counts: Counts
) -> list[Reading]:
    """Return one reading for each window."""
    scores = generator.head_scores([HeadInput(window.ids, window.first) for window in windows], Job())
    longest = config.lengths.target - generator.encoder.literal.target_frame.size
    count = config.qa.n_best + _CANDIDATES
    readings = [reading_of(window, own, longest, count) for window, own in zip(windows, scores, strict=True)]
    counts.add(sum(reading.was_stopped for reading in readings), *STOPPED)
    return readings


def reading_of(window: QuestionWindow, logits: np.ndarray, longest: int, count: int) -> Reading:
    """Return a window's best slices. The probabilities of all its slices and of "no answer" add up to 1.

    Args:
        window: the window.
        logits: (tokens, 2), that the answer starts and that it ends at each token.
        longest: the most tokens that an answer may have.
        count: how many slices are wanted.
    """
    firsts, lasts = window.unit_edges().T
    scores = logits[firsts, 0, None].astype(float) + logits[lasts, 1]  # (first unit, last unit)
    sizes = lasts - firsts[:, None] + 1
    scores[np.tril_indices(len(scores), -1)] = -np.inf
    was_stopped = bool(sizes.flat[scores.argmax()] > longest and scores.max() > logits[0].sum())
    allowed = np.flatnonzero((sizes <= longest) & np.isfinite(scores))
    total = logsumexp(np.append(scores.flat[allowed], logits[0].sum()))
    best = allowed if len(allowed) <= count else allowed[np.argpartition(-scores.flat[allowed], count)[:count]]
    units = window.passage.units
    by_slice = defaultdict[tuple[int, int], float](float)
    for index in best:
        first, last = (window.units[unit] for unit in divmod(int(index), len(scores)))
        if whole_words := window.passage.snapped(units[first].start, units[last].end):
            by_slice[whole_words] += float(np.exp(scores.flat[index] - total))
    candidates = [Candidate(*edges, min(probability, 1)) for edges, probability in by_slice.items()]
    return Reading(ranked(candidates), float(np.exp(logits[0].sum() - total)), was_stopped)
