"""The benchmarks of speed run on tiny models, and their peers do the same work."""

import re

import pytest
import speed

import gen
from tests import toy

pytestmark = pytest.mark.slow


def test_generation_is_compared_at_each_precision(run_folder, tmp_path, capsys):
    speed.main(["generation", str(run_folder), str(toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(8, seed=1)))])
    same = dict(re.findall(r"^\| (gen in \w+ \| .*?) \| .*; (\d) of 8 the same", capsys.readouterr().out, re.MULTILINE))
    assert same["gen in fp32 | `model.generate` in fp32"] == "8"
    assert int(same["gen in fp32 | plain CTranslate2 in fp32"]) >= 6
    assert int(same["gen in int8 | plain CTranslate2 in int8"]) >= 6


def test_short_requests_are_timed_against_onnx_runtime_and_beside_a_long_row(run_of, tmp_path, capsys):
    gen.export(run_of("classify")[0], tmp_path / "export")
    file = toy.write_jsonl(tmp_path / "test.jsonl", toy.labelled_rows(4))
    speed.main(["latency", str(tmp_path / "export"), str(file)])
    printed = capsys.readouterr().out
    assert printed.count("| ONNX Runtime alone |") == 2
    assert "the long row got status 200" in printed


def test_a_server_gives_no_wrong_answer_while_other_requests_are_bad_or_dropped(run_folder, tmp_path, capsys):
    file = toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(16, seed=1))
    speed.main(["serving", str(run_folder), str(file), "--requests=150"])
    assert re.findall(r"(\d+) wrong", capsys.readouterr().out) == ["0", "0", "0"]
