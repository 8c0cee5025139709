import json

import pandas as pd
import pytest
import torch
from ruamel.yaml import YAML

import gen
from gen import GenError
from tests import toy

pytestmark = pytest.mark.slow

ROWS = toy.labelled_rows(30, seed=1)
WORDS = {"dark_blue": "dark blue", "green": "green", "red": "red"}


def settings(model, folder, rows=None):
    return toy.settings(model, folder, rows or toy.labelled_rows(200)) | {"task": "classify"}


@pytest.fixture(scope="module")
def run(t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classify")
    gen.train(settings(t5, folder), [*toy.QUICK_LEARNING, "training.max_steps=250", "training.learning_rate=3e-3"])
    return folder / "run"


def test_it_learns_and_beats_its_baseline(run):
    scores = gen.load(run).evaluate(ROWS)
    assert (scores["accuracy"], scores["macro_f1"]) == (100, 100)
    assert scores["baselines"]["commonest_label"]["accuracy"] < 60


@pytest.mark.parametrize("save", [toy.save_t5, toy.save_bart, toy.save_mbart, toy.save_xlm_roberta])
def test_the_score_is_the_label_s_share_of_the_probability_of_all_labels(save, tmp_path):
    run = gen.train(settings(save(tmp_path), tmp_path), ["training.head=false"])
    for row, prediction in zip(ROWS[:5], run.predict(ROWS[:5]), strict=True):
        source = run.tokenizer(row["text"], return_tensors="pt")
        targets = [run.tokenizer(text_target=word, return_tensors="pt").input_ids for word in WORDS.values()]
        with torch.no_grad():
            shares = torch.tensor([-run.model(**source, labels=ids).loss * ids.numel() for ids in targets]).softmax(0)
        assert prediction == {
            "label": list(WORDS)[shares.argmax()],
            "score": pytest.approx(shares.max().item(), abs=1e-2),
        }


def test_neighbours_show_the_words_of_their_labels(t5, tmp_path, cli):
    gen.train(settings(t5, tmp_path), ["retrieval.k=2", "classify.labels={dark_blue: pink}"])
    rows = toy.write_jsonl(tmp_path / "rows.jsonl", [{"text": toy.PLACES[0]}])
    (row,) = cli("generate", "--run", tmp_path / "run", "--input", rows, "--output", "-", "--explain").rows
    assert row["model_input"].count("pink") == 2


def test_with_no_epochs_a_real_checkpoint_answers_as_it_is(tmp_path):
    rows = [{"text": "The striker scored twice in the cup final.", "label": "sports"}]
    config = {"task": "classify", "model": "google/flan-t5-small", "output": tmp_path / "run", "data": {"train": rows}}
    run = gen.train(config, ["training.epochs=0", "classify.labels=[cooking, politics]"])
    texts = ["Simmer the onions in butter, then add salt.", "Parliament voted the prime minister out.", "We won 3-0."]
    assert [each["label"] for each in run.predict([{"text": text} for text in texts])] == [
        "cooking",
        "politics",
        "sports",
    ]


def test_with_no_epochs_an_encoder_that_is_no_sentence_encoder_is_refused(tmp_path):
    config = settings(toy.save_bert(tmp_path), tmp_path)
    with pytest.raises(GenError, match="labels at random"):
        gen.train(config, ["training={epochs: 0, max_steps: null}"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("labels", [[0, 1], [0.0, 1.0], [False, True], ["a", " b "]])
def test_every_format_gives_the_same_labels(labels, t5, tmp_path, cli):
    table = pd.DataFrame({"text": ["bal", "ban"] * 2, "label": labels * 2})
    table.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_excel(tmp_path / "rows.xlsx", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    gen.train(settings(t5, tmp_path), [f"data.train={tmp_path / 'rows.jsonl'}"])
    scores = [cli("evaluate", "--run", tmp_path / "run", "--input", path).json for path in tmp_path.glob("rows.*")]
    assert scores == [scores[0]] * 4
    assert len(scores[0]["by_label"]) == 2


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
def test_written_predictions_score_as_the_run_does(run, tmp_path, cli, suffix):
    rows, output = toy.write_jsonl(tmp_path / "rows.jsonl", ROWS), tmp_path / f"out.{suffix}"
    assert cli("generate", "--run", run, "--input", rows, "--output", output).status == 0
    assert cli("evaluate", "--run", run, "--predictions", output).json["accuracy"] == 100


def test_an_ensemble_takes_the_weighted_mean_of_two_labels(t5, tmp_path, cli):
    rows = [row for row in toy.labelled_rows(30) if row["label"] != "green"]
    file, runs = toy.write_jsonl(tmp_path / "rows.jsonl", rows), [tmp_path / "first", tmp_path / "second"]
    for steps, run in zip((1, 20), runs, strict=True):
        gen.train(settings(t5, tmp_path, rows), [f"output={run}", f"training.max_steps={steps}"])

    def red(*options):
        predictions = [row["prediction"] for row in cli("generate", *options, "--input", file, "--output", "-").rows]
        return torch.tensor([each["score"] if each["label"] == "red" else 1 - each["score"] for each in predictions])

    both = red("--run", runs[0], "--run", runs[1], "--weight", 1, "--weight", 3)
    assert torch.allclose(both, (red("--run", runs[0]) + 3 * red("--run", runs[1])) / 4, atol=1e-4)


def test_init_check_and_compare(t5, tmp_path, cli):
    table = pd.DataFrame(toy.labelled_rows(60)).set_axis(["message", "category"], axis=1)
    table.to_csv(file := tmp_path / "tickets.csv", index=False)
    drafted = YAML(typ="safe", pure=True).load(cli("init", file).out)
    assert (drafted["task"], drafted["data"]["fields"]) == ("classify", {"text": "message", "label": "category"})

    (config := tmp_path / "config.yaml").write_text(
        json.dumps(drafted | {"model": str(t5), "output": str(tmp_path / "run")})
    )
    assert "dark_blue" in cli("check", "--config", config).out
    grid = ["--vary", "retrieval.k=0,1", "--seeds", 1, "--metric", "macro_f1", "--report", tmp_path / "grid.html"]
    assert "macro_f1" in cli("compare", "--config", config, *grid, "training.max_steps=2", "data.hold_out=0.3").out


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["red", "red"], "2 to 1,000 labels, and there are 1"),
        (["dark_blue", "dark blue"], "cannot tell the label"),
        (["red", ""], "line 2.*label"),
        (["red", ["red", "blue"]], "line 2.*label"),
    ],
)
def test_labels_that_cannot_be_learned_are_refused(t5, tmp_path, labels, message):
    with pytest.raises(GenError, match=f"(?s){message}"):
        gen.train(settings(t5, tmp_path, [{"text": "bal", "label": label} for label in labels]))


def test_a_number_is_one_label_however_it_is_spelled(t5, tmp_path):
    spellings = ["-1.0", "-1", -1, -1.0, "-1.00", "2.0", 2, "1.5"]
    config = toy.settings(t5, tmp_path, [{"text": "bal", "label": label} for label in spellings]) | {"task": "classify"}
    assert gen.check(config)["train"]["labels"] == {"-1": 5, "2": 2, "1.5": 1}
