import pytest

from gen import GenError
from gen.datasets.fields import FieldMap
from gen.io.objects import read_objects
from gen.io.records import BadRows
from gen.tasks.seq2seq.rows import Seq2SeqRow


def stream(rows, renamed, needed=("source", "target")):
    return [row for _, row in BadRows().without(FieldMap(Seq2SeqRow, needed, renamed).rows(read_objects(rows)))]


@pytest.mark.parametrize(
    ("fields", "renamed"),
    [
        ({"article": "a", "headline": "b"}, {"source": "article", "target": "headline"}),
        ({"source": "a", "target": "b"}, {"source": "article", "target": "headline"}),
        ({"source": "Reuters", "article": "a", "target": "b"}, {"source": "article"}),
        ({"source": "b", "target": "a"}, {"source": "target", "target": "source"}),
    ],
)
def test_the_files_names_win_over_the_tasks(fields, renamed):
    assert stream([fields], renamed) == [Seq2SeqRow(source="a", target="b")]


def test_a_gap_is_not_filled_from_a_field_that_happens_to_have_the_tasks_name():
    rows = [{"article": "a", "source": "Reuters"}, {"source": "Reuters"}]
    with pytest.raises(GenError, match=r"rows\[1\]: no field 'article'"):
        stream(rows, {"source": "article"}, needed=["source"])


def test_a_missing_field_lists_those_that_are_there():
    with pytest.raises(GenError, match=r"it has 'text', 'id'.*data\.fields\.source=NAME"):
        stream([{"text": "a", "id": 1}], {})


@pytest.mark.parametrize("value", [None, True, ["a"], "\ud83d"], ids=ascii)
def test_a_value_that_is_not_text_is_refused(value):
    with pytest.raises(GenError, match="field 'headline' holds"):
        stream([{"source": "a", "headline": value}], {"target": "headline"})


def test_a_field_that_is_not_needed_may_hold_anything():
    assert stream([{"source": "a", "target": None}], {}, needed=["source"]) == [Seq2SeqRow(source="a")]
