import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gen.copying.exact_match import ExactMatchFeatures, find_exact_matches

PAD, SEPARATOR = 1, 2
TEXTS = st.lists(st.integers(3, 9), max_size=12)


@pytest.fixture(scope="module")
def echoes():
    torch.manual_seed(0)
    return ExactMatchFeatures(8, SEPARATOR)


def pair(first, second, padding=0):
    return torch.tensor([[*first, SEPARATOR, *second, SEPARATOR, *[PAD] * padding]])


def told(echoes, ids):
    return echoes(torch.zeros(*ids.shape, 8), ids, ids != PAD)


@given(first=TEXTS, second=TEXTS, padding=st.integers(0, 3))
def test_echoes_are_those_that_counting_gives(first, second, padding):
    ids = pair(first, second, padding)
    is_second, found = find_exact_matches(ids, ids != PAD, SEPARATOR)
    assert ids[is_second].tolist() == second
    assert found[is_second].tolist() == pytest.approx([(token in first) / second.count(token) for token in second])
    assert not found[~is_second].any()


@given(first=TEXTS, second=TEXTS)
def test_padding_and_other_rows_change_nothing(echoes, first, second):
    alone, padded = pair(first, second), pair(first, second, padding=4)
    batch = torch.cat([pair([3, 4], [3, 4, *second, *first]), padded])
    torch.testing.assert_close(told(echoes, batch)[1:, : alone.shape[1]], told(echoes, alone))


def test_a_single_text_is_told_nothing(echoes):
    assert not told(echoes, torch.tensor([[3, 4, 3, SEPARATOR, PAD]])).any()


def test_a_token_hears_on_which_side_an_echo_is_and_how_far(echoes):
    second = [4, 4, 3, 4, 4]
    features = told(echoes, pair([3], second))[0, 2:-1]
    assert torch.pdist(features).min() > 0.1
