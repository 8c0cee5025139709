import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import analyzers


@pytest.mark.parametrize(
    ("language", "text", "terms"),
    [
        ("en", "The companies' shares were RISING", ["compani", "share", "were", "rise"]),
        ("en-GB", "Japan’s U.S. sales: 1,200.5", ["japan", "u.", "sale", "1,200.5"]),
        ("ja", "東京で大雨が降った。", ["東京", "大雨", "降る"]),
        ("ja_JP", "ﾊﾞｽとパス", ["バス", "パス"]),
        ("ja", "東京\0大阪", ["東京", "大阪"]),
        ("ja", "関西国際空港の大統領", ["関西", "国際", "空港", "大統領"]),
        ("ja", "パ・リーグのゾルタン・ヴァルガ", ["パ・リーグ", "ゾルタン", "ヴァルガ"]),
        ("ja", "その後、これをすることができる", []),
        ("hi", "हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("ta", "தமிழ் மொழி", ["தமிழ்", "மொழி"]),
        ("fr", "Cafe\u0301 ou côte", ["café", "ou", "côte"]),
        ("zh", "北京大学AI", ["北京", "京大", "大学", "ai"]),
        ("ko", "서울 날씨", ["서울", "날씨"]),
        ("th", "น้ำ", ["น้ํา"]),
    ],
)
def test_terms(language, text, terms):
    assert analyzers.analyzer_for(language)(text) == terms


@pytest.mark.parametrize(
    ("entries", "text", "terms"),
    [
        ({"関西国際空港": ["関西国際空港"]}, "関西国際空港へ行く", ["関西国際空港", "行く"]),
        ({"東京": ["東京"], "東京都庁": ["東", "京都庁"]}, "東京都庁と東京", ["東", "京都庁", "東京"]),
        ({"Ｃ＋＋": ["Ｃ＋＋"], "a.c": ["a.c"]}, "C++とabc", ["c++", "abc"]),
    ],
)
def test_a_user_dictionary_decides_the_terms_of_its_entries(entries, text, terms):
    assert analyzers.analyzer_for("ja", entries)(text) == terms


def test_a_very_long_japanese_text_is_read_to_its_end():
    assert analyzers.analyzer_for("ja")("東京で大雨が降った。" * 30_000 + "大阪")[-1] == "大阪"


@given(
    st.sampled_from(["en", "hi", "ja", analyzers.NGRAMS]),
    st.lists(st.sampled_from([*"aSΣ1.,;:()<'’_ \n\u00a0\u0301東京ﬁ", "the", "ing", "rates"])).map("".join),
)
def test_the_pieces_of_a_text_have_the_terms_of_the_whole(language, text):
    analyze, text = analyzers.analyzer_for(language), f"{text} "  # no text with a space is taken for a plain word
    by_pieces = [term for piece in analyzers.splitter_for(language)(text) for term in analyze(piece)]
    assert sorted(by_pieces) == sorted(analyze(text))


@given(st.sampled_from(["en", "ja", "hi"]), st.text() | st.text("東京讀𠮷アヴー・ｶﾞ,、a1 \tの"))
def test_any_text_gives_terms_that_are_not_empty(language, text):
    assert all(analyzers.analyzer_for(language)(text))
