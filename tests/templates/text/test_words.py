from itertools import pairwise

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from templates.ner.spans import count_unreachable
from templates.text.words import Word, split_sentences, split_words

mixed_text = st.text(st.one_of(st.characters(codec="utf-8"), st.sampled_from("東京でガーｶﾞ㈱Ａ भार्त's.\n\u200d")))


@given(mixed_text, st.sampled_from(["en", "ja"]))
def test_words_are_in_order_and_hold_all_that_is_visible(text, language):
    words = split_words(text, language)
    assert all(start < end for start, end in words)
    assert all(first.end <= second.start for first, second in pairwise(words))
    joined = "".join(text[start:end] for start, end in words)
    assert regex.sub(r"\p{Cf}", "", joined) == regex.sub(r"[\s\p{Cc}\p{Cf}]", "", text)
    assert [word for sentence in split_sentences(text, words) for word in sentence] == words


@pytest.mark.parametrize(
    ("text", "language", "name"),
    [
        ("㈱ＡＢＣは…東京", "ja", "東京"),
        ("大阪でRustを書く", "ja", "Rust"),
        ("大阪でRustを書く", "en", "Rust"),
        ("Café東京 भारत", "en", "東京"),
        ("Café東京 भारत", "ja", "भारत"),
        ("我住在北京市", "zh", "北京"),
        ("ไปกรุงเทพวันนี้", "th", "กรุงเทพ"),
        ("(Ann's) car", "en", "Ann"),
        ("a U.S.-led plan", "en", "U.S."),
    ],
)
def test_a_name_is_a_candidate_span(text, language, name):
    start = text.index(name)
    assert count_unreachable(text, [(start, start + len(name), "X")], language, 12) == {
        "off_word_boundary": 0,
        "over_max_words": 0,
    }


def test_offsets_are_those_of_the_text_before_normalising():
    assert split_words("㈱ＡＢＣは…東京", "ja")[-1] == (6, 8)


def test_spans_that_are_no_candidates_are_counted_by_cause():
    gold_spans = [(0, 3, "X"), (1, 7, "X"), (0, 13, "X"), (0, 7, "X")]
    assert count_unreachable("Annie b cd ef", gold_spans, "en", 2) == {"off_word_boundary": 2, "over_max_words": 1}


@pytest.mark.parametrize(
    "sentences",
    [
        ["Prices fell.", "Then they rose."],
        ["Mr. Lee of St. Louis left Yahoo! Japan in the U.S. Senate."],
        ["雨だ。", "「晴れ。」と言った。"],
        ["a title\n", "\nits text"],
        ["one line\nand the next"],
    ],
)
def test_sentences(sentences):
    text = " ".join(sentences)
    found = [text[words[0].start : words[-1].end] for words in split_sentences(text, split_words(text, "ja"))]
    assert found == [sentence.strip() for sentence in sentences]


def test_no_sentence_ends_inside_a_gold_entity():
    text = "モーニング娘。の曲"
    words = split_words(text, "ja")
    assert list(split_sentences(text, words, [Word(0, 8)])) == [words]


@given(st.text(st.characters(max_codepoint=127)) | st.text("a1_ 'stre\t.", max_size=60) | st.just("a" * 70))
def test_ascii_has_the_words_that_it_has_among_other_text(text):
    assert split_words(text, "en") == split_words(f"{text} é", "en")[:-1]
