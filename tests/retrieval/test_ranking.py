import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from retrieval import ranking
from retrieval.ranking import term_weights


def counts(rng, rows, terms):
    return csr_array(rng.poisson(3 / np.arange(1, terms + 1), size=(rows, terms)))


def plain_best(weights, query, k):
    scores = weights.toarray().astype(np.float64) @ query
    return [(row, scores[row]) for row in sorted(np.flatnonzero(scores), key=lambda row: (-scores[row], row))[:k]]


@given(
    seed=st.integers(0, 1000),
    documents=st.sampled_from([1, 7, 255, 256, 700]),
    terms=st.sampled_from([1, 3, 128, 400]),
    k=st.sampled_from([1, 5, 300, 1000]),
)
def test_ranker_equals_scoring_and_sorting_everything(seed, documents, terms, k):
    rng = np.random.default_rng(seed)
    weights, queries = term_weights(counts(rng, documents, terms)), counts(rng, 4, terms)
    found = ranking.Ranker(weights).best(queries, k)
    assert found == [plain_best(weights, query, k) for query in queries.toarray()]
    assert found == [ranking.Ranker(weights).best(queries[[row]], k)[0] for row in range(4)]


@pytest.mark.parametrize("size", ["_SCORES_PER_BATCH", "_SCORES_IN_CACHE"])
@pytest.mark.parametrize("scores", [1, 25_000])
def test_batches_do_not_change_the_result(monkeypatch, size, scores):
    documents = counts(np.random.default_rng(0), 300, 400)
    ranker = ranking.Ranker(term_weights(documents))
    whole = ranker.best(documents, 5)
    monkeypatch.setattr(ranking, size, scores)
    assert ranker.best(documents, 5) == whole


def test_scores_that_float32_cannot_tell_apart_keep_their_order():
    weights = np.float32([[1, 0, 0], [1, 2**-30, 0], [1, 2**-30, 2**-30], [1, 0, 0]])
    (found,) = ranking.Ranker(csr_array(weights)).best(csr_array([[1, 1, 1]]), 3)
    assert [hit.row for hit in found] == [2, 1, 0]
