"""What commit 3701067 stored still opens, and gives what it gave then. `make_3701067.py` made the archive."""

import json
import shutil
from pathlib import Path

import pytest
from transformers import AutoModelForSeq2SeqLM

import gen
import gen.copying
import retrieval
from gen.config.sources import flattened
from tests import toy

RUNS = ["seq2seq", "plain", "reranked", "copying", "ner", "qa", "match"]


@pytest.fixture(autouse=True)
def stored(released, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "stored"))


def expected(name):
    return json.loads(Path(name, "expected.json").read_bytes())


def nearly(value):
    """Scores differ in their last digits from one CPU to another."""
    if isinstance(value, dict):
        return {key: nearly(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_predicts_as_it_did(name):
    assert gen.load(f"{name}/run").predict(expected(name)["rows"]) == nearly(expected(name)["predictions"])


@pytest.mark.parametrize("name", ["seq2seq", "plain", "reranked", "copying", "ner"])
def test_a_run_scores_as_it_did(name):
    now, then = (
        dict(flattened(each))
        for each in (gen.load(f"{name}/run").evaluate(expected(name)["rows"]), expected(name)["metrics"])
    )
    assert now.pop("signature").startswith(then.pop("signature"))
    assert now.items() >= then.items()


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_training_knows_its_finished_run_again(cli, name):
    metrics = json.loads(Path(name, "run/metrics.json").read_bytes())
    assert cli("train", "--config", f"{name}/config.yaml", *expected(name)["overrides"]).json == metrics


def test_an_interrupted_run_resumes(cli):
    result = cli("train", "--config", "interrupted/config.yaml", "training=null", *expected("interrupted")["overrides"])
    assert "Resuming from step 2" in result.err
    assert "64 examples" in result.err
    assert len(gen.load("interrupted/run").predict(toy.rows(2))) == 2


@pytest.mark.slow
def test_training_may_start_from_a_run(cli):
    more = ["model=copying/run", "output=second", "training.learning_rate=1e-9", "training.decoder_learning_rate=1e-9"]
    assert (
        cli(
            "train",
            "--config",
            "copying/config.yaml",
            "retrieval.k=1",
            "seq2seq.gate=false",
            "decoding.num_beams=2",
            *more,
        ).status
        == 0
    )
    assert gen.load("second").predict(expected("copying")["rows"]) == expected("copying")["predictions"]


def test_a_run_that_did_not_retrieve_still_can_and_a_run_can_be_extended(cli):
    row = json.dumps({"source": "red pink", "target": "green"})
    assert cli("extend", "--run", "plain/run", "--input=-", "retrieval.k=1", stdin=row).json == {
        "added": 1,
        "there_already": 0,
        "rows": 601,
    }
    rows = f"{row}\n{json.dumps(toy.rows(1)[0])}"
    found = cli("generate", "--run", "plain/run", "--input=-", "--output=-", "--explain", "retrieval.k=1", stdin=rows)
    assert found.neighbours() == [[600], [0]]


def test_plain_transformers_opens_the_copying_model():
    model, report = AutoModelForSeq2SeqLM.from_pretrained("qa/run", output_loading_info=True)
    assert isinstance(model, gen.copying.CopyingModel)
    assert not any(report.values())


def test_an_index_finds_what_it_found():
    queries = expected("index")["queries"]
    hits = retrieval.Index.load("index").search(queries, 3, [retrieval.Scope("1", 40)] * len(queries))
    assert [list(map(list, each)) for each in hits] == nearly(expected("index")["hits"])


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_a_killed_job_goes_on(cli, ending):
    result = cli("generate", "--run", "seq2seq/run", "--input", "jobs/in.jsonl", "--output", f"jobs/killed.{ending}")
    assert "Going on after the 8 rows" in result.err
    assert Path(f"jobs/killed.{ending}").read_bytes() == Path(f"jobs/whole.{ending}").read_bytes()


@pytest.mark.parametrize("name", ["ner", "qa", "match"])
def test_a_table_of_predictions_reads_back(cli, name):
    metrics = cli("evaluate", "--run", f"{name}/run", "--predictions", f"tables/{name}.csv").json
    assert metrics["f1"] == expected(name)["metrics"]["f1"] > 0
    assert metrics["baselines"].keys() == expected(name)["metrics"]["baselines"].keys()
