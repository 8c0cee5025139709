import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.metrics.measurements import Measurements
from gen.tasks.loading import bare_task
from gen.tasks.qa.answers import Candidate, Reading, answer_from
from gen.tasks.qa.config import QaSettings
from gen.tasks.qa.rows import QaRow

ALL_ON = {"strip_punctuation": True, "drop_unclosed_bracket": True, "ascii_digits": True}


def answer(context, *candidates, none=0, question="", **settings):
    reading = Reading([Candidate(*each) for each in candidates or [(0, len(context), 1)]], none)
    measured = Measurements(threshold=settings.get("no_answer_threshold"))
    return answer_from(reading, QaRow(question=question, context=context), QaSettings(**settings), measured, "en")


@pytest.mark.parametrize(
    ("written", "text", "original"),
    [
        ("1945 (approx", "1945", "1945"),
        (", Delhi.", "Delhi", "Delhi"),
        ("१९४५", "1945", "१९४५"),
        ("(१९४५।", "1945", "१९४५"),
        ("India) Delhi", "Delhi", "Delhi"),
        ("東京」、", "東京", "東京"),
        *((text, text, text) for text in ["Delhi (India)", "-5", ".5", "50%", "...", "(", "१९४५ में"]),
    ],
)
def test_the_rules(written, text, original):
    found = answer(written, **ALL_ON)
    assert (found.text, written[found.start : found.end]) == (text, original)
    assert answer(written).text == written


@given(st.text("a7 (),.「」-", min_size=1).map(str.strip).filter(bool), st.integers(1, 9))
def test_what_the_rules_leave_is_a_slice(context, limit):
    found = answer(context, **ALL_ON, max_characters=limit)
    assert found.text == context[found.start : found.end].strip() != ""
    assert len(found.text) <= limit


def test_a_long_answer_gives_way_or_is_cut_at_a_word():
    assert answer("New York City", (0, 13, 0.7), (4, 8, 0.1), max_characters=10).text == "York"
    assert answer("New York City", max_characters=10).text == "New York"


def test_the_whole_context_for_given_questions():
    assert answer(" so so ", (1, 3, 1), question="Neutral", whole_context_for=["neutral"]).text == "so so"
    assert answer(" so so ", (1, 3, 1), question="negative", whole_context_for=["neutral"]).text == "so"


def test_no_answer_keeps_its_alternatives_and_each_text_comes_once():
    found = answer("a, a b", (0, 2, 0.2), (3, 4, 0.1), (5, 6, 0.05), none=0.6, n_best=3, strip_punctuation=True)
    assert (found.text, found.start, found.end, found.score) == ("", None, None, 0.6)
    assert [each.text for each in found.alternatives] == ["a", "b"]


@pytest.mark.parametrize(("wrongly_answered", "is_tuned"), [(12, False), (40, True)])
def test_the_threshold_moves_only_for_a_clear_gain_on_dev(wrongly_answered, is_tuned):
    rows = [QaRow(context="bal", answer="bal")] * 10 + [QaRow(context="bal")] * 50
    nones = [0.3] * (10 + wrongly_answered) + [0.9] * (50 - wrongly_answered)
    readings = [Reading([Candidate(0, 3, 1 - none)], none) for none in nones]
    assert (bare_task("qa").measure(rows, readings).threshold < 0.3) == is_tuned
