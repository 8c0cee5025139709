from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from gen.metrics.bootstrap import StatisticsTable, paired_interval
from gen.metrics.labels import MacroF1
from gen.metrics.rouge import Rouge


def tables(seeds):
    return [StatisticsTable(Rouge("en"), "rouge1", [{"rouge1": score} for score in seed]) for seed in seeds]


def test_with_one_seed_it_is_the_paired_t_interval():
    rng = np.random.default_rng(1)
    first = rng.random((1, 500))
    other = first + rng.normal(0.01, 0.05, first.shape)
    expected = ttest_rel(100 * other[0], 100 * first[0]).confidence_interval()
    assert paired_interval(tables(first), tables(other)) == pytest.approx(expected, abs=0.04)


@pytest.mark.slow
def test_seeds_that_disagree_widen_it():
    first = np.full((3, 200), 0.5)
    assert paired_interval(tables(first), tables(first + 0.01)) == pytest.approx((1, 1))
    low, high = paired_interval(tables(first), tables(first + np.array([[0.06], [0.01], [-0.04]])))
    assert low < 0 < high


def test_a_sample_scores_as_its_rows_do_where_the_score_is_not_a_mean():
    rng, metric = np.random.default_rng(0), MacroF1()
    gold, predicted = ([SimpleNamespace(label=label) for label in rng.choice(list("abcdef"), 12)] for _ in range(2))
    table = StatisticsTable(metric, "macro_f1", list(map(metric.statistics, gold, predicted)))
    for times in rng.integers(3, size=(20, 12)):
        expected = metric.evaluate(np.repeat(gold, times), np.repeat(predicted, times))["macro_f1"]
        assert table.score(times) == pytest.approx(expected, abs=0.0051)
