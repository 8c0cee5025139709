"""Chooses which posting lists a query reads, so that the time of a search does not grow with the documents.

A term's posting list holds the documents that have the term. The large index and the blocking of `gen dedupe` both read
only the shortest lists, and then score the best documents that they found there.
"""

import numpy as np


def terms_within_budget(
    queries: np.ndarray, sizes: np.ndarray, budgets: np.ndarray | int, counts: np.ndarray | int = 1
) -> np.ndarray:
    """Select each query's rarest terms, as long as their posting lists together fit its budget.

    Args:
        queries: For each term of each query, the number of the query. These must be in ascending order.
        sizes: For each of those terms, the length of its posting list.
        budgets: How many postings a query may read: one number for all queries, or one for each.
        counts: How often the query has each term. A term that it has twice is taken as if it were twice as rare.

    Returns:
        The positions of the selected terms, by query, and the rarest first.

    Example:
        >>> terms_within_budget(np.array([0, 0, 0, 1]), np.array([90, 20, 5, 200]), 100).tolist()
        [2, 1]
    """
    order = np.lexsort((sizes / counts, queries))
    running_total = np.append(0, np.cumsum(sizes[order]))
    # Sorting moves no term to another query, so `queries` also holds for the sorted terms.
    term_counts = np.bincount(queries)
    starts = np.cumsum(term_counts) - term_counts
    spent = running_total[1:] - running_total[starts[queries]]
    limits = budgets[queries] if isinstance(budgets, np.ndarray) else budgets
    selected: np.ndarray = order[spent <= limits]
    return selected


def top_positions(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` highest scores, in no particular order.

    Example:
        >>> sorted(top_positions(np.array([0.5, 0.1, 0.9]), 2).tolist())
        [0, 2]
    """
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.argpartition(-scores, count)[:count]
