import json
import random
import shutil

import numpy as np
import pytest
import torch

import gen
from tests import toy


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_retrieved_targets_supply_what_the_source_lacks(model, tmp_path):
    """Each topic has a random colour, too many to learn in the time. Only a neighbour can tell it."""
    rng = random.Random(0)
    topics = {" ".join(rng.sample(toy.WORDS, 4)): rng.choice(toy.COLOURS) for _ in range(1500)}

    def report(topic, first):
        return {"source": f"{topic} {' '.join(map(str, range(first, first + 3)))}", "target": topics[topic]}

    config = toy.settings(model, tmp_path, [report(topic, first) for topic in topics for first in (0, 3)])
    config["training"] |= {"max_steps": 150, "batch_size": 16, "dropout": 0, "learning_rate": 0.01}
    unseen = [report(topic, 6) for topic in list(topics)[:100]]
    plain, helped = (gen.train(config, [f"retrieval.k={k}", f"output={tmp_path / str(k)}"]) for k in (0, 1))
    assert plain.evaluate(unseen)["rouge1"] < 40
    assert helped.evaluate(unseen)["rouge1"] > 90


@pytest.mark.slow
def test_long_targets_are_written_whole_with_no_decoding_settings(t5, tmp_path):
    target = " ".join(toy.WORDS[:40])
    config = toy.settings(t5, tmp_path, [{"source": "red", "target": target}] * 2)
    del config["decoding"], config["lengths"]
    run = gen.train(config, ["training.max_steps=100", "training.learning_rate=0.01", "training.dropout=0"])
    assert run.predict([{"source": "red"}]) == [target]


def test_a_checkpoints_own_decoding_settings_are_not_inherited(bart, tmp_path):
    config = toy.settings(bart, tmp_path, [{"source": "red", "target": "bal bal bal bal bal"}] * 2)
    del config["decoding"]
    run = gen.train(config, ["training.max_steps=80", "training.learning_rate=0.01", "training.dropout=0"])
    assert run.predict([{"source": "red"}]) == ["bal bal bal bal bal"]


def test_cut_sources_and_targets_are_counted(t5, tmp_path):
    rows = [{"source": "bal " * words, "target": "red " * (words // 4)} for words in (4, 31, 32, 40, 50)]
    gen.train(toy.settings(t5, tmp_path, rows), ["lengths.target=10"])
    log = (tmp_path / "run/train.log").read_text()
    assert "truncated 3 sources (lengths.source=32) and 2 targets (lengths.target=10)" in log


@pytest.mark.slow
def test_japanese_is_refused_by_an_english_tokenizer(tmp_path):
    config = toy.settings("google-t5/t5-small", tmp_path, [{"source": "東京で大雨が降った。", "target": "東京で大雨"}])
    with pytest.raises(gen.GenError, match="become unknown tokens"):
        gen.train(config, ["language=ja"])
    assert not (tmp_path / "run").exists()


def test_characters_that_cannot_be_written_are_named(t5, tmp_path, capsys):
    gen.train(
        toy.settings(t5, tmp_path, [*toy.rows(20), {"source": "bal", "target": "{ < 😀"}]),
        ['tokenizer.added_characters=""'],
    )
    assert "cannot write these characters, found 3 times in the targets: { < 😀" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.fp16=true", "T5 overflows in fp16"),
        ("training.early_stopping_patience=2", r"Give a data\.dev"),
        ("training.report_to=tensorbord", "did you mean tensorboard"),
        ("decoding.temperature=0.5", "do not go together"),
        ("data.test=nowhere.jsonl", r"cannot read nowhere\.jsonl"),
        ("model=./nowhere", "cannot load the model"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(config, tmp_path, override, message):
    with pytest.raises(gen.GenError, match=message):
        gen.train(config, [override])
    assert not (tmp_path / "run").exists()


def test_a_finished_run_is_never_overwritten(config, tmp_path):
    gen.train(config)
    before = contents(tmp_path / "run")
    gen.train(config)
    with pytest.raises(gen.GenError, match=r"finished run with other settings \(retrieval\.k"):
        gen.train(config, ["retrieval.k=1"])
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(32, seed=1))
    with pytest.raises(gen.GenError, match="finished run with other data"):
        gen.train(config)
    assert contents(tmp_path / "run") == before


def test_a_folder_with_other_files_is_not_used(config, tmp_path):
    with pytest.raises(gen.GenError, match="exists and is not a run"):
        gen.train(config, [f"output={tmp_path}"])


def test_training_may_start_from_a_run(config, run_folder):
    rows = toy.rows(20, seed=5)
    second = gen.train(config, [f"model={run_folder}", "training.learning_rate=1e-9"])
    assert second.predict(rows) == gen.load(run_folder, ["retrieval.k=0"]).predict(rows)


def test_dev_and_test_metrics_are_stored(config, tmp_path):
    rows = toy.rows(7, seed=1)
    run = gen.train(
        config, ["retrieval.k=1", "data.hold_out=0.25", f"data.test={toy.write_jsonl(tmp_path / 'test.jsonl', rows)}"]
    )
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["dev"]["rows"] == 8
    assert metrics["test"] == run.evaluate(rows)


def test_a_changed_test_file_is_scored_again_without_training(cli, config_file, tmp_path):
    test = toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(5, seed=1))
    command = ["train", "--config", config_file, f"data.test={test}", "data.hold_out=0.25"]
    first = cli(*command).json
    toy.write_jsonl(test, toy.rows(7, seed=2))
    again = cli(*command)
    assert (again.json["test"]["rows"], again.json["dev"], "Training on" in again.err) == (7, first["dev"], False)
    assert "| test | 7 |" in (tmp_path / "run/README.md").read_text()
    assert "Scoring" not in cli(*command).err


@pytest.mark.parametrize(("changed", "message"), [("base", "another base model"), ("run", "other weights")])
def test_scores_are_not_printed_for_other_weights(t5, run_folder, tmp_path, changed, message):
    config = toy.settings(shutil.copytree(t5, tmp_path / "base"), tmp_path)
    gen.train(config)
    shutil.copy(run_folder / "model.safetensors", tmp_path / changed)
    with pytest.raises(gen.GenError, match=message):
        gen.train(config)


def test_training_and_loading_leave_the_callers_random_state_alone(config):
    torch.manual_seed(7)
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    gen.train(config, ["decoding.do_sample=true"]).predict(toy.rows(2))
    assert (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == before
