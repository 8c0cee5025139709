"""The features that numpy computes are those of scikit-learn, with which earlier releases trained."""

import unicodedata

import pytest
from hypothesis import given, strategies
from sklearn.feature_extraction.text import HashingVectorizer

from gen.tasks.classify import features
from gen.tasks.classify.features import HASHES, pair_features, text_features

TEXTS = strategies.lists(strategies.text() | strategies.text("aİß é日本ｶ😀\t\n\x1c\u3000"), min_size=1, max_size=4)


@pytest.mark.parametrize("sizes", [(1, 3), (2, 5)])
@given(texts=TEXTS)
def test_ngrams_are_hashed_as_scikit_learn_hashes_them(sizes, texts):
    plain = HashingVectorizer(analyzer="char_wb", ngram_range=sizes, n_features=HASHES, alternate_sign=False, norm=None)
    expected = plain.transform(unicodedata.normalize("NFKC", text) for text in texts)
    for others in ([], ["many characters " * 20]):  # few characters are hashed by other code than many
        assert (text_features([*texts, *others], sizes)[: len(texts), :HASHES] != expected).nnz == 0


def test_a_text_has_the_same_features_in_any_chunk(monkeypatch):
    texts = ["sales rose", "", "costs fell again", "売上は増加"]
    whole = text_features(texts, (2, 5), word_pairs=True)
    monkeypatch.setattr(features, "_CHARACTERS_AT_ONCE", 3)
    assert (text_features(texts, (2, 5), word_pairs=True) != whole).nnz == 0


def test_word_pairs_and_text_pairs_have_an_order():
    texts = ["sales rose costs fell", "costs rose sales fell"]
    for word_pairs in (False, True):
        first, second = text_features(texts, (2, 5), word_pairs=word_pairs)
        assert bool((first != second).nnz) == word_pairs
    forwards, backwards = pair_features(["a dog", "no dog"], ["no dog", "a dog"], (2, 5))
    assert (forwards != backwards).nnz
