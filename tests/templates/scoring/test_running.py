import pytest

import gen
from benchmarks.waits import counted
from templates import Scorer
from templates.scoring.device import LIMITS, BatchLimits
from tests import toy


@pytest.mark.slow
def test_batches_of_many_small_rows_give_the_plain_scores(untrained, tokenizer, monkeypatch):
    small = BatchLimits(120, group_tokens=30, nodes_at_once=7, kept_nodes=20, row_nodes=9, rows_at_once=3)
    monkeypatch.setitem(LIMITS, "cpu", small)
    sources = [row["source"] for row in toy.rows(14)]
    candidates, batches = [[row["target"] for row in toy.rows(3, seed)] for seed in range(14)], []
    with untrained.get_encoder().register_forward_hook(lambda *given: batches.append(len(given[2][0]))):
        found = Scorer(untrained, tokenizer).score_batch(sources, candidates)
    expected = Scorer(untrained, tokenizer, tree=False).score_batch(sources, candidates)
    assert found == [pytest.approx(each, abs=1e-4) for each in expected]
    assert 1 < len(batches) < 6


@pytest.mark.parametrize("task", ["ner", "qa", "match"])
def test_a_gpu_batch_has_no_more_calls_and_waits_for_more_rows(run_of, monkeypatch, task):
    monkeypatch.setitem(LIMITS, "cpu", LIMITS["cuda"])
    folder, rows = run_of(task)
    run, found = gen.load(folder), []
    run.predict(rows[:4])
    for repeats in (1, 10):
        with counted() as calls:
            run.predict(rows[:4] * repeats)
        found.append(calls)
    assert 0 < found[1].waits == found[0].waits
    assert 0 < found[1].kernels == found[0].kernels
