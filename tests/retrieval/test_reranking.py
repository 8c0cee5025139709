import random

import pytest

from retrieval import Neighbour
from retrieval.reranking import Reranker, RerankerExample, distinct
from tests import toy


def solved(count, seed):
    """The target is the start of the source. One candidate has most of it, and BM25 puts that one last."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        words = rng.sample(toy.WORDS, 20)
        targets = [*(rng.sample(toy.WORDS, 4) for _ in range(5)), words[1:5]]
        candidates = [Neighbour(row, " ".join(each), 10 - row, "story") for row, each in enumerate(targets)]
        rows.append(RerankerExample(" ".join(words), " ".join(words[:4]), candidates))
    return rows


def test_it_learns_to_overrule_bm25_and_survives_saving(tmp_path):
    Reranker.learn(solved(50, seed=0), "en").save(tmp_path / "reranker.json")
    reranker = Reranker.load(tmp_path / "reranker.json")
    assert sum(reranker.ranked(row.source, row.candidates)[0].row == 5 for row in solved(40, seed=1)) >= 38


def test_with_nothing_learned_the_order_is_that_of_bm25():
    (row,) = solved(1, seed=0)
    reranker = Reranker.learn([row._replace(candidates=[])], "en")
    assert reranker.ranked(row.source, row.candidates) == row.candidates
    assert reranker.ranked("", []) == []


def test_a_newer_reranker_is_refused(tmp_path):
    (tmp_path / "reranker.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="Upgrade gen"):
        Reranker.load(tmp_path / "reranker.json")


def test_repeats_fill_only_the_places_that_are_left_and_a_smaller_k_is_a_prefix():
    targets = ["東京で大雨", "東京で大雨。", "大阪で強風", "東京で大雨"]
    candidates = [Neighbour(row, target, 1) for row, target in enumerate(targets)]
    for k in range(6):
        assert [each.row for each in distinct(candidates, k, "ja")] == [0, 2, 1, 3][:k]
