from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer

from gen.utils.hashing import character_ngrams, hashed_counts


@given(st.lists(st.text("ab é東😀\t\n\u3000", max_size=12), min_size=1, max_size=3), st.sampled_from([(1, 3), (2, 5)]))
def test_the_hashes_are_those_of_scikit_learn_with_which_runs_were_stored(texts, sizes):
    plain = HashingVectorizer(analyzer="char_wb", ngram_range=sizes, n_features=2**22, alternate_sign=False, norm=None)
    found = hashed_counts((character_ngrams(text, *sizes) for text in texts), 2**22)
    expected = plain.transform(texts)
    for part in ("indptr", "indices", "data"):
        assert getattr(found, part).tolist() == getattr(expected, part).tolist()
