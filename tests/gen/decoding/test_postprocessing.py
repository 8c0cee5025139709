import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.decoding.postprocessing import with_closed_brackets, without_added_spaces


@pytest.mark.parametrize(
    ("text", "closed"),
    [
        ("「新法」成立（速報）", "「新法」成立（速報）"),
        ("首相「辞任しない", "首相「辞任しない」"),
        ("1)東京で開催", "1)東京で開催"),
        ("残念 :(", "残念 :("),
        ("成立（注1)", "成立（注1)"),
        ("「『新法」成立", "「『新法』」成立"),
    ],
)
def test_brackets(text, closed):
    assert with_closed_brackets(text) == closed


@given(st.text("「」（）雨雪"))
def test_closing_removes_nothing_and_leaves_nothing_to_close(text):
    closed = with_closed_brackets(text)
    rest = iter(closed)
    assert all(character in rest for character in text)
    assert all(closed.count(closer) >= text.rstrip("「（").count(opener) for opener, closer in ("「」", "（）"))
    assert with_closed_brackets(closed) == closed


@pytest.mark.parametrize(("text", "tidy"), [("10 月 に 雨 、 雪", "10月に雨、雪"), ("서울 날씨", "서울 날씨")])
def test_spaces_go_only_in_scripts_that_have_none(text, tidy):
    assert without_added_spaces(text) == tidy
