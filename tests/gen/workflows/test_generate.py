import gzip
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gen
from tests import toy

ROWS = [{"id": number, "article": row["source"], "note": "東京"} for number, row in enumerate(toy.rows(20, seed=9))]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def generate(cli, run_folder):
    def generate(*arguments, input="-", output="-", stdin=LINES):
        return cli("generate", "--run", run_folder, "--input", input, "--output", output, *arguments, stdin=stdin)

    return generate


def test_each_row_comes_back_in_order_with_its_prediction(generate, run_folder, monkeypatch):
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 7)
    predictions = gen.load(run_folder).predict(ROWS)
    details = gen.load(run_folder).predict(ROWS, explain=True)
    expected = [
        row | {"prediction": text, "warnings": own["warnings"], "confidence": own["confidence"]}
        for row, text, own in zip(ROWS, predictions, details, strict=True)
    ]
    assert generate().rows == expected


def test_files_give_what_pipes_give(generate, tmp_path):
    generate(input=toy.write_jsonl(tmp_path / "in.jsonl", ROWS), output=tmp_path / "new/out.jsonl.gz")
    assert gzip.decompress((tmp_path / "new/out.jsonl.gz").read_bytes()).decode() == generate().out


def test_explain_shows_the_cut_source_and_all_neighbours(generate):
    training = toy.rows(400)
    for row in generate("--explain", "lengths.source=4", "seq2seq.gate=false").rows:
        targets = [training[neighbour["row"]]["target"] for neighbour in row["neighbours"]]
        assert [neighbour["target"] for neighbour in row["neighbours"]] == targets
        assert len(targets) == 2
        assert row["model_input"] == " ".join(row["article"].split()[:3] + targets)


def test_output_before_a_broken_line_of_stdin_is_kept(generate, tmp_path):
    assert "stdin, line 21" in generate(stdin=LINES + "{broken\n" + LINES, output=tmp_path / "out.jsonl").error
    assert toy.read_jsonl(tmp_path / "out.jsonl") == generate().rows


def test_the_input_is_never_the_output(generate, tmp_path):
    path = toy.write_jsonl(tmp_path / "in.jsonl", ROWS)
    (tmp_path / "link.jsonl").symlink_to(path)
    for output in (path, tmp_path / "link.jsonl"):
        assert "is also an input" in generate("--overwrite", input=path, output=output).error
    assert toy.read_jsonl(path) == ROWS


def test_an_existing_output_is_replaced_only_when_asked(generate, tmp_path):
    path = toy.write_jsonl(tmp_path / "out.jsonl", [{"earlier": "work"}])
    assert "--overwrite" in generate(output=path).error
    assert toy.read_jsonl(path) == [{"earlier": "work"}]
    generate("--overwrite", output=path)
    assert len(toy.read_jsonl(path)) == len(ROWS)


def test_an_empty_input_gives_an_empty_output(generate):
    assert generate(stdin="").rows == []


@pytest.mark.slow
def test_a_pipe_gets_each_answer_before_its_next_line_and_may_be_closed_early(run_folder):
    command = [sys.executable, "-m", "gen", "generate", "--run", run_folder, "--input=-", "--output=-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as job, ThreadPoolExecutor(1) as pool:
        try:
            for row in toy.rows(3):
                print(json.dumps(row), file=job.stdin, flush=True)
                assert json.loads(pool.submit(job.stdout.readline).result(120))["source"] == row["source"]
            job.stdout.close()
            print(json.dumps(row), file=job.stdin, flush=True)
            assert job.wait(60) in (0, 1)
            assert not re.search("Traceback|Fatal", job.stderr.read())
        finally:
            job.kill()
