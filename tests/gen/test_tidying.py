import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.tidying import with_closed_brackets, without_added_spaces


@pytest.mark.parametrize(
    ("text", "closed"),
    [
        ("「新法」成立（速報）", "「新法」成立（速報）"),
        ("首相「辞任しない", "首相「辞任しない」"),
        ("新法」成立", "新法成立"),
        ("新法成立 「", "新法成立"),
        ("「『新法」成立", "「『新法』」成立"),
    ],
)
def test_brackets(text, closed):
    assert with_closed_brackets(text) == closed


@given(st.text("「」（）雨雪"))
def test_closing_keeps_the_words_and_leaves_nothing_to_close(text):
    closed = with_closed_brackets(text)
    assert [letter for letter in closed if letter.isalpha()] == [letter for letter in text if letter.isalpha()]
    assert (closed.count("「"), closed.count("（")) == (closed.count("」"), closed.count("）"))
    assert with_closed_brackets(closed) == closed


@pytest.mark.parametrize(("text", "tidy"), [("10 月 に 雨 、 雪", "10月に雨、雪"), ("서울 날씨", "서울 날씨")])
def test_spaces_go_only_in_scripts_that_have_none(text, tidy):
    assert without_added_spaces(text) == tidy
