"""An earlier output stays until there is something whole to replace it, and a full disk gives one message."""

import gc
import json
import sys
import tempfile
from pathlib import Path

import pytest

import gen
from gen.inference.predictor import Predictor
from gen.io.formats import FORMATS, format_of
from gen.io.output import write_rows
from gen.io.records import DataFile
from gen.utils.console import Transcript, log
from tests import toy
from tests.gen.test_faults import disk_with_room

pytestmark = pytest.mark.slow

ROWS = [{"source": row["source"], "text": row["source"]} for row in toy.rows(10)]
EARLIER = b"an earlier output"
WRITTEN_AT_THE_END = [
    ("seq2seq", "o.xlsx", []),
    ("seq2seq", "o.parquet", []),
    ("seq2seq", "o.de", []),
    ("ner", "o.conll", []),
    ("ner", "o.json", ["--output-format=label-studio"]),
]


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def generate(cli, run_of, monkeypatch):
    """With `killed`, the job stops after two chunks of four rows."""
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 4)
    monkeypatch.setattr("gen.datasets.input._PAUSE", 60)
    outcomes = Predictor.outcomes

    def generate(output, *more, task="seq2seq", input="in.jsonl", rows=ROWS, killed=False):
        lines = toy.write_jsonl(Path("in.jsonl"), rows).read_text().replace('"1e5"', "1e5")
        command = ["generate", "--run", run_of(task)[0], "--input", input, "--output", output, *more]
        if not killed:
            return cli(*command, stdin=lines)
        chunks = []

        def stopping(*arguments):
            if len(chunks) == 2:
                raise Killed
            chunks.append(outcomes(*arguments))
            return chunks[-1]

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Predictor, "outcomes", stopping)
            cli(*command, stdin=lines)
        return None

    return generate


def content(name):
    source = DataFile(Path(name))
    if format_of(source) == FORMATS["xlsx"]:  # which holds the time at which it was written
        return [record.fields for record in FORMATS["xlsx"].read(source)]
    return source.path.read_bytes()


@pytest.mark.parametrize(("task", "name", "options"), WRITTEN_AT_THE_END)
def test_a_killed_job_leaves_the_earlier_file_and_the_same_command_resumes(generate, task, name, options):
    generate(f"whole/{name}", *options, task=task)
    Path(name).write_bytes(EARLIER)
    generate(name, *options, "--overwrite", task=task, killed=True)
    assert Path(name).read_bytes() == EARLIER
    assert "Going on after the 8 rows" in generate(name, *options, "--overwrite", task=task).err
    assert content(name) == content(f"whole/{name}")
    assert not list(Path().glob(".*"))


def test_a_file_that_was_saved_since_the_kill_needs_overwrite_again(generate):
    Path("o.xlsx").write_bytes(EARLIER)
    generate("o.xlsx", "--overwrite", killed=True)
    Path("o.xlsx").write_bytes(b"edited since")
    assert "already exists" in generate("o.xlsx").error
    assert Path("o.xlsx").read_bytes() == b"edited since"


@pytest.mark.parametrize(("name", "input"), [("o.parquet", "in.jsonl"), ("o.jsonl", "-")])
def test_overwrite_resumes_the_same_input_and_starts_again_with_another(generate, name, input):
    other_rows = [row | {"size": "1e5"} for row in ROWS]
    for rows, resumes in ((ROWS, True), (other_rows, False), (other_rows[:3], False)):
        generate(f"whole/{name}", "--overwrite", input=input, rows=rows)
        generate(name, "--overwrite", input=input, killed=True)
        assert ("Going on after" in generate(name, "--overwrite", input=input, rows=rows).err) == resumes
        assert content(name) == content(f"whole/{name}")


@pytest.mark.parametrize("name", ["o.jsonl", "o.csv"])
def test_a_growing_output_replaces_the_earlier_file_only_with_its_first_rows(generate, name):
    generate(name, rows=ROWS[:1])
    before = Path(name).read_bytes()
    toy.write_jsonl(Path("long.jsonl"), [{"source": "bal", "note": "x" * 2**20}])
    with disk_with_room(2**19):
        assert "Free some space" in generate(name, "--overwrite", input="long.jsonl").error
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["o.jsonl", "o.xlsx"])
def test_a_bad_row_in_a_pipe_leaves_the_earlier_file_and_keeps_the_rows_before_it(cli, config_file, name):
    Path(name).write_bytes(EARLIER)
    stdin = json.dumps(ROWS[0]) + "\n{broken\n"
    result = cli("retrieve", "--config", config_file, "--input=-", "--output", name, "--overwrite", stdin=stdin)
    assert "stdin, line 2" in result.error
    assert Path(name).read_bytes() == EARLIER
    assert f".{name}.rows" in result.err
    assert [row["source"] for row in toy.read_jsonl(Path(f".{name}.rows"))] == [ROWS[0]["source"]]


@pytest.mark.parametrize(
    ("name", "count", "room", "place"),
    [
        ("o.xlsx", 2000, 30_000, "TMPDIR"),
        ("o.xlsx", 20, 1000, "TMPDIR"),
        ("o.xlsx", 1, 2000, "name another file"),
        ("o.parquet", 1, 100, "name another file"),
    ],
    ids=["temporary folder", "its last write", "workbook", "parquet"],
)
def test_a_full_disk_under_a_converted_output_gives_one_message(tmp_path, monkeypatch, name, count, room, place):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    ignored_errors = []
    monkeypatch.setattr(sys, "unraisablehook", ignored_errors.append)
    Path(name).write_bytes(EARLIER)
    with disk_with_room(room):
        with pytest.raises(gen.GenError, match=f"Free some space.*{place}"):
            write_rows(Path(name), [[{"a": "b"}] * count])
        gc.collect()
    assert not ignored_errors
    assert Path(name).read_bytes() == EARLIER
    assert not list(Path("temporary").iterdir())


def test_a_full_disk_under_the_log_gives_one_message_and_loses_no_line(capsys):
    with Transcript() as transcript:
        with disk_with_room(0):
            log.info("first")
            transcript.write_to(Path("train.log"))
            log.info("second")
        log.info("third")
    stderr = capsys.readouterr().err
    assert "Traceback" not in stderr
    assert stderr.count("Free some space") == 1
    last_words = [line.split()[-1] for line in Path("train.log").read_text().splitlines() if " INFO " in line]
    assert last_words == ["first", "second", "third"]
