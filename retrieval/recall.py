"""Chooses how many postings the bounded search reads, by measuring its recall on sample queries."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from retrieval.search import Hit

SAMPLE_QUERIES = 300
TOP = 3
LEAST_POSTINGS = 6000
MOST_POSTINGS = 96_000  # that are read without the user's asking for it
_TARGET = 0.95
_MARGIN = 0.01  # about the standard error of the sample
_TIE = 1e-6

log = logging.getLogger("retrieval")


class QuerySample(NamedTuple):
    """Sample queries, with what is needed to measure a budget on them.

    Attributes:
        search: gives each query's `TOP + 1` best hits when it may read a number of postings.
        postings: for each query, the postings of all its terms, which an exact search reads.
        is_indexed: for each query, whether it is a row of the index. It then finds itself, which does not count.
    """

    search: Callable[[int], list[list[Hit]]]
    postings: np.ndarray
    is_indexed: Sequence[bool]


def measured_budget(sample: QuerySample) -> int:
    """Return the fewest postings at which the sample finds 95% of its exact top three, and log the recall.

    The budget is at most `MOST_POSTINGS`. If that is too few, a warning says what 95% would cost.
    """
    exact = sample.search(max(int(sample.postings.max(initial=0)), 1))
    recalls = dict[int, float]()
    needed = LEAST_POSTINGS
    while recalls.setdefault(needed, recall(sample.search(needed), exact, sample.is_indexed)) < _TARGET + _MARGIN:
        needed *= 2
    budget = max(postings for postings in recalls if postings <= MOST_POSTINGS)
    message = (
        f"A search of this large index reads up to {budget:,} postings. On {len(exact):,} sample queries, it finds "
        f"{recalls[budget]:.1%} of the exact top three."
    )
    if recalls[budget] >= _TARGET:
        log.info(message)
    else:
        cost = np.minimum(sample.postings, needed).sum() / np.minimum(sample.postings, budget).sum()
        log.warning(
            f"{message} With retrieval.postings={needed} it would find {recalls[needed]:.1%}, and would take up to "
            f"{cost:.1f} times as long."
        )
    return budget


def recall(found: Sequence[list[Hit]], exact: Sequence[list[Hit]], is_indexed: Sequence[bool]) -> float:
    """Return the fraction of the exact top three that was found. A row that ties with the third is as good.

    >>> recall([[Hit(0, 9), Hit(1, 5), Hit(4, 1)]], [[Hit(0, 9), Hit(1, 5), Hit(2, 4)]], is_indexed=[True])
    0.5
    """
    kept = 0
    wanted = 0
    for hits, best, skipped in zip(found, exact, is_indexed, strict=True):
        if top := best[skipped : skipped + TOP]:
            kept += sum(hit.score >= top[-1].score - _TIE for hit in hits[skipped : skipped + TOP])
            wanted += len(top)
    return kept / wanted if wanted else 1.0
