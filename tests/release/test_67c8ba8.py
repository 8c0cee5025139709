"""What commit 67c8ba8 stored still opens, and gives what it gave then. `make_67c8ba8.py` made the archive.

These tests use only what the manual documents, so that they hold through any change of the internals.
"""

import csv
import json
import platform
import shutil
from pathlib import Path

import openpyxl
import pytest

import gen
import retrieval
from tests import toy

pytestmark = pytest.mark.slow

TASKS = ["seq2seq", "classify", "ner", "qa", "match"]
RUNS = [
    *(f"{task}-{model}" for task in TASKS for model in ("t5", "bart", "encoder")),
    "seq2seq-mbart",
    "seq2seq-gate",
    "seq2seq-japanese",
    "seq2seq-japanese-encoder",
    "seq2seq-int8",
    "classify-untrained",
    "ner-int8",
]
INT8_RUNS = ["seq2seq-int8", "ner-int8"]
NO_INT8 = "decoding.allow_int8=false"
SEQ2SEQ_METRICS_THAT_MAY_CHANGE = ("signature", "unsupported", "unsupported_in_gold")


@pytest.fixture(scope="module")
def archive(unpacked):
    return unpacked("67c8ba8")


@pytest.fixture
def restore(archive, tmp_path, monkeypatch):
    """Return a function that copies folders of the archive to an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def copy(*names):
        for name in names:
            shutil.copytree(archive / name, name, dirs_exist_ok=True)

    return copy


def read_json(path):
    return json.loads(Path(path).read_bytes())


def expected(name):
    return read_json(f"{name}/expected.json")


def read_rows(path):
    """Read an output file without the readers of `gen`."""
    path = Path(path)
    if path.suffix == ".jsonl":
        return toy.read_jsonl(path)
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def assert_as_before(now, then, place="result"):
    """Assert that `now` has all that `then` had. It may have new fields, and scores vary a little by CPU."""
    if isinstance(then, dict):
        assert now.keys() >= then.keys(), place
        for key, value in then.items():
            assert_as_before(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, value in enumerate(then):
            assert_as_before(now[index], value, f"{place}[{index}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, abs=1e-3), place
    elif isinstance(then, str) and then.startswith('[{"'):  # a table's cell with entities
        assert_as_before(json.loads(now), json.loads(then), place)
    else:
        assert now == then, place


def assert_same_case(folder, rows, case):
    """Assert that a run predicts and scores as it did under the overrides of a stored case."""
    run = gen.load(folder, case["overrides"])
    place = f"with {case['overrides']}: "
    assert_as_before(run.predict(rows, scores=True, explain=True), case["predictions"], place + "predictions")
    metrics = case["metrics"]
    if "rouge1" in metrics:
        metrics = {key: value for key, value in metrics.items() if key not in SEQ2SEQ_METRICS_THAT_MAY_CHANGE}
    assert_as_before(run.evaluate(rows), metrics, place + "metrics")


def without_scores(prediction):
    return [entity | {"score": None} for entity in prediction] if isinstance(prediction, list) else prediction


def correct_the_shortened_text(case):
    """The release shortened `ber 6 red 9` to a text with a wrong number, which a limit no longer allows."""
    row = case["predictions"][6]
    assert row["prediction"] == "4 red 9"
    row.update(prediction="ber 6 red", score=-0.4529)
    case["metrics"].update(rouge1=80.95, rouge2=46.67, rougeL=80.95, rougeLsum=80.95, chrf=38.01)


@pytest.mark.parametrize("name", [*RUNS, "folds", "large"])
def test_a_run_predicts_and_scores_as_it_did_also_with_overrides(restore, name):
    restore(name)  # and neither the training files nor the base model
    stored = expected(name)
    if name == "seq2seq-int8":
        correct_the_shortened_text(stored["cases"][2])
    cases = stored["cases"][1:] if name in INT8_RUNS else stored["cases"]
    for case in cases:
        assert_same_case(f"{name}/run", stored["rows"], case)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="no x86 CPU")
@pytest.mark.parametrize("name", INT8_RUNS)
def test_a_run_keeps_its_verdict_on_int8(cli, restore, name):
    """The products of int8 differ between CPUs, so scores are not compared, and one prediction may differ."""
    restore(name)
    stored = expected(name)
    generate = ["generate", "--run", f"{name}/run", "--input", toy.write_jsonl(Path("in.jsonl"), stored["rows"])]
    result = cli(*generate, "--output=-")
    pairs = zip(result.rows, stored["cases"][0]["predictions"], strict=True)
    assert sum(without_scores(now["prediction"]) != without_scores(then["prediction"]) for now, then in pairs) <= 1
    assert "in int8" in result.err
    assert "in fp32" in cli(*generate, "--output=-", NO_INT8).err


@pytest.mark.parametrize("name", RUNS)
def test_training_recognises_its_finished_run(cli, restore, name):
    restore(name, "data", "models", "ner-encoder")
    metrics = read_json(f"{name}/run/metrics.json")
    weights = Path(name, "run/model.safetensors")
    written = weights.stat().st_mtime_ns
    assert_as_before(cli("train", "--config", f"{name}/config.yaml").json, metrics)
    assert weights.stat().st_mtime_ns == written


def test_training_refuses_a_finished_run_with_other_settings(cli, restore):
    restore("ner-bart", "data", "models")
    assert "training.max_steps" in cli("train", "--config", "ner-bart/config.yaml", "training.max_steps=3").error


@pytest.mark.parametrize("name", ["seq2seq-bart", "ner-t5", "qa-bart", "match-encoder"])
def test_the_command_scores_a_run_as_it_did(cli, restore, name):
    restore(name)
    stored = expected(name)
    toy.write_jsonl(Path("test.jsonl"), stored["rows"])
    now = cli("evaluate", "--run", f"{name}/run", "--input", "test.jsonl").json
    main = "rouge1" if name.startswith("seq2seq") else "f1"
    assert now[main] == stored["cases"][0]["metrics"][main] > 0


def test_training_recognises_its_finished_folds(cli, restore):
    restore("folds", "data", "models")
    metrics = read_json("folds/run/metrics.json")
    result = cli("train", "--config", "folds/config.yaml", "--folds=2")
    assert_as_before(result.json, metrics)
    assert "Training on" not in result.err


def test_a_comparison_uses_its_finished_runs(restore):
    restore("compare", "data", "models")
    written = {path: path.stat().st_mtime_ns for path in Path("compare").rglob("model.safetensors")}
    assert len(written) == 4
    assert_as_before(gen.compare("compare/config.yaml", "retrieval.k=0,1", seeds=2), expected("compare"))
    assert {path: path.stat().st_mtime_ns for path in Path("compare").rglob("model.safetensors")} == written


def test_an_interrupted_run_resumes_with_its_stored_choices(cli, restore):
    restore("interrupted", "seq2seq-t5", "data")
    result = cli("train", "--config", "interrupted/config.yaml")
    assert result.status == 0, result.err
    assert "from step 44" in result.err
    stored = expected("interrupted")
    assert_same_case("interrupted/run", stored["rows"], stored["cases"][0])


@pytest.mark.parametrize("name", ["seq2seq-japanese", "classify-encoder", "ner-encoder", "qa-t5", "match-bart"])
def test_training_may_start_from_a_run(restore, name):
    """At a learning rate of nearly 0, the new run has the weights of the old one."""
    restore(name, "data")
    frozen = "training={max_steps: 1, learning_rate: 1e-12, decoder_learning_rate: 1e-12}"
    rows = toy.write_jsonl(Path("dev.jsonl"), expected(name)["rows"])
    second = gen.train(f"{name}/config.yaml", [f"model={name}/run", "output=second", f"data.dev={rows}", frozen])
    first = gen.load(f"{name}/run")
    weights = second.model.state_dict()
    for key, value in first.model.state_dict().items():
        assert (weights[key] - value).abs().max() < 1e-6, key
    assert second.tokenizer.get_vocab() == first.tokenizer.get_vocab()


@pytest.mark.parametrize(
    ("name", "row", "number"),
    [
        ("seq2seq-bart", {"source": "red pink", "target": "green"}, 500),
        ("seq2seq-japanese", {"source": "地名です", "target": "東京"}, 200),
        ("classify-bart", {"text": "red pink", "label": "green"}, 300),
        ("match-bart", {"left": "red", "right": "pink", "label": True}, 400),
        pytest.param("large", {"source": "red pink", "target": "green"}, 50_500, marks=pytest.mark.slow),
    ],
)
def test_a_run_can_be_extended(cli, restore, name, row, number):
    restore(name)
    added = cli("extend", "--run", f"{name}/run", "--input=-", stdin=json.dumps(row)).json
    assert_as_before(added, {"added": 1, "there_already": 0, "rows": number + 1})
    assert gen.load(f"{name}/run").predict([row], explain=True)[0]["neighbours"][0]["row"] == number


def test_runs_of_different_models_are_an_ensemble(restore):
    names = ["match-t5", "match-bart"]
    restore(*names)
    stored = [expected(name)["cases"][0]["predictions"] for name in names]
    means = [(one["score"] + other["score"]) / 2 for one, other in zip(*stored, strict=True)]
    found = gen.load([f"{name}/run" for name in names]).predict(expected("match-t5")["rows"])
    assert_as_before([prediction["score"] for prediction in found], means)


def test_a_large_index_finds_what_it_found_and_can_grow(restore):
    restore("large-index")
    stored = expected("large-index")
    index = retrieval.Index.load("large-index")
    assert_as_before(index.search(stored["queries"], 3), stored["hits"])
    index.add(["red pink"])
    index.save("grown")
    assert [hit.row for hit in retrieval.Index.load("grown").search(["pink"])[0]] == [50_500]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
@pytest.mark.parametrize("name", ["seq2seq-bart", "ner-bart"])
def test_a_killed_generate_job_goes_on(cli, restore, name, ending):
    restore(name, "jobs")
    output = Path(f"jobs/{name}-killed.{ending}")
    result = cli("generate", "--run", f"{name}/run", "--input", f"jobs/{name}.jsonl", "--output", output)
    assert result.status == 0, result.err
    assert "after the 8 rows" in result.err
    assert_as_before(read_rows(output), read_rows(f"jobs/{name}-whole.{ending}"))
    assert not list(output.parent.glob(f".*{output.name}*"))


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
def test_a_table_of_predictions_reads_back(cli, restore, ending):
    restore("ner-bart", "jobs")
    metrics = cli("evaluate", "--run", "ner-bart/run", "--predictions", f"jobs/ner-bart-whole.{ending}").json
    assert metrics["f1"] == expected("ner-bart")["cases"][0]["metrics"]["f1"] > 0


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
def test_dedupe_keeps_the_clusters_of_a_previous_output(cli, restore, ending):
    """The grown table is in reverse order, so its clusters would otherwise get other numbers."""
    restore("dedupe")
    before = {row["id"]: row["cluster"] for row in read_rows("dedupe/clusters.jsonl")}
    result = cli("dedupe", "--input", "dedupe/grown.jsonl", "--previous", f"dedupe/clusters.{ending}", "--output=-")
    assert {row["id"]: row["cluster"] for row in result.rows}.items() > before.items()


def test_a_killed_dedupe_job_ends_as_an_unbroken_one(cli, restore):
    """Its journal is valid only for the code that wrote it, so the work is done again."""
    restore("dedupe")
    journal = Path("dedupe/.killed.jsonl.work")
    assert any(journal.iterdir())
    dedupe = ["dedupe", "--input", "dedupe/table.jsonl", "--output"]
    assert cli(*dedupe, "dedupe/killed.jsonl").status == 0
    assert read_rows("dedupe/killed.jsonl") == cli(*dedupe, "-").rows
    assert not journal.exists()


def test_dedupe_with_a_run_scores_as_it_did(cli, restore):
    restore("dedupe", "match-encoder")
    result = cli("dedupe", "--run", "match-encoder/run", "--input", "dedupe/records.jsonl", "--output=-")
    assert_as_before(result.rows, read_rows("dedupe/by-run.jsonl"))
