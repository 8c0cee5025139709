import numpy as np
import pytest
from scipy.stats import ttest_rel

from gen.comparing.bootstrap import paired_interval


def tallies(earned):
    return np.stack([earned, np.ones_like(earned)], axis=-1)


def test_with_one_seed_it_is_the_paired_t_interval():
    chance = np.random.default_rng(1)
    first = chance.random((1, 500))
    other = first + chance.normal(0.01, 0.05, first.shape)
    expected = ttest_rel(100 * other[0], 100 * first[0]).confidence_interval()
    assert paired_interval(tallies(first), tallies(other)) == pytest.approx(expected, abs=0.04)


def test_seeds_that_disagree_widen_it():
    first = np.full((3, 200), 0.5)
    assert paired_interval(tallies(first), tallies(first + 0.01)) == pytest.approx((1, 1))
    low, high = paired_interval(tallies(first), tallies(first + np.array([[0.06], [0.01], [-0.04]])))
    assert low < 0 < high
