import pytest
from hypothesis import given
from hypothesis import strategies as st

from templates.ner.spans import CandidateSpans
from templates.text.tokens import LiteralTokenizer
from templates.text.windows import Splitter
from templates.text.words import split_words
from tests import toy

pieces = st.sampled_from([*(f" {word}" for word in toy.WORDS[:4]), "  Xy", ",", "-z", "\n", "</s>"])


@pytest.mark.slow
@given(text=st.lists(pieces, max_size=60).map("".join), size=st.integers(24, 40), max_words=st.integers(1, 4))
def test_every_span_is_in_exactly_one_window(tokenizer, text, size, max_words):
    text = text.replace("\n\n", "\n,")
    windows = list(Splitter(LiteralTokenizer(tokenizer), "en", size, max_words).windows(text))
    found = [
        spans.offsets(place)
        for window in windows
        for spans in [CandidateSpans(window, max_words)]
        for place in spans.at
    ]
    words = split_words(text, "en")
    assert found == [(word.start, last.end) for at, word in enumerate(words) for last in words[at : at + max_words]]
    assert all(len(window.ids()) <= size and tokenizer.eos_token_id not in window.ids() for window in windows)


@pytest.mark.slow
@given(words=st.lists(st.sampled_from([*toy.WORDS[:4], "Xy", "7", "-"]), min_size=1, max_size=10))
def test_a_word_has_the_tokens_that_spell_it(tokenizer, words):
    (window,) = Splitter(LiteralTokenizer(tokenizer), "en", 100, 4).windows(" \t".join(words))
    assert [tokenizer.decode(list(tokens)).strip() for tokens in window.tokens] == words


@pytest.mark.slow
@given(texts=st.lists(st.lists(pieces, max_size=40).map("".join), max_size=5), joins=st.booleans())
def test_many_texts_get_the_windows_that_each_gets_alone(tokenizer, texts, joins):
    splitter = Splitter(LiteralTokenizer(tokenizer), "en", 24, 3, joins_sentences=joins)
    assert splitter.windows_of(texts) == list(map(splitter.windows, texts))
