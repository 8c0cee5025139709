"""Two real processes give what one gives."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import gen
from tests import toy

pytestmark = pytest.mark.slow

LAUNCH = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
# One launch does every job, because starting two processes takes longer than any of them.
JOBS = """
import json, os, sys
from contextlib import suppress
from gen.cli import app
from gen.training.trainer import Progress

def stop_once(self, args, state, control, **_):
    if state.global_step == 3 and "--interrupted" in job:
        raise ZeroDivisionError

Progress.on_step_end = stop_once
for job in json.loads(sys.argv[1]):
    with suppress(ZeroDivisionError):
        app([each for each in job if each != "--interrupted"], standalone_mode=False)
"""
# SGD without clipping: Adam would hide a wrong scale. 17 rows leave the second process none in the last batch.
PLAIN = (
    "training={max_steps: 6, batch_size: 4, gradient_accumulation_steps: 2, optim: sgd, max_grad_norm: 0, dropout: 0, "
    "learning_rate: 0.1, bf16: false, save_steps: 2, metric_for_best_model: rouge1, load_best_model_at_end: false}"
)
SETTINGS = {
    "whole": [PLAIN, "retrieval.k=1"],
    "lora": [PLAIN, "training.lora.r=2", "training.gradient_checkpointing=true"],
}
LABELS = [
    "task=classify",
    "model=bert",
    "data={train: labels.jsonl, dev: null}",
    "training={max_steps: 3, optim: sgd, max_grad_norm: 0, learning_rate: 0.01, decoder_learning_rate: 0.01}",
]


@pytest.fixture(scope="module")
def two(tmp_path_factory, t5, run_folder):
    folder = tmp_path_factory.mktemp("ranks")
    config = toy.settings(t5, folder, toy.rows(17))
    config["data"]["dev"] = str(toy.write_jsonl(folder / "dev.jsonl", toy.rows(7, seed=1)))
    (folder / "config.yaml").write_text(json.dumps(config))
    toy.write_jsonl(folder / "entities.jsonl", toy.entity_rows(30))
    toy.write_jsonl(folder / "labels.jsonl", toy.labelled_rows(60))
    (folder / "bert").mkdir()
    toy.save_bert(folder / "bert")
    toy.write_jsonl(folder / "in.jsonl", toy.rows(21, seed=8))
    (folder / "jobs.py").write_text(JOBS)
    train = ["train", "--config", "config.yaml"]
    jobs = [
        [*train, *SETTINGS["whole"], "output=whole", "--interrupted"],
        *([*train, *settings, f"output={name}"] for name, settings in SETTINGS.items()),
        [*train, "task=ner", "data={train: entities.jsonl, dev: null, hold_out: 0.2}", "lengths=null", "output=ner"],
        [*train, *LABELS, "output=labels"],
        ["generate", "--run", str(run_folder), "--input", "in.jsonl", "--output", "out.jsonl", "--explain"],
    ]
    done = subprocess.run(
        [*LAUNCH, "jobs.py", json.dumps(jobs)], cwd=folder, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.mark.parametrize("name", SETTINGS)
def test_training_reaches_the_same_weights_and_metrics(two, tmp_path, name):
    folder, _ = two
    gen.train(folder / "config.yaml", [*SETTINGS[name], f"output={tmp_path}"])
    torch.testing.assert_close(*(load_file(each / "model.safetensors") for each in (tmp_path, folder / name)))
    assert (tmp_path / "metrics.json").read_text() == (folder / name / "metrics.json").read_text()


def test_label_vectors_that_one_process_fits_reach_the_other(two, tmp_path, monkeypatch):
    folder, _ = two
    monkeypatch.chdir(folder)
    gen.train("config.yaml", [*LABELS, f"output={tmp_path}"])
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (tmp_path, folder / "labels")))


def test_work_and_messages_are_not_repeated(two):
    folder, done = two
    assert [done.stderr.count(words) for words in ("Resuming from step 2", "The run is in whole")] == [1, 1]
    assert done.stdout.count('"dev"') == 3
    assert "Training on 2 × cpu" in (folder / "ner/train.log").read_text()


def test_generation_writes_the_same_file(two, cli, run_folder):
    folder, _ = two
    alone = cli("generate", "--run", run_folder, "--input", folder / "in.jsonl", "--output", "-", "--explain")
    assert toy.read_jsonl(folder / "out.jsonl") == alone.rows


# On one core, and with the interpreter never handed over unasked, gloo's threads are mostly still busy at the end.
ABRUPT_END = """
import os, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from gen.models.processes import broadcast, joined

with joined("cpu"):
    sys.setswitchinterval(5)
    for value in range(5):
        broadcast(value)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_processes_end_cleanly_right_after_an_exchange(tmp_path):
    (tmp_path / "job.py").write_text(ABRUPT_END)
    done = subprocess.run([*LAUNCH, "job.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
