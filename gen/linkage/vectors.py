"""Finds neighbours by the cosine of dense vectors, with an HNSW index."""

import numpy as np

_MAX_EXACT_PAIRS = 2**22  # pairs. For so few, building an index takes longer than comparing all


def nearest_vectors(
    vectors: np.ndarray, entries: np.ndarray, among: np.ndarray, groups: np.ndarray, k: int
) -> np.ndarray:
    """Return (pairs, 2): each entry with its `k` nearest entries of `among` that are in its group."""
    found = [np.empty((0, 2), int)]
    others_of = _by_group(among, groups)
    for group, own in _by_group(entries, groups).items():
        if group in others_of:
            others = others_of[group]
            nearest = others[_search(vectors[own], vectors[others], min(k + 1, len(others)))]
            is_other = nearest != own[:, None]
            rows, positions = np.nonzero(is_other & (is_other.cumsum(axis=1) <= k))
            found.append(np.column_stack([own[rows], nearest[rows, positions]]))
    return np.concatenate(found)


def _by_group(entries: np.ndarray, groups: np.ndarray) -> dict[int, np.ndarray]:
    ordered = entries[np.argsort(groups[entries], kind="stable")]
    names, starts = np.unique(groups[ordered], return_index=True)
    return dict(zip(names.tolist(), np.split(ordered, starts[1:]), strict=False))


def _search(queries: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the indexes of each query's nearest vectors. All vectors must have length 1."""
    if len(queries) * len(vectors) <= _MAX_EXACT_PAIRS:
        return np.argsort(-queries @ vectors.T, axis=1, kind="stable")[:, :count]
    from usearch.index import Index

    index = Index(ndim=vectors.shape[1], metric="cos", dtype="f32")
    index.add(np.arange(len(vectors)), vectors, threads=1)  # with more, the graph would differ from run to run
    keys = np.asarray(index.search(queries, count).keys).reshape(len(queries), -1)
    return keys.astype(np.int64).clip(0, len(vectors) - 1)
