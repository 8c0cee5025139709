import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.grounding import words
from retrieval.grounding.facts import Facts
from retrieval.grounding.gate import Gate, Offer
from retrieval.grounding.words import SourceText, target_words, without
from tests import toy

FIRMS = ["Norvik", "Acme", "Orbit", "Zeta", "Helio", "Quanta"]
NEWS = [(f"Today {firm} said it will close {n} plants.", f"{firm} to close {n} plants") for n, firm in enumerate(FIRMS)]


def grounded(rows, target, source, language="en", source_language=None):
    facts = Facts.learn(rows, language, source_language or language)
    facts = Facts.model_validate_json(facts.model_dump_json())
    return facts.grounded(target, SourceText(source, source_language or language))


@pytest.mark.parametrize("case", [str, str.lower, str.upper, str.title])
def test_names_and_numbers_go_in_whatever_case_the_targets_are(case):
    rows = [(source, case(target)) for source, target in NEWS]
    assert grounded(rows, case("Norvik to close 3 plants"), "A zinc smelter will close.") == case("to close plants")
    assert grounded(rows, case("Norvik to close 3 plants"), "NORVIK's 3 smelters") == case("Norvik to close 3 plants")


@pytest.mark.parametrize("rows", [[], NEWS])
def test_a_name_that_no_training_row_has_goes_too(rows):
    assert grounded(rows, "Vexor to close 12,500.5 plants in Oslo", "It has 12500.5") == "to close 12,500.5 plants in"


@pytest.mark.parametrize(
    ("language", "rows", "target", "source", "shown"),
    [
        ("ja", [], "東京で３人が重傷、大阪でも二人", "大阪府で3人がけが", "で３人が重傷、大阪でも人"),
        ("ru", [("Завод Норвик закрыт", "норвик закрывает завод")], "норвик закрывает 3 цеха", "Цех", "закрывает цеха"),
        ("hi", [(f"{c} में आज वर्षा", f"{c} में वर्षा") for c in ("पटना", "आगरा")], "पटना में वर्षा ३", "आगरा में वर्षा", "में वर्षा"),
        ("zh", [(f"今天{city}下大雨", f"{city}大雨") for city in ("北京", "上海")], "北京大雨", "广州下大雨", "大雨"),
    ],
)
def test_other_scripts(language, rows, target, source, shown):
    assert grounded(rows, target, source, language) == shown


def test_what_replies_always_give_is_style_and_one_order_is_not():
    rows = [(f"Where is order {n}?", f"Order {n} is late. Please call 5550100 or ask Maria") for n in range(700, 704)]
    shown = grounded(rows, rows[0][1], "My parcel is lost")
    assert shown == "Order is late. Please call 5550100 or ask Maria"


def test_style_of_eight_rows_among_many_is_kept_and_a_firm_that_some_articles_omit_is_not():
    rows = [(f"Then Firm{n} bought a {word}", f"Firm{n} buys {word}") for n, word in enumerate(toy.WORDS * 20)]
    rows += [(f"Help with {n}", "please call 5550100") for n in range(8)]
    rows += [(f"The results of {n}", "Norvik has results") for n in range(4)] + [NEWS[0]]
    assert grounded(rows, "Norvik says call 5550100", "Help") == "says call 5550100"


def test_a_translated_name_is_shown_where_its_original_stands():
    cities = [("Tokyo", "東京", 9), ("Osaka", "大阪", 9), ("Kyoto", "京都", 1)]
    rows = [(f"It rains in {name} on day {n}", f"{ja}は雨です") for name, ja, days in cities for n in range(days)]
    assert (
        grounded(rows, "東京と大阪と京都は雨です", "Snow falls in Tokyo and Kyoto", "ja", "en")
        == "東京とと京都は雨です"
    )


def test_further_rows_teach_new_style_and_unteach_nothing():
    more = [(f"Help with {n}", "Norvik: call 5550199") for n in range(3)]
    facts = Facts.learn(NEWS, "en", "en").extended(Facts.learn(more, "en", "en"))
    assert facts.grounded("Norvik: call 5550199", SourceText("Help", "en")) == "call 5550199"


def test_the_stored_form_holds_no_word():
    assert "norvik" not in Facts.learn(NEWS, "en", "en").model_dump_json().lower()


@given(st.text(st.sampled_from("aB3 .,-'s(東京で)\n\0３़ँ"), max_size=30), st.sampled_from(["en", "ja"]), st.randoms())
def test_words_lie_in_their_text_and_deleting_some_keeps_the_others(text, language, rng):
    found = target_words(text, language)
    assert [words.folded(text[word.start : word.end]) for word in found] == [word.text for word in found]
    deleted = [word for word in found if rng.random() < 0.5]
    left = iter(without(text, deleted))
    kept = "".join(text[word.start : word.end] for word in found if word not in deleted and word.text != "s")
    assert all(character in left for character in kept)
    assert len(without(text, deleted)) <= len(text) - sum(word.end - word.start for word in deleted)


@given(st.text(st.sampled_from("aB3 .,-"), max_size=30))
def test_ascii_is_split_as_any_text_is(text):
    assert words.spaced_words(text) == words.spaced_words(f"{text} —")


def offers(count, seed=0):
    """A neighbour with a high score has the true target, and any other has nothing of it."""
    rng = random.Random(seed)
    for _ in range(count):
        target, other, source = (" ".join(rng.sample(toy.WORDS, 4)) for _ in range(3))
        yield Offer(source, [target, other], [rng.uniform(20, 30), rng.uniform(1, 4)]), target


def test_the_gate_passes_the_neighbours_that_have_helped():
    gate = Gate.learn(offers(100), "en", "en")
    assert all(gate.passed(offer) == [target] for offer, target in offers(20, seed=1))


def test_few_rows_fit_no_gate_and_neighbours_that_are_all_alike_pass():
    assert Gate.learn(offers(20), "en", "en") is None
    alike = [(offer._replace(targets=[target, target]), target) for offer, target in offers(100)]
    gate = Gate.learn(alike, "en", "en")
    assert all(gate.passed(offer) == offer.targets for offer, _ in alike)


def test_a_customer_whom_only_one_reply_names_is_not_shown():
    rows = [
        (f"where is my {word}", f"Dear {name}, it is on its way") for name, word in zip(FIRMS, toy.WORDS, strict=False)
    ]
    assert grounded(rows, rows[0][1], "where is it") == "Dear, it is on its way"


def test_a_number_that_targets_work_out_is_not_shown_and_may_be_written():
    facts = Facts.learn([(f"{n} plus 100", str(n + 100)) for n in range(1, 20)], "en", "en")
    source = SourceText("7 plus 100", "en")
    assert (facts.grounded("107", source), facts.invented("107", source)) == ("", [])
    assert Facts.learn(NEWS, "en", "en").invented("107", source)
