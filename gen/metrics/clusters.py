"""Scores the clusters and the links of a deduplication."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from math import comb
from typing import Any

from gen.metrics.base import percent, rounded
from gen.metrics.labels import precision_recall_f1


def cluster_scores(true: Sequence[Hashable], found: Sequence[Hashable]) -> dict[str, Any]:
    """Return pairwise scores, and B-cubed scores (Bagga and Baldwin, 1998), in which each row counts once.

    >>> scores = cluster_scores("aaab", "xxyy")
    >>> scores["precision"], scores["recall"], scores["b_cubed"]
    (50.0, 33.33, {'precision': 75.0, 'recall': 66.67, 'f1': 70.59})
    """
    both = Counter(zip(true, found, strict=True))
    gold = Counter(true)
    predicted = Counter(found)
    pairwise = precision_recall_f1(
        *(sum(comb(size, 2) for size in sizes.values()) for sizes in (both, gold, predicted))
    )
    precision, recall = (
        percent(sum(size**2 / sizes[key[side]] for key, size in both.items()), len(true))
        for side, sizes in ((1, predicted), (0, gold))
    )
    b_cubed = {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall or 1)}
    counts = {"clusters": len(predicted), "true_clusters": len(gold), "rows": len(true)}
    return {**rounded(pairwise), "b_cubed": rounded(b_cubed), **counts, "signature": "clusters:pairwise"}


def link_scores(true: Sequence[Collection[str]], found: Sequence[str]) -> dict[str, Any]:
    """Return the precision, recall and F1 of links.

    A link is right if it is any of its row's matches. Recall is over the rows that have a match.

    >>> scores = link_scores([{"a", "b"}, {"c"}, set(), {"d"}], ["b", "a", "", ""])
    >>> scores["precision"], scores["recall"]
    (50.0, 33.33)
    """
    right = sum(link in matches for matches, link in zip(true, found, strict=True))
    counts = {"with_a_match": sum(map(bool, true)), "links": sum(map(bool, found))}
    return {
        **rounded(precision_recall_f1(right, *counts.values())),
        **counts,
        "rows": len(true),
        "signature": "links:per-row",
    }
