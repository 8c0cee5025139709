import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen import GenError
from gen.io import json_files, lines
from gen.io.json_files import read_json
from gen.io.lines import read_lines
from gen.io.records import DataFile
from tests import toy

field_text = st.text() | st.text("a東\u2028\u2029\u0085\x0b\x0c\x1c\r\n\ufeff ")


@given(
    rows=st.lists(st.dictionaries(field_text, field_text | st.integers() | st.none(), max_size=3), max_size=5),
    start=st.sampled_from(["", "\ufeff", "\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n", " \r\n \r\n"]),
    end=st.sampled_from(["", "\n", "\r\n\r\n"]),
    escaped=st.booleans(),
    zipped=st.booleans(),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path_factory, rows, start, newline, end, escaped, zipped):
    content = (start + newline.join(json.dumps(row, ensure_ascii=escaped) for row in rows) + end).encode()
    path = tmp_path_factory.getbasetemp() / ("rows.jsonl.gz" if zipped else "rows.jsonl")
    path.write_bytes(gzip.compress(content) if zipped else content)
    assert [record.fields for record in toy.records(read_json, path)] == rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"a": 1}\n\n{"a": }\n', r"a\.jsonl, line 3, column 7: not valid JSON"),
        ("a.jsonl", b'["a", 1]', "line 1: not a JSON object"),
        ("a.json", b'[\n{"a": 1},\n7]', "line 3, item 2: not a JSON object"),
        ("a.json", b'[\n{"a": 1},\n{"a":\n}]', "line 4: not valid JSON"),
        ("a.json", b'[{"a": 1}', "line 1: not valid JSON"),
        ("a.json", b'[{"a": 1}]\n[{"a": 2}]', "line 2: not valid JSON .more follows"),
        ("a.jsonl", b'{"a": ' + b"[" * 100 + b"]" * 100 + b"}", "line 1: JSON may be nested up to 100 deep"),
        ("a.jsonl", b'{"a": ' + b"[" * 100_000, "line 1: JSON may be nested"),
        ("a.jsonl.gz", gzip.compress(b'{}\n{"a": "' + b"a" * 2**25), "line 2: a row may have up to 16,777,216"),
        ("a.json.gz", gzip.compress(b'[{"a": "' + b"a" * 2**25), "line 1: .* 16,777,216 characters"),
        ("a.jsonl", '{"a": 1}\n{"a": "東京"}'.encode("cp932"), "line 2: not UTF-8.*data.encoding=cp932"),
        ("a.jsonl", '{"a": 1}'.encode("utf-16"), "line 1: not UTF-8"),
        ("a.jsonl", b"[" * 100_000, "line 1: .*nested too deep"),
        ("a.jsonl", gzip.compress(b"{}"), r"must end in \.gz"),
        ("a.jsonl.gz", gzip.compress(b"{}\n" * 100)[:-10], "not a whole gzip file"),
        ("a.jsonl.gz", b"{}", "not a whole gzip file"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GenError, match=message):
        toy.records(read_json, tmp_path / name)


def test_a_missing_file_is_named():
    with pytest.raises(GenError, match=r"cannot read nowhere\.jsonl.*Relative paths start at"):
        toy.records(read_json, Path("nowhere.jsonl"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_any_line_ending_gives_the_same_lines(tmp_path, ending):
    path = tmp_path / "words.conll"
    path.write_bytes(ending.join(["a O", "", "b O", ""]).encode())
    found = [(line.place, line.text.strip()) for line in read_lines(DataFile(path))]
    assert found == [(f"{path}, line {n}", text) for n, text in enumerate(["a O", "", "b O"], start=1)]


@given(
    rows=st.lists(st.dictionaries(st.text("a]"), st.text('a東",]\n', max_size=4), max_size=2), max_size=30),
    indent=st.sampled_from([None, 0, 2]),
)
def test_an_array_of_any_size_is_read_through_a_small_window(tmp_path_factory, rows, indent):
    path = tmp_path_factory.getbasetemp() / "rows.json"
    path.write_text(json.dumps(rows, indent=indent), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        for module in (lines, json_files):
            patch.setattr(module, "LONGEST_ROW", 150)
        assert [record.fields for record in toy.records(read_json, path)] == rows
