import pytest

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from tests import toy

TEXT = "😀 in 東京 now"


def read(tmp_path, row, *overrides):
    data = {"train": toy.write_jsonl(tmp_path / "train.jsonl", [row])}
    (row,) = RowReader(
        task_for(load_config({"task": "ner", "model": "", "output": "", "data": data}, overrides))
    ).split("train")
    return row


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "entities": [{"start": 5, "end": 7, "label": "LOC"}]},
        {"text": TEXT, "entities": [{"start": 4, "end": 8, "label": "LOC"}, [5, 7, "LOC"]]},
        {"id": 1, "text": TEXT, "label": [[5, 7, "LOC"]], "Comments": []},
        {"text": TEXT, "entities": [{"id": 9, "start_offset": 5, "end_offset": 7, "label": "LOC"}], "relations": []},
        {"text": TEXT, "ents": [{"start": 5, "end": 7, "label": "LOC"}], "tokens": []},
        {"text": TEXT, "spans": [{"start": 5, "end": 7, "token_start": 2, "label": "LOC"}]},
        [TEXT, {"entities": [[5, 7, "LOC"]]}],
        {"curid": "1", "text": TEXT, "entities": [{"name": "東京", "span": [5, 7], "type": "LOC"}]},
    ],
)
def test_each_tools_shape_gives_the_same_entity(tmp_path, row):
    assert read(tmp_path, row).gold_spans() == [(5, 7, "LOC")]


def test_fields_may_have_other_names(tmp_path):
    row = {"body": TEXT, "names": [[5, 7, "LOC"]], "label": "news"}
    assert read(tmp_path, row, "data.fields={text: body, entities: names}").gold_spans() == [(5, 7, "LOC")]


@pytest.mark.parametrize(
    ("entity", "message"),
    [
        ({"name": "東京", "span": [6, 8], "type": "LOC"}, "the text there is '京 '.*UTF-16"),
        ([5, 70, "LOC"], "ends after the text"),
        ([5, 5, "LOC"], "must be after the start"),
        ([-1, 5, "LOC"], "greater than or equal to 0"),
        ([5, 7, " "], "at least 1 character"),
        ("B-LOC", "An entity is"),
    ],
)
def test_a_bad_entity_is_named_with_its_line(tmp_path, entity, message):
    with pytest.raises(GenError, match=f"train.jsonl, line 1: .*{message}"):
        read(tmp_path, {"text": TEXT, "entities": [entity]})
