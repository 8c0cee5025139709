"""Chooses varied rows by k-means, weighted by how uncertain a run is of each (Zhdanov, 2019)."""

from collections.abc import Sequence

import numpy as np

from gen.models.label_vectors import unit_length

_CANDIDATES_PER_PICK = 15  # of the most uncertain rows, among which varied ones are chosen
_LEAST_WEIGHT = 1e-4
_ITERATIONS = 15
_WIDTH = 128  # of n-gram vectors
_MOST_CHARACTERS = 2000  # of a text
_MOST_NGRAMS = 50_000


def varied(vectors: np.ndarray, count: int, seed: int, weights: np.ndarray | None = None) -> list[int]:
    """Return the indexes of `count` rows, each the nearest to the centre of a cluster. The heaviest cluster is first.

    >>> varied(np.array([[0.0], [1], [2], [50]]), 2, seed=0)
    [1, 3]
    """
    from sklearn.cluster import KMeans
    from sklearn.metrics.pairwise import paired_euclidean_distances

    weights = np.ones(len(vectors)) if weights is None else weights
    clusters = min(count, len(np.unique(vectors, axis=0)))
    model = KMeans(clusters, n_init=1, max_iter=_ITERATIONS, random_state=seed).fit(vectors, sample_weight=weights)
    by_distance = np.argsort(paired_euclidean_distances(vectors, model.cluster_centers_[model.labels_]), kind="stable")
    found, firsts = np.unique(model.labels_[by_distance], return_index=True)
    totals = np.bincount(model.labels_, weights)[found]
    nearest = by_distance[firsts][np.argsort(-totals, kind="stable")]
    # Different texts can have one vector. The rows that are farthest from any centre then make up the number.
    return list(dict.fromkeys([*nearest.tolist(), *by_distance[::-1].tolist()]))[:count]


def uncertain_and_varied(texts: Sequence[str], confidences: Sequence[float], count: int, seed: int) -> list[int]:
    """Return the indexes of `count` varied rows among the least confident ones."""
    uncertainties = 1 - np.array(confidences)
    shuffled = np.random.default_rng(seed).permutation(len(texts))  # so that ties do not favour the start of the file
    size = max(min(_CANDIDATES_PER_PICK * count, len(texts) // 2), count)
    candidates = shuffled[np.argsort(-uncertainties[shuffled], kind="stable")][:size]
    vectors = ngram_vectors([texts[index] for index in candidates])
    return [int(candidates[index]) for index in varied(vectors, count, seed, uncertainties[candidates] + _LEAST_WEIGHT)]


def ngram_vectors(texts: Sequence[str]) -> np.ndarray:
    """Return (texts, width): the main directions of the TF-IDF of character n-grams, each of length 1."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd

    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, max_features=_MOST_NGRAMS, dtype=np.float32
    )
    features = vectorizer.fit_transform(text.strip()[:_MOST_CHARACTERS] for text in texts)
    _, _, directions = randomized_svd(features, min(_WIDTH, *features.shape), n_iter=2, random_state=0)
    return unit_length(features @ directions.T)
