import json

import numpy as np
import pytest
from scipy.special import expit

import gen
from gen.metrics.labels import MultiLabelF1
from gen.tasks.classify.rows import LabelSet, MultiLabelRow
from gen.tasks.classify.thresholds import fit_calibration, label_probabilities
from gen.types import Item
from tests import toy
from tests.gen.serving.conftest import serving

slow = pytest.mark.slow


ROWS = toy.tagged_rows(40, seed=1)


def settings(model, folder, count=300):
    config = toy.settings(model, folder, toy.tagged_rows(count))
    config["training"]["learning_rate"] = 1e-4
    return config | {"task": "classify", "classify": {"multi_label": True}}


def names(prediction):
    return sorted(chosen["label"] for chosen in prediction["labels"])


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toy.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def run(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    gen.train(settings(bert, folder), ["data.hold_out=0.25", "training.metric_for_best_model=macro_f1"])
    return folder / "run"


def test_the_metrics_are_those_of_scikit_learn():
    from sklearn.metrics import accuracy_score, f1_score

    gold, predicted = np.random.default_rng(0).random((2, 50, 4)) < 0.3
    rows = [MultiLabelRow(label=np.flatnonzero(row).tolist()) for row in gold]
    scores = MultiLabelF1().evaluate(rows, [LabelSet(labels=np.flatnonzero(row).tolist()) for row in predicted])
    expected = [f1_score(gold, predicted, average=mean) for mean in ("micro", "macro")]
    expected.append(accuracy_score(gold, predicted))
    assert [scores[name] / 100 for name in MultiLabelF1.names] == pytest.approx(expected, abs=1e-4)


def test_calibration_finds_the_probabilities_and_a_lower_threshold_for_a_rare_label():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 2, 2))
    truth = expit(0.5 * scores[:, 0] + 2 * scores[:, 1] + [0, -5])
    fitted = fit_calibration(scores, rng.random(truth.shape) < truth, np.array([[1, 0, 0]] * 2))
    assert abs(label_probabilities(scores, fitted) - truth).mean() < 0.02
    assert 0.1 < fitted[1, 3] < 0.3 < fitted[0, 3] < 0.55


@slow
def test_it_learns_and_the_thresholds_can_be_replaced(run):
    scores = gen.load(run).evaluate(ROWS)
    assert min(scores[name] for name in MultiLabelF1.names) > 95
    assert scores["baselines"]["commonest_label"]["micro_f1"] < 60
    assert scores["thresholds"] == {
        label: values[-1]
        for label, values in json.loads((run / "tuned.json").read_text())["classify.calibration"].items()
    }
    assert gen.load(run).predict([toy.FILLERS[0], " "]) == [{"labels": []}, None]
    assert names(gen.load(run, "classify.threshold=0").predict(toy.FILLERS[0])) == sorted(toy.TAGS)
    assert names(gen.load(run, "classify.threshold={red: 0}").predict(toy.FILLERS[0])) == ["red"]
    for override, message in [("threshold={rod: 0}", "did you mean red"), ("multi_label=false", "multi_label")]:
        with pytest.raises(gen.GenError, match=message):
            gen.load(run, f"classify.{override}").predict("bal")


@slow
@pytest.mark.parametrize("members", [1, 2])
def test_an_unfamiliar_text_is_no_confident_no_label(run, members):
    loaded = gen.load([run] * members if members > 1 else run, "review.precision=0.9")
    plain = next(row["text"] for row in ROWS if not row["label"])
    ordinary, strange = loaded.predict([plain, "quickly vexing wizards jumped 4817"], scores=True)
    assert (ordinary["prediction"], ordinary["needs_review"]) == ({"labels": []}, False)
    assert strange["needs_review"]
    assert strange["confidence"] < 0.1


@slow
def test_an_embedding_that_is_far_from_the_training_rows_lowers_only_the_confidence(run):
    assert "classify.similarity" in json.loads((run / "tuned.json").read_text())
    (usual,), (far,) = (
        gen.load(run, ["review.threshold=0.5", *more]).predict([ROWS[0]["text"]], scores=True)
        for more in ([], ["classify.similarity=[1.3, 1.4]"])
    )
    assert (usual["needs_review"], far["needs_review"]) == (False, True)
    assert usual["prediction"] == far["prediction"]


@slow
def test_an_encoder_learns_without_the_ngram_model(bert, tmp_path):
    learning = ["training.max_steps=80", "training.learning_rate=5e-3", "classify.ngrams=false"]
    assert gen.train(settings(bert, tmp_path), learning).evaluate(ROWS)["micro_f1"] > 85


@slow
def test_a_decoder_is_taught_each_label_of_a_text_and_is_blended(t5, tmp_path):
    run = gen.train(settings(t5, tmp_path), "data.hold_out=0.25")
    assert run.evaluate(ROWS)["micro_f1"] > 95
    objective = run._predictor.task.objective(run._predictor.generator)
    items = [Item(MultiLabelRow(text="bal", label=labels)) for labels in (["red", "dark_blue"], [])]
    targets = [example.target for example in objective.examples(items, "dev")]
    assert (
        targets == run.tokenizer(text_target=["dark blue", "red", "no label"], truncation=True, max_length=8).input_ids
    )


@slow
@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx", "parquet"])
def test_written_predictions_score_as_the_run_does(run, cli, tmp_path, ending):
    rows = toy.write_jsonl(tmp_path / "rows.jsonl", [*ROWS, {"text": "", "label": ["red"]}])
    output = tmp_path / f"out.{ending}"
    assert cli("generate", "--run", run, "--input", rows, "--output", output).status == 0
    expected = cli("evaluate", "--run", run, "--input", rows).json["by_label"]
    assert (
        cli("evaluate", "--task", "classify", "--predictions", output, "classify.multi_label=true").json["by_label"]
        == expected
    )


@slow
def test_the_server_gives_all_labels_also_to_label_studio(run):
    row = next(row for row in ROWS if len(row["label"]) == 2)
    choices = "".join(f'<Choice value="{label}"/>' for label in toy.TAGS)
    xml = (
        f'<View><Text name="t" value="$text"/><Choices name="c" toName="t" choice="multiple">{choices}</Choices></View>'
    )
    with serving(run, overrides=["review.threshold=0.5"]) as client:
        response = client.post("/predict", json={"rows": [row], "alternatives": 3}).json()
        (studio,) = client.post("/predict", json={"tasks": [{"data": row}], "label_config": xml}).json()["results"]
        assert "LabelSet" in client.get("/openapi.json").text
    assert names(response["predictions"][0]) == sorted(studio["result"][0]["value"]["choices"]) == row["label"]
    assert (len(response["alternatives"][0]), response["needs_review"]) == (3, [False])


@slow
def test_it_forms_no_ensemble_with_a_run_of_one_label(run, run_of):
    with pytest.raises(gen.GenError, match=r"differ in classify\.multi_label"):
        gen.load([run_of("classify")[0], run])


@slow
def test_folds_and_compare(bert, tmp_path):
    config = settings(bert, tmp_path, 160)
    assert gen.train(config, folds=2).evaluate(ROWS)["micro_f1"] > 90
    assert json.loads((tmp_path / "run/metrics.json").read_text())["mean"]["micro_f1"] > 85
    with_ngrams, without = gen.compare(config, {"classify.ngrams": [True, False]}, "data.hold_out=0.3", seeds=1)
    assert with_ngrams["micro_f1"] > without["micro_f1"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training={epochs: 0, max_steps: null}", "needs training"),
        ("retrieval.k=2", "does not use retrieval"),
        ("classify.multi_label=false", "set classify.multi_label: true"),
        ("classify.blend=[1, 0, 0]", "not used with multi_label"),
    ],
)
def test_what_is_not_supported_is_refused(bert, tmp_path, override, message):
    with pytest.raises(gen.GenError, match=message):
        gen.train(settings(bert, tmp_path, 20), [override])
