import pytest

from gen.tasks.ner.rows import EntitySpan
from gen.tasks.ner.task import elected

TEXT = "Ann Lee in Rome"


def found(*runs):
    votes = [
        (weight, [EntitySpan(start=a, end=b, label=label, score=0.9) for a, b, label in spans])
        for weight, spans in runs
    ]
    return [(span.text, span.label, pytest.approx(span.score)) for span in elected(TEXT, votes, nested=False)]


def test_an_entity_needs_half_of_the_weight():
    person, place = (0, 7, "PER"), (11, 15, "LOC")
    assert found((0.4, [person, place]), (0.3, [person]), (0.3, [(0, 3, "PER")])) == [("Ann Lee", "PER", 0.63)]
    assert found((0.5, [person]), (0.5, [(4, 7, "PER"), place]))[-1] == ("Rome", "LOC", 0.45)
