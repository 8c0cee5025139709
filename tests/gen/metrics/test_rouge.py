from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from gen import GenError
from gen.metrics.rouge import Rouge


def rouge(targets, predictions, language, stem=False):
    return Rouge(language, stem).evaluate([SimpleNamespace(target=each) for each in targets], predictions)


@pytest.mark.parametrize(
    ("language", "target", "prediction", "rouge1", "rouge2"),
    [
        ("ja", "東京で大雨", "東京で大雨", 100, 100),
        ("ja", "東京で大雨", "東京 で 大雨", 100, 100),
        ("ja", "東京で大雨。", "東京で大雨", 85.71, 80),
        ("ja", "バス", "パス", 0, 0),
        ("hi", "हिन्दी भाषा", "हिन्दी भाषा", 100, 100),
        ("hi", "हिन्दी भाषा", "हिन्दी", 66.67, 0),
        ("zh", "北京下雨", "北京下雪", 75, 66.67),
        ("fr", "côte", "cote", 0, 0),
        ("fr", "café noir", "cafe\u0301 noir", 100, 100),
        ("en", "oil rises", "", 0, 0),
    ],
)
def test_scores(language, target, prediction, rouge1, rouge2):
    scores = rouge([target], [prediction], language)
    assert (scores["rouge1"], scores["rouge2"]) == (rouge1, rouge2)


ascii_text = st.lists(st.sampled_from([*"abAB12   .,'-_/$", " Rises ", " rising ", " its ", " it "])).map("".join)


@given(ascii_text, ascii_text, st.booleans())
def test_ascii_text_scores_as_with_the_default_tokenizer_of_rouge_score(target, prediction, stem):
    scores = RougeScorer(Rouge.names, use_stemmer=stem).score(target, prediction)
    expected = {name: 100 * score.fmeasure for name, score in scores.items()}
    assert rouge([target], [prediction], "en", stem) == pytest.approx(expected, abs=0.006)


def test_stemming_keeps_words_that_are_not_ascii():
    assert rouge(["café opens"], ["cafè opened"], "en", stem=True)["rouge1"] == 50


def test_the_signature_names_the_words():
    assert "lang:ja|words:ipadic" in Rouge("ja").signature
    assert "lang:en|words:unicode" in Rouge("en").signature


def test_long_texts_need_no_table_of_all_pairs_of_words_and_longer_ones_are_refused(monkeypatch):
    monkeypatch.delattr("rouge_score.rouge_scorer._lcs_table")
    assert rouge(["a b " * 25_000], ["b a " * 25_000], "en")["rougeL"] == 100
    with pytest.raises(GenError, match="100,000 words"):
        rouge(["a b " * 60_000], ["b a " * 60_000], "en")
