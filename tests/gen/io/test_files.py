"""No command writes over what it reads, over another job's work, or by halves."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests import toy

pytestmark = pytest.mark.slow

GOOD = "".join(json.dumps(row) + "\n" for row in toy.rows(6))
PAIRS = "".join(json.dumps({"name": name}) + "\n" for name in toy.PEOPLE[:3])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def commands(run_folder, match_run, config_file):
    """Those that write rows, each with an input that it takes."""
    return {
        "generate": (["generate", "--run", run_folder], GOOD),
        "retrieve": (["retrieve", "--config", config_file, "retrieval.k=1"], GOOD),
        "dedupe": (["dedupe", "--run", match_run], PAIRS),
    }


@pytest.fixture(params=["generate", "retrieve", "dedupe"])
def write(request, cli, commands):
    command, good = commands[request.param]

    def write(output, *more, input="in.jsonl", bad=""):
        Path(input).write_text(good + bad)
        return cli(*command, "--input", input, "--output", output, *more)

    return write


@pytest.mark.parametrize(
    ("input", "output"),
    [("bad-rows.jsonl", "-"), ("out.jsonl.bad-rows.jsonl", "out.jsonl"), (".out.jsonl.partial", "out.jsonl")],
)
def test_no_file_that_is_written_beside_the_output_is_the_input(write, input, output):
    assert "is also an input" in write(output, "--skip-bad-rows", "--overwrite", input=input).error
    assert len(toy.read_jsonl(Path(input))) >= 3


@pytest.mark.parametrize("name", ["config.yaml", "model.safetensors", "index/documents.arrow", "run.json"])
def test_a_file_of_the_run_is_an_input_too(cli, run_folder, name):
    run = shutil.copytree(run_folder, Path("copy"))
    result = cli("generate", "--run", run, "--input=-", "--output", run / name, "--overwrite", stdin=GOOD)
    assert "--output" in result.error
    assert (run / name).read_bytes() == (run_folder / name).read_bytes()


def test_a_report_is_not_the_side_file(cli):
    rows = toy.write_jsonl(Path("a.jsonl"), [{"text": "a", "entities": [], "prediction": []}])
    more = ["--skip-bad-rows", "--report=a.jsonl.bad-rows.jsonl"]
    assert "something else too" in cli("evaluate", "--task=ner", "--predictions", rows, *more).error


@pytest.mark.parametrize(
    "streams", ["--input - --output in.jsonl < in.jsonl", "--input in.jsonl --output - >> in.jsonl"]
)
def test_a_redirected_stream_is_known_for_the_file_that_it_is(config_file, streams):
    Path("in.jsonl").write_text(GOOD)
    command = f"{sys.executable} -m gen retrieve --config {config_file} --overwrite {streams}"
    assert "also an input" in subprocess.run(command, shell=True, capture_output=True, text=True).stderr
    assert Path("in.jsonl").read_text() == GOOD


@pytest.mark.parametrize("bad", ["{second\n", ""], ids=["other rows", "none"])
def test_another_jobs_side_file_is_neither_replaced_nor_left_as_this_ones(write, bad):
    side_file = Path("bad-rows.jsonl")
    for _ in ("first", "the same again"):
        assert write("-", "--skip-bad-rows", bad="{first\n").status == 0
    assert "--overwrite" in write("-", "--skip-bad-rows", bad=bad).error
    assert [row["row"] for row in toy.read_jsonl(side_file)] == ["{first"]
    assert write("-", "--skip-bad-rows", "--overwrite", bad=bad).status == 0
    assert [row["row"] for row in toy.read_jsonl(side_file)] == ["{second"] if bad else not side_file.exists()


def test_the_side_file_goes_with_the_output_that_it_describes(write):
    write("out.jsonl", "--skip-bad-rows", bad="{first\n")
    assert write("out.jsonl", "--overwrite").status == 0
    assert not Path("out.jsonl.bad-rows.jsonl").exists()


def test_a_second_job_is_refused(write):
    with FileLock(".out.jsonl.lock"):
        assert "another job is writing" in write("out.jsonl").error


@pytest.mark.parametrize("command", ["retrieve", "dedupe"])
def test_a_killed_job_leaves_the_earlier_output_whole(cli, commands, monkeypatch, command):
    def killed(*_):
        raise SystemExit(137)

    arguments, stdin = commands[command]
    Path("out.jsonl").write_text("earlier")
    monkeypatch.setattr("gen.io.encoders.RowEncoder.encode", killed)
    assert cli(*arguments, "--input=-", "--output=out.jsonl", "--overwrite", stdin=stdin).status == 137
    assert Path("out.jsonl").read_text() == "earlier"


def test_the_output_of_an_unfinished_job_is_not_read_as_if_it_were_whole(cli, run_folder):
    cli("generate", "--run", run_folder, "--input=-", "--output=out.jsonl", stdin=GOOD + "{broken\n" + GOOD)
    for option in ("--predictions", "--input"):
        assert "has not finished" in cli("evaluate", "--run", run_folder, option, "out.jsonl").error


@pytest.mark.parametrize("name", ["a.arrow", "a.xlsm", "a.conll", "a.bio.gz", "a.zip"])
def test_an_ending_that_names_another_format_is_refused(write, name):
    assert "are not written" in write(name).error


def test_a_tab_file_is_a_table(write):
    write("a.tab")
    assert "\t" in Path("a.tab").read_text().splitlines()[0]


def test_a_column_that_has_the_name_of_an_added_one_is_kept(cli, commands):
    for name, added in [("generate", "prediction"), ("retrieve", "neighbours"), ("dedupe", "cluster")]:
        row = {"source": "bal", added: "mine", f"input_{added}": "older"}
        (found,) = cli(*commands[name][0], "--input=-", "--output=-", stdin=json.dumps(row)).rows
        assert (found[f"input_input_{added}"], found[f"input_{added}"]) == ("mine", "older")
