import pytest

from gen.metrics.answers import row_scores


@pytest.mark.parametrize(
    ("gold", "prediction", "language", "exact_match", "f1"),
    [
        (["The U.S."], "us", "en", 1, 1),
        (["$1,000"], "a 1000", "en", 1, 1),
        (["tin", "oil and more oil"], "oil oil oil", "en", 0, 4 / 7),
        (["12 मार्च 1901"], "14 मार्च 1901", "hi", 0, 2 / 3),
        (["\ufeffदिल्ली।"], "दिल्ली", "hi", 1, 1),
        (["\u095b"], "\u091c\u093c", "hi", 1, 1),
        (["दिन"], "दीन", "hi", 0, 0),
        (["「東京都」"], "東京", "ja", 0, 0.8),
        (["バス"], "パス", "ja", 0, 0.5),
        (["a casa"], "casa", "pt", 0, 2 / 3),
        (["😀"], "", "en", 0, 0),
        ([], "", "en", 1, 1),
        (["."], "", "en", 1, 1),
        ([".", "Oslo"], "", "en", 0, 0),
        (["the", "Oslo"], "a", "en", 0, 0),
        (["1914–18"], "191418", "en", 0, 0),
        ([], "oil", "en", 0, 0),
    ],
)
def test_scores(gold, prediction, language, exact_match, f1):
    scores = row_scores(gold, prediction, language)
    assert (scores["exact_match"], scores["f1"]) == pytest.approx((exact_match, f1))
