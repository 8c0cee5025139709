"""The benchmarks of speed run on tiny models, and their peers do the same work."""

import re

import pytest
import speed

from tests import toy

pytestmark = pytest.mark.slow


def test_generation_is_compared_at_each_precision(run_folder, tmp_path, capsys):
    speed.main(["generation", str(run_folder), str(toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(8, seed=1)))])
    same = dict(re.findall(r"^\| (gen in \w+ \| .*?) \| .*; (\d) of 8 the same", capsys.readouterr().out, re.MULTILINE))
    assert same["gen in fp32 | `model.generate` in fp32"] == "8"
    assert int(same["gen in fp32 | plain CTranslate2 in fp32"]) >= 6
    assert int(same["gen in int8 | plain CTranslate2 in int8"]) >= 6


def test_a_server_gives_no_wrong_answer_while_other_requests_are_bad_or_dropped(run_folder, tmp_path, capsys):
    file = toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(16, seed=1))
    speed.main(["serving", str(run_folder), str(file), "--requests=150"])
    assert re.findall(r"(\d+) wrong", capsys.readouterr().out) == ["0", "0", "0"]
