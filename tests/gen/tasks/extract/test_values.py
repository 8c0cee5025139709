import pytest

from gen.tasks.extract.values import ValueFinder, same_value, value_edges
from templates.text.words import cut_words, split_words


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("From ＡＣＭＥ\n ltd, to Acme Ltd.", "Acme Ltd", ["ＡＣＭＥ\n ltd", "Acme Ltd"]),
        ("ｶﾞｽ会社の佐藤 花子です", "ガス会社", ["ｶﾞｽ会社"]),
        ("ｶﾞｽ会社の佐藤 花子です", "佐藤花子", ["佐藤 花子"]),
        ("ガス", "カ", []),
        ("Annual, Joanne", "Ann", []),
        ("Total RM57.80 at 7pm", "57.8", ["57.80"]),
        ("Total RM57.80 at 7pm", "7", ["7"]),
        ("1.50 or 8:15 or 1 2", "50", []),
        ("1.50 or 8:15 or 1 2", "12", []),
        ("1.50 or 8:15 or 1 2", "8", []),
        ("$11,200.50", "1.12005E+04", ["11,200.50"]),
        ("$11,200.50", "11 200,50", ["11,200.50"]),
        ("a table for seven", "7", ["seven"]),
        ("$1.5 million", "1500000", ["1.5 million"]),
        ("合計 １万２０００円", "¥12,000", ["１万２０００"]),
        ("差額は▲1,200円", "-1200", ["▲1,200"]),
        ("due on Tuesday, March 5th, 2024 at 9", "2024-03-05", ["March 5th, 2024"]),
        ("発行日は令和6年3月5日です", "2024/3/5", ["令和6年3月5日"]),
        ("発行日２０２４年３月５日、期限", "2024-03-05", ["２０２４年３月５日"]),
        ("DATE:28/01/18 10:15", "2018-01-28", ["28/01/18"]),
        ("05/03/2024", "2024-03-05", ["05/03/2024"]),
        ("due 25 March 2024", "45376", ["25 March 2024"]),
        ("45,376 by 25 March 2024", "45376", ["45,376"]),
        ("15 March 2024", "2024-03-05", []),
    ],
)
def test_a_value_is_found_in_any_spelling_but_not_inside_another(text, value, found):
    language = "en" if text.isascii() else "ja"
    assert [text[start:end] for start, end in ValueFinder(text, language).places(value)] == found
    assert all(same_value(value, spelling, language) for spelling in found)


@pytest.mark.parametrize(
    ("first", "second"),
    [("$5", "€5"), ("5", "-5"), ("1.50", "150"), ("8", "8:00"), ("03/05/2024", "05/03/2024"), ("A.B", "AB"), ("0", "")],
)
def test_different_values_stay_different(first, second):
    assert not same_value(first, second, "en")


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("2024年3月1日付で", "2024-03-01", "2024年3月1日"),
        ("令和六年三月一日付で", "令和六年三月一日", "令和六年三月一日"),
        ("1日分を", "1日", "1日"),
        ("3万円台の", "3万円", "3万円"),
        ("3月末締め", "3月", "3月"),
        ("株式会社神様より", "株式会社神", "株式会社神"),
        ("株式会社内田洋行", "内田洋行", "内田洋行"),
    ],
)
def test_a_japanese_value_is_whole_words_whatever_follows_it(text, value, found):
    ((start, end),) = ValueFinder(text, "ja").places(value)
    starts, ends = zip(*cut_words(split_words(text, "ja"), value_edges(text)), strict=True)
    assert (text[start:end], start in starts, end in ends) == (found, True, True)
