"""A part of a code and another currency are repaired or flagged, and correct uses of a number are left alone."""

import pytest

from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText

FACTS = Facts.learn([("where is order 48213", "about order 48213")], "en", "en")


def checked(in_source, in_prediction, facts=FACTS):
    """The words of a prediction after its repair, and whether it then gets a warning."""
    source = SourceText(f"it is about {in_source}, thanks", "en")
    text = facts.repaired(f"about {in_prediction}", source)
    return text.removeprefix("about "), bool(facts.unsupported(text, source))


@pytest.mark.parametrize(
    ("in_source", "damaged", "whole"),
    [
        ("order 4471-2290-118", "4471-2290", "4471-2290-118"),
        ("order 4471-2290-118", "#4471", "#4471-2290-118"),
        ("order a-4471-x", "a-4471", "a-4471-x"),
        ("Invoice no. 4471-X", "No 4471", "No 4471-X"),
        ("注文番号は４４７１－２２９０－１１８", "4471-2290", "4471-2290-118"),
        ("¥5000", "$5000", "¥5000"),
        ("￥5,000", "$5000", "¥5000"),
        ("19.99 €", "$19.99", "€19.99"),
    ],
)
def test_what_is_certain_is_repaired(in_source, damaged, whole):
    assert checked(in_source, damaged) == (whole, False)


@pytest.mark.parametrize(
    ("in_source", "damaged"),
    [
        ("order ab-77123", "77123"),
        ("order 4471-2290-118", "2290-118"),
        ("parcel 4471-2290-118", "4471-2290"),
        ("order 4471-2290-118 and order 4471-2290-119", "4471-2290"),
        ("5000円", "$5000"),
        ("5000 euros", "$5000"),
        ("order 19622", "#62622"),
        ("order 70001", "700001"),
    ],
)
def test_what_is_doubtful_is_flagged(in_source, damaged):
    assert checked(in_source, damaged) == (damaged, True)


@pytest.mark.parametrize(
    ("in_source", "correct"),
    [
        ("the 1986-87 season", "1986"),
        ("case 1886-87", "1886"),
        ("order 2024-03-05", "2024-03"),
        ("a 3-1 win", "3"),
        ("order 5000-6000 units", "5000"),
        ("order 51234/51235/51240", "51234"),
        ("order 5000-ton ships", "5000"),
        ("a 1200-MW plant", "1200"),
        ("a boeing 747-400", "747"),
        ("zip 12345-6789", "12345"),
        ("number +1-555-123-4567", "555-123-4567"),
        ("order 4471-2290-118", "4471 2290 118"),
        ("order 4471-2290-118 of batch 4471-2290", "4471-2290"),
        ("5000 dlrs", "$5000"),
        ("5000 each", "$5000"),
        ("¥5000 or $5000", "$5000"),
        ("€5000, or as many dollars", "$5000"),
        ("5000円", "¥5000"),
    ],
)
def test_a_correct_prediction_is_left_alone(in_source, correct):
    assert checked(in_source, correct) == (correct, False)


def test_codes_may_be_shortened_where_the_training_targets_do_so():
    rows = [(f"where is order {number}-1", f"about order {number}") for number in range(48213, 48218)]
    assert checked("order 22302-1", "22302", Facts.learn(rows, "en", "en")) == ("22302", False)
    assert checked("order 22302-1", "22302") == ("22302-1", False)


def test_an_earlier_run_only_flags_a_part_of_a_code():
    assert checked("order 22302-1", "22302", Facts.model_validate({"language": "en"})) == ("22302", True)
