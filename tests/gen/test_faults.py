"""Each fault gives a message, and the last good state stays usable."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

import gen
from gen.io.files import alone
from gen.io.output import beside
from gen.training.trainer import Progress
from retrieval import Index
from tests import toy

LINES = "".join(json.dumps(row) + "\n" for row in toy.rows(12))


@contextmanager
def disk_with_room(size):
    """Past it, the system fails every write, from Python or not."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def at_step(patch, step, action):
    def on_step_end(self, args, state, *_, **__):
        if state.global_step == step:
            action()

    patch.setattr(Progress, "on_step_end", on_step_end)


@pytest.fixture
def copied_run(run_folder, tmp_path):
    return shutil.copytree(run_folder, tmp_path / "copy")


@pytest.mark.parametrize("room", [0.5, 1.5], ids=["weights", "optimiser"])
def test_a_full_disk_keeps_the_last_checkpoint(cli, config_file, t5, monkeypatch, room):
    command = ["train", "--config", config_file, "training.max_steps=6", "training.save_steps=2"]
    with monkeypatch.context() as patch, disk_with_room(2**40) as shrink:
        at_step(patch, 3, lambda: shrink(int(room * (t5 / "model.safetensors").stat().st_size)))
        result = cli(*command)
    assert "Free some space" in result.error
    assert "Resuming from step 2" in cli(*command).err


def test_a_full_disk_while_generating_can_be_gone_on_from(cli, run_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 2)
    command = ["generate", "--run", run_folder, "--input", "-", "--output"]
    with disk_with_room(700):
        result = cli(*command, tmp_path / "out.jsonl", stdin=LINES)
    assert "run the same command again" in result.error
    assert "Going on after" in cli(*command, tmp_path / "out.jsonl", stdin=LINES).err
    assert toy.read_jsonl(tmp_path / "out.jsonl") == cli(*command, "-", stdin=LINES).rows


def test_ctrl_c_says_how_to_go_on(cli, config_file, monkeypatch):
    command = ["train", "--config", config_file, "training.max_steps=6", "training.save_steps=2"]
    with monkeypatch.context() as patch:
        # The handler itself, because tests that were started in the background ignore the signal.
        at_step(patch, 3, lambda: signal.default_int_handler(signal.SIGINT, None))
        result = cli(*command)
    assert (result.status, "same command" in result.err) == (130, True)
    assert "Resuming from step 2" in cli(*command).err


@pytest.mark.slow
def test_a_closed_pipe_ends_the_job_quietly(config_file, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(2000))
    command = [sys.executable, "-m", "gen", "retrieve", "--config", config_file, "--output", "-", "retrieval.k=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        job.stdout.close()
        assert "Error" not in job.stderr.read()
    assert job.returncode == 1


def test_a_second_job_on_one_output_is_refused(cli, config_file, run_folder, tmp_path, monkeypatch):
    seen = []
    at_step(monkeypatch, 1, lambda: seen.append(cli("train", "--config", config_file).error))
    gen.train(config_file)
    with alone(output := tmp_path / "out.jsonl", beside(output, "lock")):
        seen.append(cli("generate", "--run", run_folder, "--input", "-", "--output", output, "--overwrite").error)
    assert ["another job is writing" in error for error in seen] == [True, True]


def test_a_kill_while_the_index_is_written_leaves_the_old_one(cli, copied_run, monkeypatch):
    def half(self, folder):
        Path(folder).mkdir()
        (Path(folder) / "postings.npz").write_bytes(b"PK")
        raise SystemExit(137)

    new = json.dumps({"source": "bal red", "target": "green"})
    before = gen.load(copied_run).predict(toy.rows(3))
    with monkeypatch.context() as patch:
        patch.setattr(Index, "save", half)
        assert cli("extend", "--run", copied_run, "--input", "-", stdin=new).status == 137
    assert gen.load(copied_run).predict(toy.rows(3)) == before
    assert cli("extend", "--run", copied_run, "--input", "-", stdin=new).json["added"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:40])], ids=["lost", "cut"]
)
def test_any_damaged_file_of_a_run_gives_a_message_or_does_no_harm(run_folder, copied_run, damage):
    expected = gen.load(run_folder).predict(toy.rows(3))
    for path in sorted(each for each in copied_run.rglob("*") if each.is_file()):
        whole = path.read_bytes()
        damage(path)
        try:
            assert gen.load(copied_run).predict(toy.rows(3)) == expected, path
        except gen.GenError as error:
            assert str(copied_run) in str(error)
        path.write_bytes(whole)


def test_missing_weights_are_not_made_up(copied_run):
    weights = load_file(copied_run / "model.safetensors")
    save_file(
        {name: each for name, each in weights.items() if "final_layer_norm" not in name},
        copied_run / "model.safetensors",
    )
    with pytest.raises(gen.GenError, match="is damaged: it has no weights for"):
        gen.load(copied_run)


def test_a_model_that_cannot_be_downloaded_is_named(cli, config_file, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "cannot load the model nobody/nothing" in cli("train", "--config", config_file, "model=nobody/nothing").error
    assert not (tmp_path / "run").exists()


def test_a_strangers_run_executes_no_code(copied_run, tmp_path):
    (copied_run / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    settings = copied_run / "config.yaml"
    settings.write_text(settings.read_text().replace("trust_remote_code: false", "trust_remote_code: true"))
    model = json.loads((copied_run / "config.json").read_text())
    kernel = dict.fromkeys(["attn_implementation", "_attn_implementation"], "nobody/kernel")
    (copied_run / "config.json").write_text(json.dumps(model | kernel))
    assert gen.load(copied_run).model.config._attn_implementation in ("eager", "sdpa")
    (copied_run / "config.json").write_text(
        json.dumps(model | {"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}})
    )
    with pytest.raises(gen.GenError, match="trust_remote_code=true"):
        gen.load(copied_run)
    assert not (tmp_path / "ran").exists()


def test_a_run_has_a_model_card(config, tmp_path):
    gen.train(config, ["data.hold_out=0.25"])
    card, metrics = ((tmp_path / "run" / name).read_text() for name in ("README.md", "metrics.json"))
    assert all(
        words in card
        for words in ("had 32 rows", "train.jsonl", f"| dev | 8 | {json.loads(metrics)['dev']['rouge1']:.1f} |")
    )
