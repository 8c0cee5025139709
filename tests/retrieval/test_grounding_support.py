"""What a source supports: numbers by their value, and names in their other forms."""

import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kanjize import number2kanji

from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText

SAME_NUMBERS = {
    "en": [
        ["7", "seven", "７", "07"],
        ["25", "twenty-five", "twenty five"],
        ["105", "a hundred and five", "one hundred five"],
        ["1.5 million", "1,500,000", "1500000", "1.5 mln", "1.5m", "1 500 000", "one and a half million"],
        ["2.3 billion", "2.3bn", "2,300 mln", "two point three billion", "2,300,000,000"],
        ["12,000", "12k", "twelve thousand", "１２，０００"],
        ["3rd", "third"],
        ["21st", "twenty-first"],
        ["20%", "20 pct", "twenty percent", "20.0 per cent"],
        ["1.5", "1.50", "1,5"],
        ["24", "two dozen"],
        ["555-0100", "5550100"],
        ["3 pm", "15:00"],
        ["2024-03-05", "March 5, 2024", "5 Mar 2024", "2024/3/5"],
        ["Sept 9", "September 9th"],
        ["5 to 6 million", "5,000,000 to 6,000,000"],
    ],
    "ja": [
        ["7台", "七台", "７台"],
        ["17人", "十七人"],
        ["1万2000円", "12,000円", "一万二千円", "1.2万円", "1万2千円", "１２０００円"],
        ["1.13万人", "11300人"],
        ["1億2000万円", "1.2億円", "120,000,000円"],
        ["2024年", "二〇二四年", "令和6年", "24年"],
        ["3月5日", "三月五日", "03/05"],
        ["第3回", "第三回"],
        ["30%", "3割", "三十パーセント"],
        ["午後3時", "15時"],
    ],
    "de": [["1,5 Millionen", "1.500.000"], ["7", "sieben"]],
    "fr": [["21", "vingt et un"], ["1 500", "1500"]],
}
# The first supports the second.
SAME_THINGS = {
    "en": [
        ("Japanese", "Japan"),
        ("Japan", "Japanese"),
        ("France", "French"),
        ("Dutch", "Netherlands"),
        ("Britain", "U.K."),
        ("the United States", "US"),
        ("Asian", "Asia"),
        ("Europe", "European"),
        ("Germany", "Germans"),
        ("Orbit's", "Orbit"),
        ("Orbit", "Orbit's"),
        ("Democrats", "Democrat"),
        ("Müller", "Muller"),
        ("the Bank of Japan", "BOJ"),
        ("the Securities and Exchange Commission", "SEC"),
        ("IBM", "International Business Machines"),
        ("Friday", "Fri"),
        ("1,532,000", "1.5 million"),
        ("76.55 mln", "76 mln"),
        ("6.94", "6.9"),
        ("287", "about 300"),
        ("a dozen", "12"),
        ("a truck", "1 truck"),
        (".5 pct", "0.5%"),
        ("the 1990s", "90s"),
        ("Wal-Mart", "Walmart"),
        ("half", "50%"),
        ("1986 and 1987", "1986/87"),
    ],
    "ja": [
        ("東京都", "東京"),
        ("アメリカ", "米国"),
        ("イギリス", "英国"),
        ("参議院", "参院"),
        ("トヨタ自動車", "トヨタ"),
        ("ＮＨＫ", "NHK"),
        ("2万3,000人", "2万人以上"),
        ("三つ", "3件"),
        ("ふたり", "2人"),
        ("七月", "7月"),
        ("十分後", "10分後"),
    ],
    "ru": [("Москве", "Москва")],
}
DIFFERENT = {
    "en": [
        ("Australia", "Austria"),
        ("Australian", "Austrian"),
        ("Micron", "Microsoft"),
        ("Nigeria", "Niger"),
        ("Indiana", "India"),
        ("Slovakia", "Slovenia"),
        ("Christine", "Christopher"),
        ("Julia", "Julian"),
        ("Harris", "Harry"),
        ("intelligence", "Intel"),
        ("Acme Logistics", "Al"),
        ("help us", "America"),
        ("1,5", "15"),
        ("a truck", "1 plant"),
        ("15", "1,5"),
        ("1.5", "15"),
        ("1,500", "1.5"),
        ("seven", "six"),
        ("seven", "6"),
        ("7", "six"),
        ("twenty-five", "20"),
        ("1.5 million", "1.5 billion"),
        ("1.5 million", "2 million"),
        ("third", "fourth"),
        ("555-0100", "555-0199"),
        ("March 5", "April 5"),
    ],
    "ja": [
        ("東京都", "京都"),
        ("インドネシア", "インド"),
        ("オーストラリア", "オーストリア"),
        ("七台", "六台"),
        ("7台", "六台"),
        ("1万2000円", "2000円"),
        ("1万2000円", "1万3000円"),
        ("3人", "3万人"),
        ("九州", "9人"),
        ("千葉", "1000人"),
    ],
    "es": [("Mario", "Maria")],
}
FRAMES = {"ja": ("同社は{}と発表した。", "結果は{}に")}
FRAME = ("they told {} today", "news says {} again")


def cases(table):
    return [(language, *case) for language, own in table.items() for case in own]


def unsupported(language, in_source, in_target):
    source, target = FRAMES.get(language, FRAME)
    source = SourceText(source.format(in_source), language)
    return [word.text for word in Facts(language=language).unsupported(target.format(in_target), source)]


@pytest.mark.slow
@pytest.mark.parametrize("language", SAME_NUMBERS)
def test_each_spelling_of_a_number_supports_the_others(language):
    pairs = [(first, second) for group in SAME_NUMBERS[language] for first in group for second in group]
    assert [pair for pair in pairs if unsupported(language, *pair)] == []


@pytest.mark.parametrize("language", SAME_NUMBERS)
def test_each_spelling_of_a_number_needs_support(language):
    spellings = [spelling for group in SAME_NUMBERS[language] for spelling in group]
    assert [spelling for spelling in spellings if not unsupported(language, "", spelling)] == []


@pytest.mark.parametrize(("language", "in_source", "in_target"), cases(SAME_THINGS))
def test_another_form_is_supported(language, in_source, in_target):
    assert unsupported(language, in_source, in_target) == []
    assert unsupported(language, "", in_target)


@pytest.mark.parametrize(("language", "in_source", "in_target"), cases(DIFFERENT))
def test_a_similar_name_or_another_number_is_not_supported(language, in_source, in_target):
    assert unsupported(language, in_source, in_target)


@pytest.mark.parametrize(
    ("language", "text"),
    [("en", "one of the first, a second try, hundreds more"), ("ja", "一部で十分な一般の人が一緒に数十人")],
)
def test_words_that_only_look_like_numbers_need_no_support(language, text):
    assert unsupported(language, "", text) == []


@given(st.integers(2, 10**13))
def test_any_number_in_kanji_has_its_value(number):
    assert unsupported("ja", f"{number2kanji(number)}円", f"{number:,}円") == []
    assert unsupported("ja", f"{number}円", f"{number2kanji(number)}円") == []
    assert unsupported("ja", f"{number2kanji(number)}円", f"{number + 1}円")


@given(st.lists(st.sampled_from([*"019３.,-:万億十七割 ", "9" * 60, "million", "two ", " and a half", "\0", "\ud800"])))
def test_any_text_supports_itself(pieces):
    text = "".join(pieces)
    assert Facts(language="en").unsupported(text, SourceText(text, "en")) == []


def made_up_rows(language, count, seed):
    """Correct targets that spell a firm's number and its country or partner differently from their sources."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        numbers = rng.sample(rng.choice(SAME_NUMBERS[language]), 2)
        things = rng.choice(SAME_THINGS[language])
        if language == "ja":
            firm = rng.choice(["田中", "鈴木", "佐藤", "高橋", "伊藤", "渡辺"])
            rows.append(
                (f"{firm}商店は{things[0]}について、{numbers[0]}と発表した。", f"{firm}商店、{things[1]}で{numbers[1]}")
            )
        else:
            firm = rng.choice(["Orbit", "Norvik", "Zesuti", "Helio", "Quanta", "Vexor"])
            source = f"{firm} said it is closing {numbers[0]} with {things[0]} soon."
            rows.append((source, f"{firm} closes {numbers[1]} with {things[1]}"))
    return rows


@pytest.mark.slow
@pytest.mark.parametrize(("language", "case"), [("en", str), ("en", str.lower), ("en", str.upper), ("ja", str)])
def test_grounding_alters_and_flags_no_correct_prediction(language, case):
    train = [(source, case(target)) for source, target in made_up_rows(language, 300, seed=0)]
    facts = Facts.learn(train, language, language)
    rows = [(SourceText(source, language), case(target)) for source, target in made_up_rows(language, 400, seed=1)]
    assert [target for source, target in rows if facts.grounded(target, source) != target] == []
    # The same measure finds the targets of other rows, so it does not pass by flagging nothing.
    shifted = pairwise(rows)
    assert sum(facts.grounded(target, source) != target for (source, _), (_, target) in shifted) > 380
