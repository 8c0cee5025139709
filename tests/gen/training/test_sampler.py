import random

from hypothesis import given
from hypothesis import strategies as st

from gen.training.examples import LengthSampler


@given(st.lists(st.integers(1, 99), max_size=200), st.integers(1, 20), st.integers(0, 9))
def test_each_example_comes_once(lengths, size, seed):
    assert sorted(LengthSampler(lengths, size, seed)) == list(range(len(lengths)))


def test_batches_need_little_padding_and_change_with_the_epoch():
    lengths = random.Random(0).choices(range(1, 200), k=2000)
    sampler = LengthSampler(lengths, 16, seed=0)
    order = list(sampler)
    padded = sum(16 * max(lengths[row] for row in order[start : start + 16]) for start in range(0, 2000, 16))
    assert padded < 1.05 * sum(lengths)
    assert list(sampler) == order
    sampler.set_epoch(1)
    assert list(sampler) != order
