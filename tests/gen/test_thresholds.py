import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.metrics.labels import fractions, label_scores
from gen.thresholds import best_threshold


@given(st.lists(st.tuples(st.integers(1, 10).map(lambda tenths: tenths / 10), st.booleans()), min_size=1))
def test_no_other_threshold_scores_better(rows):
    scores, gold = zip(*rows, strict=True)

    def f1(threshold):
        return label_scores(gold, [score > threshold for score in scores])["f1"]

    under, over = ([fractions(label, verdict)["f1"] for label in gold] for verdict in (False, True))
    assert f1(best_threshold(scores, under, over)) == pytest.approx(max(f1(each / 20) for each in range(21)))
