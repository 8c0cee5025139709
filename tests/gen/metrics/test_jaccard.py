import pytest

from gen.metrics.answers import jaccard


@pytest.mark.parametrize(
    ("language", "target", "prediction", "score"),
    [
        ("hi", "12 मार्च 1901", "14 मार्च 1901", 50),
        ("en", "", "", 100),
        ("en", "sad", "", 0),
        ("en", "sad.", "sad", 0),
        ("ja", "バス", "パス", 0),
        ("ja", "東京で大雨", "大阪で大雨", 50),
    ],
)
def test_scores(language, target, prediction, score):
    assert jaccard(target, prediction, language) == score
