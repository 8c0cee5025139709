"""What docs/architecture.md says is true. A new model family and a new engine need only the code shown here."""

import ast
import json
import re
import subprocess
import sys
from copy import deepcopy

import pytest
import torch

import gen
from gen.config.choices import Choice
from gen.decoding.engines import selection
from gen.decoding.engines.kinds import EngineKind
from gen.decoding.engines.plain import PlainEngine
from gen.models import families
from gen.models.families.encoder_decoder import EncoderDecoder
from gen.tasks.loading import load_config
from gen.tasks.registry import TASKS
from tests import toy
from tests.manual import ROOT, Manual


class Bart(EncoderDecoder):
    """An example of a model family. It gives BART its own training settings."""

    description = "a BART"

    def accepts(self, model_config):
        return model_config.model_type == "bart"

    def learning_rate(self, architecture):
        return 5e-5

    def training_choices(self, architecture):
        yield Choice("training.label_smoothing_factor", 0.1, "BART's own fine-tuning used label smoothing.")


class HalfWeights(EngineKind):
    """An example of an engine. It runs transformers with weights in bf16."""

    key = "half"
    module = "torch"
    name = "transformers with bf16 weights"

    def is_faster(self, request):
        return request.config.decoding.precision == "bf16"

    def obstacles(self, request):
        if request.backbone.device == "mps":
            yield "does not run on mps"

    def build(self, request):
        model = deepcopy(request.backbone.model).to(torch.bfloat16)
        return PlainEngine(model, request.backbone.tokenizer, "bf16"), "bf16"


def test_the_example_family_trains_with_its_settings(bart, tmp_path, monkeypatch):
    monkeypatch.setattr(families, "FAMILIES", [Bart(), *families.FAMILIES])
    gen.train(toy.settings(bart, tmp_path), ["training.learning_rate=null"])
    training = load_config(tmp_path / "run/config.yaml").training
    assert (training.learning_rate, training.label_smoothing_factor) == (5e-5, 0.1)


@pytest.mark.parametrize("task", ["seq2seq", "classify"])
def test_the_example_engine_generates_and_scores(cli, run_of, monkeypatch, task):
    folder, rows = run_of(task)
    arguments = ["generate", "--run", folder, "--input=-", "--output=-"]
    usual = cli(*arguments, stdin=json.dumps(rows[0]))
    monkeypatch.setattr(selection, "FASTER", [HalfWeights(), *selection.FASTER])
    result = cli(*arguments, "decoding.precision=bf16", stdin=json.dumps(rows[0]))
    assert "Predicting with transformers with bf16 weights" in result.err
    expected = usual.rows[0]["prediction"]
    if task == "classify":
        expected["score"] = pytest.approx(expected["score"], abs=0.05)
    assert result.rows[0]["prediction"] == expected


def test_no_module_outside_the_tasks_has_a_tasks_name_as_a_value_or_an_attribute():
    found = []
    names = list(TASKS)
    for path in (ROOT / "gen").rglob("*.py"):
        if path.is_relative_to(ROOT / "gen/tasks") or path.name == "tokens.py":  # `ner` is a column of other tools
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_value = isinstance(node, ast.Constant) and node.value in names
            is_section = isinstance(node, ast.Attribute) and node.attr in names and "config" in ast.unparse(node.value)
            found += [f"{path}:{node.lineno}"] if is_value or is_section else []
    assert found == []


@pytest.mark.slow
def test_the_way_a_run_loads_does_not_depend_on_what_was_imported(run_folder):
    overrides = ["decoding.engine=ctranslate2"]
    gen.load(run_folder, overrides).predict("bal")
    code = f"import gen; print(type(gen.load({str(run_folder)!r}, {overrides})._predictor.generator.backbone).__name__)"
    without_torch = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert (
        type(gen.load(run_folder, overrides)._predictor.generator.backbone).__name__
        == without_torch
        == "DescribedBackbone"
    )


@pytest.mark.parametrize("page", ["architecture.md", "methods.md"])
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:gen|retrieval|templates|tests)/[\w/.]*)`", Manual.of_today().pages[page])
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
