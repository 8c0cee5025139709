"""Names that are made of common words are recognised by the word that follows them."""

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
