"""No group is on both sides of a hold-out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits, read_rows
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy


def split(folder, task, rows):
    config = load_config(toy.settings("m", folder, rows) | {"task": task}, ["data.hold_out=0.2"])
    reader = RowReader(task_for(config))
    splits = Splits(reader, read_rows(reader))
    return [item.row for item in splits.training_items()], [item.row for item in splits.scored_items().get("dev", [])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "field", "rest"),
    [
        ("seq2seq", "source", lambda number: {"target": str(number)}),
        ("ner", "text", lambda number: {"entities": []}),
        ("qa", "context", lambda number: {"question": str(number), "answer": ""}),
    ],
)
@given(sizes=st.lists(st.integers(1, 5), min_size=30, max_size=50), order=st.randoms(use_true_random=False))
def test_rows_that_share_their_text_stay_together(tmp_path_factory, task, field, rest, sizes, order):
    texts = [f"{'Text ' if each % 2 else 'text'} {group}" for group, size in enumerate(sizes) for each in range(size)]
    order.shuffle(texts)
    rows = [{field: text, **rest(number)} for number, text in enumerate(texts)]
    train, dev = split(tmp_path_factory.getbasetemp(), task, rows)
    assert len(train) + len(dev) == len(rows)
    assert len(rows) // 10 <= len(dev) <= 0.4 * len(rows)
    assert {getattr(row, field).split()[1] for row in train}.isdisjoint(getattr(row, field).split()[1] for row in dev)


@pytest.mark.slow
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=4), min_size=30, max_size=40
    )
)
def test_pairs_that_are_linked_by_any_side_stay_together(tmp_path_factory, families):
    rows = [
        {"left": f"{family} {left}", "right": f"{family} {right}", "label": 1}
        for family, pairs in enumerate(families)
        for left, right in pairs
    ]
    train, dev = split(tmp_path_factory.getbasetemp(), "match", rows)
    assert dev
    assert {side for row in train for side in row.sides()}.isdisjoint(side for row in dev for side in row.sides())


def test_where_pairs_link_all_rows_one_side_is_still_new(tmp_path):
    rows = [{"left": f"a{left}", "right": f"b{right}", "label": 1} for left in range(30) for right in range(4)]
    train, dev = split(tmp_path, "match", rows)
    assert len(dev) == 24
    assert {row.left for row in train}.isdisjoint(row.left for row in dev)


def test_questions_on_one_context_still_leave_a_hold_out(tmp_path):
    rows = [{"question": str(number // 2), "context": "one", "answer": ""} for number in range(60)]
    train, dev = split(tmp_path, "qa", rows)
    assert len(dev) == 12
    assert {row.question for row in train}.isdisjoint(row.question for row in dev)
