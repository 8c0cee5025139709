"""Training on from a run, with rows that have other labels."""

import pytest

import gen
from gen.tasks.loading import load_config
from tests import toy

TASKS = {
    "classify": (
        [row for row in toy.labelled_rows(40) if row["label"] != "green"],
        [row | {"label": {"red": "pink"}.get(row["label"], "grey")} for row in toy.labelled_rows(40)],
        "green",
    ),
    "ner": (
        [row | {"entities": [e for e in row["entities"] if e["label"] == "PER"]} for row in toy.entity_rows(20)],
        toy.entity_rows(20, labels=("red", "blue")),
        "LOC",
    ),
}


@pytest.fixture(params=TASKS)
def stage(request, run_of, tmp_path):
    """A second training of a task, which gives its labels; and the rows and the label of `TASKS`."""
    task = request.param

    def train(rows, *overrides):
        config = toy.settings(run_of(task)[0], tmp_path, rows) | {"task": task, "lengths": {}}
        gen.train(config, [override.replace("TASK", task) for override in overrides])
        return load_config(tmp_path / "run/config.yaml").value(f"{task}.labels")

    return train, *TASKS[task]


def test_losing_some_labels_is_refused_by_name(stage, tmp_path):
    train, some, _, lost = stage
    with pytest.raises(gen.GenError, match=rf"no rows for 1 of them: {lost}\..*labels\. .*training\.drop_labels"):
        train(some)
    assert not (tmp_path / "run").exists()


def test_a_listed_label_is_kept_with_a_warning(stage, tmp_path):
    train, some, _, lost = stage
    assert lost in train(some, f"TASK.labels=[{lost}]")
    assert f"no rows for {lost}. The run keeps" in (tmp_path / "run/train.log").read_text()


def test_labels_can_be_dropped_on_purpose(stage):
    train, some, _, lost = stage
    assert lost not in train(some, "training.drop_labels=true")


def test_a_wholly_new_label_set_is_a_transfer(stage):
    train, _, new, lost = stage
    labels = train(new)
    assert (len(labels), lost in labels) == (2, False)


def test_a_label_that_only_the_config_still_lists_does_not_stop_a_transfer(stage):
    train, _, new, lost = stage
    assert len(train(new, f"TASK.labels=[{lost}]")) == 3


def test_a_second_training_keeps_the_words_of_the_first(t5, tmp_path):
    config = toy.settings(t5, tmp_path, toy.labelled_rows(20)) | {"task": "classify"}
    gen.train(config, ["classify.labels={red: pink}"])
    gen.train(config, [f"model={tmp_path / 'run'}", f"output={tmp_path / 'second'}"])
    assert load_config(tmp_path / "second/config.yaml").classify.labels["red"] == "pink"


@pytest.mark.parametrize("task", TASKS)
def test_check_reports_lost_labels_as_refused(run_of, tmp_path, task):
    some, _, lost = TASKS[task]
    config = toy.settings(run_of(task)[0], tmp_path, some) | {"task": task, "lengths": {}}
    assert f"no rows for 1 of them: {lost}." in gen.check(config)["refused"]
