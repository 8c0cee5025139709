from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from gen.metrics.calibration import auc, best_threshold
from gen.metrics.labels import BinaryF1

scored_rows = st.lists(st.tuples(st.integers(1, 10).map(lambda tenths: tenths / 10), st.booleans()), min_size=1)


@pytest.mark.slow
@given(scored_rows)
def test_no_other_threshold_scores_better(rows):
    (scores, gold), metric = zip(*rows, strict=True), BinaryF1()

    def statistics(label, match):
        return metric.statistics(SimpleNamespace(label=label), SimpleNamespace(match=match))

    def f1(threshold):
        return metric.summary(statistics(label, score > threshold) for score, label in rows)["f1"]

    under, over = ([statistics(label, match) for label in gold] for match in (False, True))
    assert f1(best_threshold(metric, scores, under, over)) == pytest.approx(max(f1(each / 20) for each in range(21)))
    assert f1(0.5) == pytest.approx(100 * f1_score(gold, [each > 0.5 for each in scores], zero_division=0), abs=0.0051)


@given(scored_rows)
def test_auc_is_scikit_learns_also_with_ties(rows):
    scores, gold = zip(*rows, (0.5, True), (0.5, False), strict=True)
    assert auc(scores, gold) == pytest.approx(roc_auc_score(gold, scores))
