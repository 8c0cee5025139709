"""The n-gram model is the usual TF-IDF and SVM, in a form that holds no text."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from gen.tasks.classify.ngrams import NOT_THIS_LABEL, NgramModel
from tests import toy


def columns(rows):
    return [row["text"] for row in rows], [row["label"] for row in rows]


@pytest.mark.parametrize("left_out", [None, "green"])
def test_a_stored_model_scores_as_a_plain_pipeline_does(left_out):
    texts, gold = columns([row for row in toy.labelled_rows(200) if row["label"] != left_out])
    new_texts, _ = columns(toy.labelled_rows(30, seed=1))
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    expected = make_pipeline(vectorizer, LinearSVC(random_state=0)).fit(texts, gold).decision_function(new_texts)
    stored = NgramModel.model_validate_json(NgramModel.fit(texts, gold).model_dump_json())
    scores = stored.scores(new_texts, stored.labels)
    assert (scores[:, 1] if left_out else scores) == pytest.approx(expected, abs=5e-3)


def test_japanese_is_told_apart_by_single_characters_in_either_width():
    model = NgramModel.fit(["雨だ", "雨か", "雪だ", "雪か", "PCだ", "PCか"], ["a", "a", "b", "b", "c", "c"])
    assert model.scores(["雨", "雪", "ＰＣ"], "abc").argmax(axis=1).tolist() == [0, 1, 2]


def test_an_unknown_label_and_a_text_with_no_known_ngram_get_finite_scores():
    scores = NgramModel.fit(*columns(toy.labelled_rows(30))).scores(["", "☃"], ["red", "new"])
    assert np.isfinite(scores).all()
    assert scores[:, 1].tolist() == [NOT_THIS_LABEL] * 2


def test_it_stores_no_text_and_nothing_of_an_ngram_that_only_one_row_has():
    texts, gold = columns(toy.labelled_rows(30))
    plain = NgramModel.fit(texts, gold)
    with_secret = NgramModel.fit([f"{texts[0]} 090-5551", *texts[1:]], gold)
    assert with_secret.hashes.tolist() == plain.hashes.tolist()
    assert f'"{texts[1]}' not in with_secret.model_dump_json()


@pytest.mark.parametrize(("texts", "gold"), [(["bal", "bal"], ["a", "a"]), (["雨", "x"], ["a", "b"])])
def test_rows_that_teach_nothing_give_no_model(texts, gold):
    assert NgramModel.fit(texts, gold) is None
