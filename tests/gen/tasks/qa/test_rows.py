import json

import pytest

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.tasks.loading import load_config
from gen.tasks.qa.rows import QaRow, locate
from gen.tasks.registry import task_for

ASKED = {"question": "who", "context": "007 or 007"}
QUESTIONS = [{"id": "1", "question": "who", "answers": [{"text": "007", "answer_start": 7}]}]
SQUAD = json.dumps({"data": [{"paragraphs": [{"context": ASKED["context"], "qas": QUESTIONS}]}]}, indent=1)


def read(folder, files, *overrides):
    for name, text in files.items():
        (folder / name).write_text(text)
    bare = {"task": "qa", "model": "", "output": "", "data": {"train": [folder / name for name in files]}}
    return list(RowReader(task_for(load_config(bare, overrides))).split("train"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ours.jsonl", json.dumps(ASKED | {"answer": "007", "answer_start": 7})),
        ("lists.jsonl", json.dumps(ASKED | {"answer": ["absent", "007"], "answer_start": [0, 7]})),
        ("hub.jsonl", json.dumps(ASKED | {"answers": {"text": ["007"], "answer_start": [7]}})),
        ("squad.json", SQUAD),
        ("chaii.csv", "id,context,question,answer_text,answer_start\n1,007 or 007,who, 007,6\n"),
    ],
)
def test_every_shape_gives_the_same_place(tmp_path, name, text):
    (row,) = read(tmp_path, {name: text})
    assert (row.question, locate(row)) == ("who", (7, 10, 7))


def test_renamed_columns_mix_with_squad(tmp_path):
    files = {"tweets.csv": "text,selected_text,sentiment\nso sad,sad,negative\n,,neutral\n", "squad.json": SQUAD}
    rows = read(tmp_path, files, "data.fields={question: sentiment, context: text, answer: selected_text}")
    assert [row.answers for row in rows] == [["sad"], [], ["007"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [("{\n}\n{}\n", "not SQuAD's JSON"), ('{"data": [{"paragraphs": [{}]}]}', "data.0.paragraphs.0")],
)
def test_other_json_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(GenError, match=message):
        read(tmp_path, {"other.json": text})


@pytest.mark.parametrize(
    ("context", "answer", "start", "place"),
    [
        ("cat, dog, cat", "cat", 8, (10, 13)),
        ("scatter the cat", "cat", None, (12, 15)),
        ("in New\n York", "New York", -1, (3, 12)),
        ("aaa", "aa", 1, (1, 3)),
        ("a+b", "a+b", 99, (0, 3)),
    ],
)
def test_a_wrong_or_missing_start_is_repaired(context, answer, start, place):
    assert locate(QaRow(context=context, answer=answer, answer_start=start))[:2] == place
