from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from gen.metrics.base import Metric
from gen.metrics.generation import TextScores
from gen.metrics.labels import BinaryF1, SpanF1
from gen.metrics.review import RISK, DevResults, rows_needed


def results(confidences, are_exact):
    return DevResults(confidences=confidences, are_exact=are_exact, scores=[60] * len(are_exact))


def drawn(rng, count):
    """Rows that are correct with the probability that their confidence says."""
    confidences = rng.beta(6, 0.5, count).round(3)
    return confidences, rng.random(count) < confidences


def test_the_threshold_is_the_lowest_whose_exact_lower_bound_reaches_the_precision():
    confidences, are_exact = drawn(np.random.default_rng(0), 300)

    def lower_bound(threshold):
        accepted = are_exact[confidences >= threshold]
        return binomtest(accepted.sum(), len(accepted), alternative="greater").proportion_ci(1 - RISK).low

    expected = next(threshold for threshold in np.unique(confidences) if lower_bound(threshold) >= 0.95)
    assert results(confidences.tolist(), are_exact.tolist()).threshold(0.95) == expected


@pytest.mark.parametrize("dev_rows", [100, 1000])
def test_the_promise_is_kept_on_new_rows(dev_rows):
    rng = np.random.default_rng(0)
    new, _ = drawn(rng, 20_000)
    thresholds = [results(*(part.tolist() for part in drawn(rng, dev_rows))).threshold(0.95) for _ in range(100)]
    precisions = [new[new >= threshold].mean() for threshold in thresholds if threshold]
    assert len(precisions) > 50
    assert sum(precision < 0.95 for precision in precisions) <= 15


def test_one_row_fewer_than_are_needed_gives_no_threshold():
    count = rows_needed(0.98)
    assert results([1] * count, [True] * count).threshold(0.98) == 1
    assert results([1] * (count - 1), [True] * (count - 1)).threshold(0.98) is None


def test_a_minimum_score_counts_inexact_rows():
    inexact = results([0.5] * 50, [False] * 50)
    assert [inexact.threshold(0.9, min_score) for min_score in (None, 61, 60)] == [None, None, 0.5]


def test_rightly_finding_nothing_is_exact():
    assert SpanF1().judged([], []).is_exact
    assert not SpanF1().judged([], [(0, 1, "PER")]).is_exact
    assert BinaryF1().judged(SimpleNamespace(label=False), SimpleNamespace(match=False)).is_exact


@pytest.mark.parametrize("prediction", ["oil is up", "Oil up", "gold", ""])
def test_a_text_is_judged_as_its_statistics_say(prediction):
    row = SimpleNamespace(source="", target="oil up", other_targets=["oil is up"])
    assert TextScores("en").judged(row, prediction) == Metric.judged(TextScores("en"), row, prediction)
