import json
from collections import Counter
from statistics import fmean

import pytest

import gen
from gen.datasets.hold_out import grouped_folds
from gen.tasks.base import Vote
from gen.tasks.loading import bare_task
from gen.types import Hypothesis, Outcome
from tests import toy

pytestmark = pytest.mark.slow


@pytest.fixture
def train(cli, t5, tmp_path):
    def run(task, rows, *more, folds=2):
        config = toy.settings(t5, tmp_path, rows) | {"task": task, "lengths": {"source": 48, "target": 16}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        return cli("train", "--config", tmp_path / "config.yaml", f"--folds={folds}", *more)

    return run


def test_folds_keep_groups_whole_and_share_out_the_labels():
    row_type = bare_task("classify").row_type
    rows = [row_type(text=f"text {number // 2}", label="abc"[number // 20]) for number in range(60)]
    folds = grouped_folds(rows, 5)
    assert sorted(row for fold in folds for row in fold) == list(range(60))
    assert all(row ^ 1 in fold for fold in folds for row in fold)
    assert all(Counter(rows[row].label for row in fold) == dict.fromkeys("abc", 4) for fold in folds)
    with pytest.raises(gen.GenError, match="too few distinct rows"):
        grouped_folds(rows[:6], 4)


def test_each_row_is_predicted_by_the_fold_that_has_not_seen_it_and_a_wrong_label_is_listed(train, cli, tmp_path):
    rows = [row | {"id": number} for number, row in enumerate(toy.labelled_rows(400))]
    wrong = next(row for row in rows if row["label"] == "red")
    wrong["label"], folder = "green", tmp_path / "run"
    test = toy.write_jsonl(tmp_path / "test.jsonl", toy.labelled_rows(30, seed=1))
    settings = ["training={max_steps: 120, learning_rate: 0.005, dropout: 0, batch_size: 16}", f"data.test={test}"]
    metrics = train("classify", rows, *settings).json
    found = toy.read_jsonl(folder / "out-of-fold.jsonl")
    assert [{name: row[name] for name in rows[0]} for row in found] == rows
    assert metrics["mean"]["accuracy"] == pytest.approx(fmean(each["accuracy"] for each in metrics["folds"]), abs=0.01)
    assert 100 * fmean(row["prediction"]["label"] == row["label"] for row in found) == pytest.approx(
        metrics["mean"]["accuracy"], abs=0.1
    )
    assert "train: 200 examples" in (folder / "fold-1/train.log").read_text()
    assert wrong["id"] in [row["id"] for row in toy.read_jsonl(folder / "labels-to-check.jsonl")][:5]
    both = cli("evaluate", "--run", folder / "fold-1", "--run", folder / "fold-2", "--input", test).json
    assert cli("evaluate", "--run", folder, "--input", test).json == both == metrics["test"]
    again = train("classify", rows, *settings)
    assert (again.json, "Training on" in again.err) == (metrics, False)
    assert "holds 2 folds" in train("classify", rows, *settings, folds=3).error


@pytest.mark.parametrize(
    ("task", "rows"),
    [("seq2seq", toy.rows), ("ner", toy.entity_rows), ("qa", toy.question_rows), ("match", toy.pair_rows)],
)
def test_every_task_has_folds_that_open_as_an_ensemble(train, tmp_path, task, rows):
    assert set(train(task, rows(90)).json) == {"mean", "std", "folds"}
    assert len(toy.read_jsonl(tmp_path / "run/out-of-fold.jsonl")) == 90
    assert len(gen.load(tmp_path / "run").predict(rows(3))) == 3


@pytest.mark.parametrize("name", ["labels-to-check.jsonl", "out-of-fold.jsonl"])
def test_a_file_that_the_user_has_edited_is_kept_until_it_is_deleted(train, tmp_path, name):
    rows = toy.labelled_rows(30)
    assert train("classify", rows).status == 0
    written = (path := tmp_path / "run" / name).read_bytes()
    assert "so it is kept" not in train("classify", rows).err
    path.write_text('{"checked": true}\n')
    for flags in ([], ["--overwrite"]):
        assert f"{name} has been changed, so it is kept" in train("classify", rows, *flags).err
        assert path.read_text() == '{"checked": true}\n'
    path.unlink()
    assert train("classify", rows).status == 0
    assert path.read_bytes() == written


def test_a_folder_with_anything_else_is_refused(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    assert "holds no folds" in train("seq2seq", toy.rows(9)).error


@pytest.mark.parametrize(
    ("texts", "weights", "best"),
    [
        (["sugar falls", "coffee prices rise", "coffee prices rose"], [1, 1, 1], "coffee prices"),
        (["sugar falls", "coffee prices rise", "coffee prices rose"], [5, 1, 1], "sugar"),
        (["a long and doubtful text", "sure"], [1, 1], "sure"),
    ],
)
def test_generated_texts_are_combined_by_choosing_the_one_most_like_the_others(texts, weights, best):
    task = bare_task("seq2seq")
    outcomes = [Outcome(text, "", alternatives=[Hypothesis(text, -len(text))]) for text in texts]
    votes = [Vote(weight / sum(weights), task, each) for weight, each in zip(weights, outcomes, strict=True)]
    assert task.combine(task.row_type(), votes).prediction.startswith(best)


def test_out_of_fold_rows_have_warnings_and_small_folds_ask_for_no_dev(train, tmp_path):
    rows = toy.rows(12)
    rows[3]["source"] = ""
    assert "Give a data.dev" not in train("seq2seq", rows, "data.hold_out=0.1").err
    found = toy.read_jsonl(tmp_path / "run/out-of-fold.jsonl")
    assert [position for position, row in enumerate(found) if "blank" in row["warnings"]] == [3]
    assert found[3]["confidence"] == 0 < max(row["confidence"] for row in found)
