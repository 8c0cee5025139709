import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report

from gen.io.annotations.tokens import tagged_spans
from gen.metrics.labels import SpanF1

tags = st.sampled_from(["O", "O", "B-A", "I-A", "E-A", "S-A", "B-B", "I-B"])
sentences = st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=8), max_size=5)


@given(sentences)
def test_scores_are_seqevals(sentences):
    gold, predicted = ([["B-A"], *([pair[side] for pair in pairs] for pairs in sentences)] for side in (0, 1))
    ours = SpanF1().evaluate(*([list(tagged_spans(row)) for row in rows] for rows in (gold, predicted)))
    theirs = classification_report(gold, predicted, output_dict=True, zero_division=0)
    del theirs["macro avg"], theirs["weighted avg"]
    ours = {"micro avg": ours} | ours["by_label"]
    assert ours.keys() == theirs.keys()
    for label, scores in ours.items():
        expected = [100 * theirs[label][name] for name in ("precision", "recall", "f1-score")]
        assert [scores[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected, abs=0.0051)
        assert scores["gold"] == theirs[label]["support"]


def test_no_entities_is_no_division_by_zero():
    assert SpanF1().evaluate([[]], [[]])["f1"] == 0
