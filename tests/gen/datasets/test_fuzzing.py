"""Whatever our own parsers are given, they give a result or a message."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gen import GenError
from gen.config.schema import key_paths
from gen.datasets.reader import RowReader
from gen.tasks.loading import load_config
from gen.tasks.registry import TASKS, task_for

pytestmark = pytest.mark.slow

BARE = {"model": "m", "output": "o", "data": {"train": "t"}}
FILE_PARTS = [
    *'\n\r\t ,;"[]{}:#\x00東1',
    *["B-PER", "I-", "O", "-DOCSTART-", "COL ", " VAL ", "left", "right", "label", "yes", "null", "\n\n"],
    *['{"text": ', '"entities": ', '{"data": [', '"question": "', '"answers": ', "source", "target", "context"],
]
VALUE_PARTS = [
    *"[]{}\"':,&*!|>?%@-. \n\t\x00a01東",
    "null",
    "!!set ",
    "!!binary ",
    "2020-13-01",
    "1e999",
    "<<",
    "*a",
    "&a ",
]
TEMPLATE_PARTS = [*"{} .!:[]0\n東", "{span}", "{label}", "{a}", "{span.x}", "{{", " is "]


def joined(parts):
    return st.lists(st.sampled_from(parts), max_size=25).map("".join)


@pytest.mark.parametrize(
    ("task", "name"),
    [("ner", "a.conll"), ("match", "a.txt"), ("qa", "a.json"), ("ner", "a.json"), ("seq2seq", "a.csv")],
)
@settings(max_examples=300)
@given(content=joined(FILE_PARTS).map(str.encode) | st.binary(max_size=30))
def test_files(tmp_path_factory, task, name, content):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(content)
    own = task_for(load_config(BARE | {"task": task}))
    with suppress(GenError):
        assert all(isinstance(row, own.row_type) for _, row in RowReader(own).file(path))


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=300)
@given(data=st.data())
def test_overrides(task, data):
    key = data.draw(st.sampled_from(list(key_paths(TASKS[task].config_type))) | joined(VALUE_PARTS))
    override = f"{key}={data.draw(st.sampled_from(['', '[', '{']))}{data.draw(joined(VALUE_PARTS))}"
    with suppress(GenError):
        assert load_config(BARE | {"task": task}, [override]).task == task


@settings(max_examples=400)
@given(entity=joined(TEMPLATE_PARTS), none=joined(TEMPLATE_PARTS), start=st.sampled_from(["", "{span} {label}"]))
def test_templates(entity, none, start):
    templates = [{"entity": start + entity, "none": start[:6] + none}]
    with suppress(GenError):
        assert load_config(BARE | {"task": "ner", "ner": {"templates": templates}}).ner.filled("en", {"PER"}).templates


@pytest.mark.parametrize("line", ["COL " * 100_000, "a" + " " * 400_000 + "b"], ids=["marks", "spaces"])
@pytest.mark.parametrize(("task", "name", "end"), [("match", "a.txt", "\tb\t1"), ("ner", "a.conll", "\tO")])
def test_a_long_line_takes_no_quadratic_time(tmp_path, line, task, name, end):
    (tmp_path / name).write_text(line + end)
    assert len(list(RowReader(task_for(load_config(BARE | {"task": task}))).file(tmp_path / name))) == 1


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [x, x, x, x, x, x]\n"
        + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefghi", "bcdefghij", strict=True)),
        "a: &a [*a]",
        "a: " + "[" * 5000 + "]" * 5000,
        "a: 1\n" + "#" * 300_000,
    ],
    ids=["aliases", "cycle", "nesting", "size"],
)
def test_a_config_past_the_limits_is_refused(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(GenError, match="is too large"):
        load_config(tmp_path / "a.yaml")
