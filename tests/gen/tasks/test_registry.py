"""The task of the architecture page, as a package that is really installed."""

import json
import subprocess
import sys

import pytest

import gen
from gen import GenError
from gen.tasks.registry import TASKS
from tests import toy
from tests.manual import Manual

pytestmark = pytest.mark.slow

ROWS = [{"name": "bal ban", "reading": "red"}, {"name": "ban", "reading": "blue"}] * 4
FAULTY = """
missing = "gen_reading:Missing"
no_task = "gen_reading:Accuracy"
seq2seq = "gen_reading:Reading"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    package, site, manual = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("site"), Manual.of_today()
    (package / "gen_reading.py").write_text(manual.blocks("architecture.md", "python")[0])
    (package / "pyproject.toml").write_text(manual.blocks("architecture.md", "toml")[0] + FAULTY)
    options = ["--quiet", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, package], check=True)
    return site


@pytest.fixture
def settings(site, t5, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    return toy.settings(t5, tmp_path, ROWS) | {"task": "reading"}


def test_it_learns_and_has_the_commands(settings, site, tmp_path, cli):
    (config := tmp_path / "config.yaml").write_text(json.dumps(settings))
    (table := tmp_path / "names.csv").write_text("name,reading\nban,blue\nbal ban,green\n")
    assert cli("check", "--config", config).status == 0
    assert (
        cli("train", "--config", config, *toy.QUICK_LEARNING, "training.max_steps=80", "reading.prefix=grey").status
        == 0
    )

    run = ["--run", settings["output"], "--input", table]
    written = cli("generate", *run, "--output", "-", "--explain").rows
    assert [(row["model_input"], row["prediction"]) for row in written] == [
        ("grey ban", "blue"),
        ("grey bal ban", "red"),
    ]
    assert cli("evaluate", *run).json["accuracy"] == 50
    assert "reading" in cli("dedupe", *run, "--output", "-").error
    assert "ensemble" in cli("generate", *run, "--run", settings["output"], "--output", "-").error
    grid = ["--vary", "reading.prefix=red,blue", "--seeds", 1, f"data.dev={table}", f"output={tmp_path / 'grid'}"]
    assert cli("compare", "--config", config, *grid).status == 0

    sys.path.remove(str(site))
    assert "reading" in cli("evaluate", *run).error


def test_it_brings_its_rule_its_default_model_and_its_hub_tag(settings, tmp_path, cli):
    choice = gen.check(settings)["choices"]["reading.prefix"]
    assert choice == {"value": "read:", "why": "With few rows, an instruction helps the model."}
    drafted = cli("init", settings["data"]["train"]).out
    assert "task: reading" in drafted and "model: google-t5/t5-small" in drafted
    found = gen.train(settings).predict(["ban", " ", "bal " * 99], scores=True)
    assert [row["warnings"] for row in found] == [[], ["blank"], ["truncated"]]
    assert "pipeline_tag: text-generation" in (tmp_path / "run/README.md").read_text()


def test_what_resolved_changes_is_a_choice_and_a_report_is_written(settings, tmp_path, cli, monkeypatch):
    def resolved(self, rows):
        own = self.config.reading.model_copy(update={"prefix": f"{len(rows)}:"})
        return self.config.model_copy(update={"reading": own})

    monkeypatch.setattr(TASKS["reading"], "resolved", resolved)
    monkeypatch.setattr(TASKS["reading"], "report", lambda self, rows, predictions, metrics: f"<p>{len(rows)}</p>")
    assert gen.check(settings)["choices"]["reading.prefix"]["value"] == "8:"
    assert gen.train(settings).predict("ban", explain=True)["model_input"] == "8: ban"
    page = tmp_path / "report.html"
    assert (
        cli("evaluate", "--run", settings["output"], "--input", settings["data"]["train"], "--report", page).status == 0
    )
    assert page.read_text() == "<p>8</p>"


@pytest.mark.parametrize(("task", "cause"), [("missing", "cannot import"), ("no_task", "not a subclass")])
def test_a_faulty_entry_point_is_named(settings, task, cause):
    with pytest.raises(GenError, match=f"task {task}: .*{cause}"):
        gen.train(settings | {"task": task})


def test_a_package_cannot_replace_a_task_of_ours_or_break_it(settings, config):
    assert len(gen.train(config).predict(toy.rows(2))) == 2
