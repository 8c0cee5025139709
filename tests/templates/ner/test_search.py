import pytest
from hypothesis import given
from hypothesis import strategies as st

from templates.ner.search import ScoredSpan, vote
from templates.ner.spans import CandidateSpans, LabelledSpan, VotedSpan, select
from templates.text.windows import Window
from templates.text.words import split_words


def entities(text, scored_spans, voters=1, nested=False):
    """Each word is one token: its first letter."""
    words = split_words(text, "en")
    spans = CandidateSpans(Window(words, [(ord(text[word.start]),) for word in words], 0, len(words) - 1), 3)
    scored = [
        ScoredSpan(0, place, *rest)
        for initials, *rest in scored_spans
        for place in spans.places_with(tuple(map(ord, initials)))
    ]
    return [(each.text, each.label) for each in select(text, vote(spans, scored, voters, nested), nested)]


@pytest.mark.parametrize(
    ("nested", "expected"),
    [(False, [("Bank of Japan", "ORG")]), (True, [("Bank of Japan", "ORG"), ("Japan", "LOC")])],
)
def test_overlaps_go_to_the_best_score_unless_nested(nested, expected):
    scored_spans = [("BoJ", "ORG", 0.9), ("J", "LOC", 0.8), ("BoJ", "LOC", 0.6)]
    assert entities("the Bank of Japan", scored_spans, nested=nested) == expected


def test_a_name_that_stands_twice_is_two_entities():
    assert entities("Paris and Paris", [("P", "LOC", 0.9)]) == [("Paris", "LOC")] * 2


def test_a_short_name_does_not_break_up_the_long_one():
    found = entities("Ann Lee came , Lee said", [("AL", "PER", 0.8), ("L", "PER", 0.9)])
    assert found == [("Ann Lee", "PER"), ("Lee", "PER")]


def test_an_entity_needs_half_of_the_votes_and_more_votes_beat_a_better_score():
    scored_spans = [("A", "PER", 0.99), *[("B", "LOC", 0.6)] * 3, *[("BC", "ORG", 0.99)] * 2]
    assert entities("Ann Bay City", scored_spans, voters=3) == [("Bay", "LOC")]


def test_an_entitys_text_is_the_slice():
    (entity,) = select("😀 New  York", [VotedSpan(1, 0.7, 2, 11, "LOC")], nested=False)
    assert (entity.text, entity.score) == ("New  York", 0.7)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=2).map(tuple), min_size=5, max_size=9))
def test_lookups_agree_with_the_list_of_all_candidates(tokens):
    words = split_words("a " * len(tokens), "en")
    spans = CandidateSpans(Window(words, tokens, 0, 3), 2, known=[LabelledSpan(2, 9, "PER")])
    for own in spans.at.values():
        assert spans.places_with(own) == sorted(place for place, other in spans.at.items() if other == own)
        for length in range(1, len(own) + 1):
            longer = (other for other in spans.at.values() if other[:length] == own[:length] != other)
            assert set(spans.next_tokens(own[:length])) == {other[length] for other in longer}
