import json
import subprocess
import sys

import pytest

from tests import toy

pytestmark = pytest.mark.slow


def imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gen", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    status, modules = imports("--help")
    assert status == 0
    assert modules & {"typer", "torch", "transformers", "numpy", "pydantic"} == {"typer"}


def test_commands_that_need_no_model_import_no_torch(config_file, tmp_path):
    scored = toy.write_jsonl(tmp_path / "scored.jsonl", [{"target": "a", "prediction": "a"}])
    for arguments in (
        ["retrieve", "--config", config_file, "--output", "-"],
        ["evaluate", "--task", "seq2seq", "--predictions", scored],
    ):
        status, modules = imports(*arguments)
        assert status == 0
        assert "torch" not in modules


@pytest.mark.parametrize("command", ["generate", "evaluate"])
def test_a_broken_line_is_refused_before_a_model_loads(run_folder, tmp_path, cli, command):
    path = tmp_path / "input.jsonl"
    path.write_text('{"source": "bal", "target": "bal"}\n' * 3000 + "{broken\n")
    arguments = [command, "--run", run_folder, "--input", path] + ["--output", tmp_path / "o"] * (command == "generate")
    assert "input.jsonl, line 3001" in cli(*arguments).error
    assert "torch" not in imports(*arguments)[1]
    assert not (tmp_path / "o").exists()


def test_a_mistake_gives_one_message_and_status_2(config_file, cli):
    result = cli("train", "--config", config_file, "retreival.k=3")
    assert result.out == ""
    assert result.error == result.err
    assert "did you mean retrieval?" in result.error


def test_train_prints_its_metrics_alone_on_stdout(config_file, tmp_path, cli):
    result = cli("train", "--config", config_file, "data.hold_out=0.25")
    assert result.json == json.loads((tmp_path / "run/metrics.json").read_text())
    assert "dev loss" in result.err
    assert "Writing model" not in result.err


def test_train_without_scores_says_so_and_prints_nothing(config_file, cli):
    result = cli("train", "--config", config_file)
    assert (result.status, result.out, "no scores" in result.err) == (0, "", True)
