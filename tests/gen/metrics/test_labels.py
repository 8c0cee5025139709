from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from gen.metrics.labels import MacroF1


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abce")), min_size=1))
def test_scores_are_scikit_learns(pairs):
    gold, predicted = zip(*pairs, strict=True)
    ours = MacroF1().evaluate(*([SimpleNamespace(label=label) for label in side] for side in (gold, predicted)))
    theirs = [100 * accuracy_score(gold, predicted), 100 * f1_score(gold, predicted, average="macro")]
    assert [ours["accuracy"], ours["macro_f1"]] == pytest.approx(theirs, abs=0.0051)
