"""House style needs many unrelated rows, and the names and numbers of single rows are kept out of the others."""

import random
from itertools import product

import pytest

from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText, without

SURNAMES = ["".join(parts) for parts in product(["Ka", "Mo", "Zu", "Ve", "Ti"], "lrnd", ["vik", "sto", "bek"])]
JAPANESE_NAMES = [
    *["田中", "鈴木", "佐藤", "高橋", "伊藤", "渡辺", "山本", "中村", "小林", "加藤"],
    *["吉田", "山田", "松本", "井上", "木村", "林", "森", "原", "東", "関"],
    *["谷", "泉", "岡", "星", "辻", "ミュラー", "スミス", "ゾルゲン", "勅使河原", "五十嵐"],
]
THINGS = ["printer", "laptop", "router", "monitor", "phone", "cable", "camera"]
JAPANESE_THINGS = ["印刷機", "電話", "画面", "電池", "時計", "椅子", "財布"]
TEMPLATES = [
    "Dear {}, we will replace your {}. Please call 555-0100. Regards, Maria",
    "{}, we will replace your {}. Please call 555-0100. Regards, Maria",
    "We will send {} a new {}. Please call 555-0100. Regards, Maria",
]
JAPANESE_TEMPLATE = "{}様、{}を交換します。0120-555-010へお電話ください。担当の長谷川より"
NEW_SOURCE = "My printer is broken."
TWO = 132920075140404  # the digest of `two`, which earlier runs stored as a common word


def replies(values, template, rows_each=4, sources_each=1):
    """Each value is in `rows_each` targets, and in the sources of the first `sources_each` of them."""
    rng = random.Random(0)
    rows = []
    for value, turn in product(values, range(rows_each)):
        thing = rng.choice(THINGS)
        opening = f"This is {value} again. " if turn < sources_each else ""
        rows.append((f"{opening}My {thing} broke after {len(rows)} days.", template.format(value, thing)))
    return rows


def shown_and_written(facts, target, source):
    """What the model is shown of a neighbour's target, and what is left of it as a prediction at k=0."""
    source = SourceText(source, facts.language)
    return facts.grounded(target, source), without(target, facts.borrowed(target, source))


def learned(rows, language="en"):
    return Facts.model_validate_json(Facts.learn(rows, language, language).model_dump_json())


@pytest.mark.slow
@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("case", [str, str.lower])
@pytest.mark.parametrize(("customers", "rows_each"), [(30, 4), (6, 4), (10, 12), (60, 20)])
def test_a_customer_is_neither_shown_nor_written_and_the_signature_is(template, case, customers, rows_each):
    names = SURNAMES[:customers]
    facts = learned([(case(source), case(target)) for source, target in replies(names, template, rows_each)])
    for name in names:
        target = case(template.format(name, "printer"))
        for text in shown_and_written(facts, target, case(NEW_SOURCE)):
            assert case(name) not in text
            assert text.endswith(case("printer. Please call 555-0100. Regards, Maria"))
        assert shown_and_written(facts, target, case(f"{NEW_SOURCE} {name}")) == (target, target)


@pytest.mark.parametrize("sources_each", [0, 1, 4])
@pytest.mark.parametrize(
    ("template", "values"),
    [
        (TEMPLATES[0], SURNAMES[:30]),
        ("Dear Mr. {}, your {} is on its way.", SURNAMES[:30]),
        ("Dear {}, your {} is on its way.", [f"{a} {b}" for a, b in zip(SURNAMES[:30], SURNAMES[30:], strict=True)]),
        ("Order {} with your {} is late.", [str(48000 + 37 * number) for number in range(30)]),
        ("We will ring {} about your {}.", [f"090-{1200 + number}-{7700 + number}" for number in range(30)]),
    ],
)
def test_it_makes_no_difference_how_many_of_its_sources_have_a_value(template, values, sources_each):
    facts = learned(replies(values, template, sources_each=sources_each))
    for value in values:
        for text in shown_and_written(facts, template.format(value, "printer"), NEW_SOURCE):
            assert not any(part in text for part in value.replace("-", " ").split())


@pytest.mark.parametrize("sources_each", [0, 1])
def test_japanese_customers_whether_or_not_the_dictionary_knows_them(sources_each):
    rows = []
    for name, turn in product(JAPANESE_NAMES, range(4)):
        thing = JAPANESE_THINGS[len(rows) % 7]
        opening = f"{name}と申します。" if turn < sources_each else ""
        rows.append((f"{opening}{thing}が{len(rows)}日で壊れました。", JAPANESE_TEMPLATE.format(name, thing)))
    facts = learned(rows, "ja")
    for name in JAPANESE_NAMES:
        target = JAPANESE_TEMPLATE.format(name, "電池")
        assert set(shown_and_written(facts, target, "電池が壊れました。")) == {JAPANESE_TEMPLATE.format("", "電池")}
        assert shown_and_written(facts, target, f"{name}です。電池が壊れました。") == (target, target)


def test_a_customer_in_freely_worded_replies_is_not_style():
    rng = random.Random(0)
    words = [name.lower() + "ing" for name in SURNAMES]
    rows = [
        (source, "We {} {} {} soon".format(rng.choice(words), target.split()[1].strip(","), rng.choice(words)))
        for source, target in replies(SURNAMES[:12], TEMPLATES[0], rows_each=10)
    ]
    facts = learned(rows)
    for name in SURNAMES[:12]:
        assert shown_and_written(facts, f"We thank {name} again", NEW_SOURCE) == ("We thank again",) * 2


def test_rows_about_one_order_count_as_one():
    others = [(f"Question {number} on prices", "Please see our list") for number in range(100)]
    related = [(f"Message {number} on order 48213", "We asked Kalvik about this") for number in range(20)]
    unrelated = [(f"Message {number} on an order", "We asked Kalvik about this") for number in range(20)]
    assert "Kalvik" not in shown_and_written(learned(others + related), related[0][1], NEW_SOURCE)[0]
    assert "Kalvik" in shown_and_written(learned(others + unrelated), related[0][1], NEW_SOURCE)[0]


def test_a_default_greeting_and_words_that_open_sentences_stay():
    rows = replies(SURNAMES[:15], TEMPLATES[0]) + replies(["Customer"], TEMPLATES[0], 60, sources_each=0)
    rows += [(f"Is the {thing} in stock?", f"Unfortunately the {thing} is sold out") for thing in THINGS[:4]]
    facts = learned(rows)
    for target in (TEMPLATES[0].format("Customer", "printer"), "Unfortunately the printer is sold out"):
        assert shown_and_written(facts, target, NEW_SOURCE) == (target, target)


def test_a_handful_of_rows_is_no_style_and_what_no_source_ever_gives_is_not_deleted():
    rows = replies(SURNAMES[:30], TEMPLATES[0])
    rows += [(f"How do I reset the {thing}?", "Please open Settings first") for thing in THINGS[:5]]
    assert shown_and_written(learned(rows), rows[-1][1], NEW_SOURCE) == ("Please open first", rows[-1][1])


def test_a_few_added_rows_of_one_customer_are_no_style():
    added = replies(["Kalvik"], TEMPLATES[0], sources_each=0)
    facts = Facts(language="en").extended(Facts.learn(added, "en", "en", is_whole_file=False))
    assert not any("Kalvik" in text for text in shown_and_written(facts, added[0][1], NEW_SOURCE))


def test_a_name_that_many_sources_mention_or_that_no_row_has_is_flagged_and_not_deleted():
    rows = [(f"Then {firm} sold a mine, a paper in Tokyo said.", f"{firm} sells mine") for firm in SURNAMES[:20]]
    facts = learned([*rows, ("Shares fell in Tokyo today.", "Shares fall in Tokyo")])
    source = SourceText("A firm sells a mine.", "en")
    text = "Kalvik sells mine in Tokyo to Vexor"
    assert [word.text for word in facts.unsupported(text, source)] == ["kalvik", "tokyo", "vexor"]
    assert [word.text for word in facts.borrowed(text, source)] == ["kalvik"]


@pytest.mark.parametrize("language", ["en", "ja"])
def test_answers_and_translations_that_no_source_spells_are_not_deleted(language):
    rows = [(f"where is shop {number}", f"It is in {name} today") for number, name in enumerate(SURNAMES)]
    facts = Facts.learn(rows, "en", language)
    assert facts.borrowed(rows[0][1], SourceText(rows[0][0], language)) == []


def test_facts_that_an_earlier_run_stored_keep_their_style():
    pieces = Facts.learn([(f"help {number}", "call 555 or 0100") for number in range(9)], "en", "en")
    number_word = Facts.learn([("we need two days", "two days")] * 2, "en", "en")
    assert number_word.grounded("wait two days", SourceText("help", "en")) == "wait days"
    stored = {"language": "en", "style": sorted(pieces.style), "common": [TWO]}
    text = "call 555-0100 within two days"
    assert Facts.model_validate(stored).grounded(text, SourceText("help", "en")) == text
