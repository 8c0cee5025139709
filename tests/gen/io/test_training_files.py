"""No output replaces a file of a run, of its folds, or of the data that it was trained on."""

import json
import shutil
from pathlib import Path

import pytest

import gen
from gen.inference.run_folder import RunFolder
from tests import toy


@pytest.fixture(scope="module")
def trained(t5, tmp_path_factory):
    """A project folder in which two folds were trained with relative paths."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "data").mkdir()
    rows = toy.rows(20)
    toy.write_jsonl(folder / "data/rows.jsonl", rows)
    toy.write_jsonl(folder / "in.jsonl", rows[:2])
    (folder / "data/test.src").write_text("red\n")
    (folder / "data/test.tgt").write_text("blue\n")
    data = {"train": "data/rows.jsonl", "test": "data/test.src"}
    config = toy.settings(t5, tmp_path_factory.mktemp("unused")) | {"output": "runs/folds", "data": data}
    (folder / "config.yaml").write_text(json.dumps(config))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        gen.train("config.yaml", folds=2)
    (folder / "runs/folds/labels-to-check.jsonl").write_text('{"checked": true}\n')
    return folder


@pytest.fixture
def project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))
    return Path.cwd()


@pytest.fixture
def refusal(cli, project):
    def run(*arguments):
        output = Path(arguments[-1])
        before = output.read_bytes()
        error = cli(*arguments, "--input", project / "in.jsonl", "--overwrite").error
        assert output.read_bytes() == before
        return error

    return run


@pytest.mark.parametrize("name", ["labels-to-check.jsonl", "out-of-fold.jsonl", "fold-2/predictions.jsonl"])
@pytest.mark.parametrize(
    "command", ["generate --run=runs/folds", "generate --run=runs/folds/fold-1", "retrieve --config=config.yaml"]
)
def test_the_files_of_folds_are_kept(refusal, command, name):
    assert "is also an input" in refusal(*command.split(), "--output", f"runs/folds/{name}")


@pytest.mark.parametrize("name", ["rows.jsonl", "test.src", "test.tgt"])
@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("folder", [".", "data"])
def test_the_data_of_a_run_is_kept_from_any_working_folder(refusal, project, monkeypatch, folder, is_moved, name):
    run = project / "runs/folds"
    if is_moved:
        run = run.rename(project / "moved")
    monkeypatch.chdir(folder)
    assert "is never replaced" in refusal("generate", "--run", run, "--output", project / "data" / name)


def test_a_report_does_not_replace_the_data(refusal, project, run_of):
    run = shutil.copytree(run_of("ner")[0], project / "ner")
    toy.write_jsonl(project / "in.jsonl", toy.entity_rows(2))
    named = RunFolder(run).read_config().data.train[0]
    assert "is never replaced" in refusal("evaluate", "--run", run, "--report", shutil.copy("in.jsonl", named.name))


def test_predictions_with_the_name_of_the_data_are_replaced(cli, project):
    run = (project / "runs/folds/fold-1").rename(project / "moved")
    output = toy.write_jsonl(project / "rows.jsonl", [{"source": "red", "prediction": "earlier"}])
    assert cli("generate", "--run", run, "--input=in.jsonl", "--output", output, "--overwrite").status == 0
    assert len(toy.read_jsonl(output)) == 2


def test_messages_name_the_whole_output_of_folds(cli, project):
    train = ["train", "--config=config.yaml"]
    assert "holds 2 folds. Add --folds 2" in cli(*train).error
    assert "such as runs/folds/fold-1" in cli(*train, "model=runs/folds", "output=next").error
    toy.write_jsonl(project / "data/rows.jsonl", toy.rows(20, seed=1))
    assert "other data. Name another output, or delete the whole folder runs/folds " in cli(*train, "--folds=2").error


def test_a_mistyped_model_folder_is_named(cli, project, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    error = cli("train", "--config=config.yaml", "model=runs/flods", "output=next").error
    assert "There is no such folder, and no hub model of that name was found. Did you mean runs/folds?" in error
