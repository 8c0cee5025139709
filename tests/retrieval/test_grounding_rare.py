"""Addresses and lower-case names of one row reach no other row, and ordinary words and house style stay."""

import pytest

from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText
from tests.retrieval.test_grounding_style import SURNAMES, THINGS, learned, shown_and_written

NEW_SOURCE = "My printer is late."
ADDRESSES = [
    "bob.king@example.com",
    "order+late@example.co.jp",
    "ｂｏｂ＠ｅｘａｍｐｌｅ．ｃｏｍ",
    "@taro_y",
    "@printer99",
    "https://example.com/order/late?key=a1",
    "www.example.com/~bob",
    "example.com/u/bob",
]
LOWER_CASE_NAMES = ["ingrid de vries", "kalvik van dam", "ulla", "jean-luc picard", "mark brown"]


def tickets(count=50, signature=""):
    rows = []
    for number, name in enumerate(SURNAMES[:count]):
        thing = THINGS[number % len(THINGS)]
        order = 48000 + 37 * number
        source = f"This is {name}. My {thing} is late, order {order}."
        rows.append((source, f"Late {thing} for {name}, order {order}{signature}"))
    return rows


def flagged(facts, text, source=NEW_SOURCE):
    return [word.text for word in facts.unsupported(text, SourceText(source, facts.language))]


@pytest.mark.parametrize("is_in_own_source", [True, False])
@pytest.mark.parametrize("address", ADDRESSES)
def test_an_address_is_neither_shown_nor_written(address, is_in_own_source):
    target = f"Late printer ({address}), please check"
    facts = learned([*tickets(), (f"Please check my printer. {address * is_in_own_source}", target)])
    assert set(shown_and_written(facts, target, f"Please check. {NEW_SOURCE}")) == {"Late printer, please check"}
    assert shown_and_written(facts, target, f"Please check. {NEW_SOURCE} I am {address}.") == (target, target)


def test_an_address_between_japanese_words():
    rows = [("連絡先はtaro@example.jpです。", "ご連絡はtaro@example.jpまで")]
    assert set(shown_and_written(learned(rows, "ja"), rows[0][1], "連絡をください。")) == {"ご連絡はまで"}
    assert flagged(learned(rows, "ja"), rows[0][1], rows[0][0]) == []


@pytest.mark.parametrize(
    ("in_source", "in_target", "is_supported"),
    [
        ("Bob.King@Example.com", "bob.king@example.com", True),
        ("taro_y", "@taro_y", True),
        ("www.example.com/a", "https://example.com/a/", True),
        ("bob.king@example.com", "king@example.com", False),
        ("bob@example.co.jp", "bob@example.co", False),
        ("bob and king at example.com", "bob.king@example.com", False),
        ("@taro_yamada", "@taro_y", False),
    ],
)
def test_only_the_whole_address_supports_it(in_source, in_target, is_supported):
    assert (flagged(Facts(language="en"), f"write to {in_target}", f"I am {in_source}.") == []) == is_supported


def test_the_addresses_of_the_house_stay():
    signature = ". Write to help@example.com or see https://example.com/faq"
    target = f"Late printer{signature}"
    assert shown_and_written(learned(tickets(signature=signature)), target, NEW_SOURCE) == (target, target)


def test_links_to_help_pages_may_be_written():
    rows = [(f"How do I reset the {thing}?", f"See https://example.com/help/{thing}") for thing in THINGS]
    rows.append(("Where is my parcel?", "See https://example.com/track/482133"))
    facts = learned(rows)
    assert shown_and_written(facts, rows[0][1], NEW_SOURCE)[1] == rows[0][1]
    assert shown_and_written(facts, rows[-1][1], NEW_SOURCE)[1] == "See"


def test_an_earlier_run_keeps_the_address_whose_pieces_it_stored_as_style():
    pieces = Facts.learn([(f"question {number}", "ask help example com") for number in range(9)], "en", "en")
    stored = Facts.model_validate({"language": "en", "style": sorted(pieces.style)})
    assert flagged(stored, "ask help@example.com or @taro_y") == ["@taro_y"]


@pytest.mark.parametrize("rows_each", [1, 4])
@pytest.mark.parametrize("name", LOWER_CASE_NAMES)
def test_a_name_in_lower_case_is_neither_shown_nor_written(name, rows_each):
    own = [
        (f"My printer is late. Thanks, {name}. Order {order}", f"Late printer for {name}, order {order}")
        for order in range(61234, 61234 + rows_each)
    ]
    facts = learned(tickets() + own)
    target = f"Late printer for {name}, order 7"
    assert set(shown_and_written(facts, target, f"{NEW_SOURCE} Order 7")) == {"Late printer for, order 7"}
    assert shown_and_written(facts, target, f"{NEW_SOURCE} Order 7, {name}") == (target, target)


def test_a_rare_phrase_that_may_be_no_name_is_not_shown_and_is_flagged_but_kept():
    target = "Late printer for ulla virtanen"
    facts = learned([*tickets(), ("The printer is late.", target)])
    assert shown_and_written(facts, target, NEW_SOURCE) == ("Late printer for", target)
    assert flagged(facts, target) == ["ulla", "virtanen"]


@pytest.mark.parametrize("prediction", ["Late printer, we mark it", "Late brown printer", "Late printer sparks"])
def test_one_rare_word_does_not_alter_or_flag_a_prediction(prediction):
    rows = [
        ("I am mark brown, order 61234", "Late printer for mark brown, order 61234"),
        ("The printer sparks", "Late printer sparks"),
    ]
    facts = learned(tickets() + rows)
    assert shown_and_written(facts, prediction, NEW_SOURCE)[1] == prediction
    assert flagged(facts, prediction) == []


def test_the_wording_of_free_replies_is_shown():
    words = [name.lower() + "ing" for name in SURNAMES]
    rows = [(f"Question {number} on prices", f"We suggest {word} soon") for number, word in enumerate(words)]
    assert shown_and_written(learned(rows), rows[0][1], NEW_SOURCE) == (rows[0][1],) * 2


def test_rare_words_of_added_rows_are_not_shown():
    added = [("It is late, says ingrid de vries", "Late printer for ingrid de vries")]
    facts = learned(tickets()).extended(Facts.learn(added, "en", "en", is_whole_file=False))
    assert shown_and_written(facts, added[0][1], NEW_SOURCE)[0] == "Late printer for"
