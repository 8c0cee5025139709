"""Threads that share a run."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gen
from gen.inference.predictor import load_predictor
from gen.inference.run_folder import RunFolder
from gen.tasks.registry import task_for
from tests import toy

pytestmark = pytest.mark.slow

ROWS = toy.japanese_rows()


@pytest.fixture
def threads():
    """They take turns as often as Python lets them."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        yield pool
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("save", [toy.save_mt5, toy.save_xlm_roberta])
@pytest.mark.parametrize("task", ["seq2seq", "classify", "ner", "qa", "match"])
def test_they_predict_what_one_thread_does(task, save, tmp_path, threads):
    config = toy.settings(save(tmp_path), tmp_path, ROWS) | {"task": task, "language": "ja", "lengths": {"target": 8}}
    retrieval = {"k": 0 if task in ("ner", "qa") else 2}
    gen.train(config | {"retrieval": retrieval}, ["training.max_steps=8", "decoding.num_beams=2"])
    shares = [ROWS[start::9] for start in range(6)]
    expected = list(map(gen.load(tmp_path / "run").predict, shares))
    assert list(threads.map(gen.load(tmp_path / "run").predict, shares)) == expected


def test_each_call_reports_its_own_counts(run_folder, threads, caplog):
    run = gen.load(run_folder, ["decoding.max_new_tokens=1"])
    list(threads.map(run.predict, [toy.rows(count) for count in (3, 4, 5)]))
    told = sorted(message[:6] for message in caplog.messages if "stopped at 1 tokens" in message)
    assert told == ["3 of 3", "4 of 4", "5 of 5"]


def test_a_sample_depends_on_its_own_job_alone(run_folder, threads):
    def jobs():
        run = RunFolder(run_folder)
        predictor = load_predictor(run, task_for(run.read_config(["decoding={do_sample: true, temperature: 3}"])))
        items, made = predictor.items(list(map(predictor.task.row_type.model_validate, toy.rows(8)))), []
        for _ in range(3):
            with predictor.job() as job:
                made.append(job)
        return lambda job: predictor.outcomes(items, job), made

    in_turn, (predict, made) = list(map(*jobs())), jobs()
    state = torch.get_rng_state()
    assert list(threads.map(predict, made)) == in_turn
    assert in_turn[0] != in_turn[1]
    assert torch.equal(torch.get_rng_state(), state)
