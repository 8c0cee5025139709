import json

import pytest

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task, load_config
from gen.types import Conversation
from tests import toy


def chat(*turns):
    return [dict(zip(("role", "content"), turn.split(": "), strict=True)) for turn in turns]


def read(tmp_path, *records, gold=True, overrides=()):
    path = toy.write_jsonl(tmp_path / "chat.jsonl", records)
    return [row for _, row in RowReader(bare_task("seq2seq", overrides)).input(path, gold=gold)]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": chat("user: Hi", "assistant: Hello")},
        {"messages": json.dumps(chat("user: Hi", "assistant: Hello"))},
        {"messages": chat("user: Hi", "assistant: Hello"), "source": "a web site", "prompt": "Hi"},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, *chat("assistant: Hello")]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        {"prompt": chat("user: Hi"), "completion": chat("assistant: Hello")},
    ],
)
def test_each_shape_gives_the_same_row(record, tmp_path):
    (row,) = read(tmp_path, record)
    assert (row.source, row.target, row.messages) == ("Hi", "Hello", chat("user: Hi"))
    (row,) = read(tmp_path, record, gold=False)
    assert (row.source, row.target, row.messages) == ("Hi", "", chat("user: Hi"))


def test_the_last_answer_is_the_target_and_all_before_it_is_the_source(tmp_path):
    turns = ["system: Be brief", "assistant: Yes?", "user: a", "assistant: b", "user: c", "user: d"]
    (row,) = read(tmp_path, {"messages": chat(*turns, "assistant: e")})
    assert (row.source, row.target) == ("\n".join(turns), "e")
    assert Conversation.of(row.messages) == ("Be brief", [("", "Yes?"), ("a", "b")], "c\n\nd")


@pytest.mark.parametrize("messages", [12, ["a", "b"], chat("user: Hi", "assistant: Hello")])
def test_a_row_with_its_own_source_and_target_keeps_them(messages, tmp_path):
    (row,) = read(tmp_path, {"source": "a", "target": "b", "messages": messages})
    assert (row.source, row.target) == ("a", "b")


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        (chat("user: Hi"), "does not end with the assistant's answer"),
        (chat("assistant: Hi"), "no message of the user"),
        (chat("user: Hi", "tool: 1"), "message 2 has the role 'tool'"),
        ([*chat("user: Hi"), "Hello"], "message 2 has the role 'none'"),
        ([*chat("user: Hi"), {"role": "assistant", "tool_calls": [{}]}], "message 2 calls a tool"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "message 1 is not text"),
    ],
)
def test_a_bad_conversation_is_refused_with_its_line(messages, problem, tmp_path):
    with pytest.raises(gen.GenError, match=f"chat.jsonl, line 2: .*{problem}"):
        read(tmp_path, {"messages": chat("user: Hi", "assistant: Hello")}, {"messages": messages})


def test_init_recognises_a_chat_file(tmp_path, cli):
    rows = [{"messages": chat(f"user: {row['source']}", f"assistant: {row['target']}")} for row in toy.rows(30)]
    result = cli("init", toy.write_jsonl(tmp_path / "chat.jsonl", rows), "--output", tmp_path / "chat.yaml")
    assert "is read as chat messages" in result.err
    config = load_config(tmp_path / "chat.yaml")
    assert (config.task, config.data.fields) == ("seq2seq", {})
