import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from retrieval.postings import terms_within_budget

terms = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 3)), max_size=6)  # a posting size and a count


@given(st.lists(st.tuples(terms, st.integers(0, 60)), max_size=5))
def test_the_selected_terms_are_those_that_a_plain_loop_takes(queries):
    expected = []
    flat = []
    for number, (own, budget) in enumerate(queries):
        spent = 0
        for position in sorted(range(len(own)), key=lambda position: own[position][0] / own[position][1]):
            spent += own[position][0]
            if spent <= budget:
                expected.append(len(flat) + position)
        flat += [(number, size, count) for size, count in own]
    numbers, sizes, counts = np.array(flat, int).reshape(-1, 3).T
    budgets = np.array([budget for _, budget in queries], int)
    assert terms_within_budget(numbers, sizes, budgets, counts).tolist() == expected
