"""Names that are made of common words are recognised by the word that follows them, or by their position."""

from itertools import product

import pytest

from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText

FIRMS = ["".join(letters) for letters in product("BDGKMP", "aeiou", ["lvik", "rtex"])]
SOURCE = SourceText("Today Zesuti Optics Inc said that it buys a mill.", "en")


def learned(case):
    rows = [
        (f"Today {firm} Inc said that the general medical unit buys a mill.", case(f"{firm} inc buys mill"))
        for firm in FIRMS
    ]
    rows += [(f"Today the {firm} unit buys a mill.", case(f"{firm} unit buys mill")) for firm in FIRMS[:3]]
    rows += [(f"Today {firm} buys a mill.", case(f"{firm} buys mill")) for firm in FIRMS]
    return Facts.learn(rows, "en", "en")


@pytest.mark.parametrize("case", [str.lower, str.title])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("general medical inc buys mill", ["general", "medical"]),
        ("zesuti medical buys mill", ["medical"]),
        ("zesuti optics inc buys mill", []),
        ("zesuti unit buys mill", []),
        ("zesuti buys general medical mill", []),
        ("zesuti general: buys mill", []),
    ],
)
def test_unsupported_words_before_a_marker_are_a_name(case, text, names):
    facts = learned(case)
    assert [word.text for word in facts.unsupported(case(text), SOURCE)] == names
    assert facts.grounded(case(text), SOURCE).lower().split() == [word for word in text.split() if word not in names]


def test_where_capitals_mark_names_a_word_without_one_is_no_name():
    assert learned(str.lower).unsupported("Zesuti medical buys mill", SOURCE) == []


def learned_from_headlines(headline):
    firms = [f"{firm}{ending}" for firm in FIRMS for ending in ("a", "o", "us", "en")]
    rows = [(f"Today {firm} said that a general charter is higher.", headline.format(firm.lower())) for firm in firms]
    rows += [(f"Today General Charter and {firm} agreed.", "general charter agrees") for firm in firms[:5]]
    rows += [(f"Today {firm} had a higher profit.", "higher profit seen") for firm in firms[:5]]
    return Facts.learn(rows, "en", "en")


def test_where_targets_start_with_names_a_first_word_that_is_often_in_names_needs_support():
    facts = learned_from_headlines("{} rises")
    assert [word.text for word in facts.unsupported("charter rises", SOURCE)] == ["charter"]
    assert facts.unsupported("charter rises", SourceText("The charter rose.", "en")) == []
    assert facts.unsupported("higher profit", SOURCE) == []
    assert facts.unsupported("zesuti charter", SOURCE) == []
    assert learned_from_headlines("rise at {}").unsupported("charter rise", SOURCE) == []


def test_a_marker_that_is_also_a_part_of_names_is_checked_like_other_words():
    rows = [(f"Today {firm} Systems Inc said that it buys.", f"{firm.lower()} systems inc buys") for firm in FIRMS]
    rows += [("The systems of the mill failed.", f"mill systems fail {number}") for number in range(9)]
    facts = Facts.learn(rows, "en", "en")
    assert [word.text for word in facts.unsupported("zesuti systems inc buys", SOURCE)] == ["systems"]
