import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from ruamel.yaml import YAML

import gen
from gen.config.sources import changed_keys
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.training.model_card import model_card
from tests import toy

pytestmark = pytest.mark.slow


def block(card, language):
    return re.search(rf"```{language}\n(.*?)```", card, re.DOTALL)[1]


@pytest.mark.parametrize(("family", "beams"), [("t5", 3), ("bart", 1), ("bart", 3)])
def test_the_snippet_gives_the_same_predictions(request, family, tmp_path, beams):
    settings = ["seq2seq={prefix: 'red: ', lowercase_source: true}", "lengths.source=12", f"decoding.num_beams={beams}"]
    rows = toy.rows(6)
    gen.train(
        toy.settings(request.getfixturevalue(family), tmp_path, rows),
        [*settings, *toy.QUICK_LEARNING, "training.max_steps=80", "training.learning_rate=0.004"],
    )
    card, names = (tmp_path / "run/README.md").read_text(), {}
    exec(block(card, "python").replace("NAME_OR_FOLDER", str(tmp_path / "run")), names)
    overrides = re.findall(r"seq2seq\.\w+=false", card)
    sources = [f" {row['source'].title()}\n {row['target']} " for row in [*rows, *toy.rows(4, seed=1)]]
    wanted = gen.load(tmp_path / "run", overrides).predict(sources)
    assert list(map(names["predict"], sources)) == wanted
    assert (len(set(wanted)) > 1, overrides) == (True, ["seq2seq.grounded=false"])


def test_a_run_that_needs_gen_says_so_and_has_true_settings_and_no_local_path(run_folder, match_run):
    for run in (run_folder, match_run):
        card, stored = (run / "README.md").read_text(), load_config(run / "config.yaml")
        assert "needs `gen`" in card and "```python" not in card
        assert run.parts[1] not in card and "base_model" not in card
        listed = load_config(YAML(typ="safe", pure=True).load(block(card, "yaml")) | {"output": "run"})
        tuned = {key for key in changed_keys(listed, stored) if key.startswith("match.")}
        assert changed_keys(listed, stored).keys() - tuned == {"model", "output", "data.train"}


def test_the_hub_can_read_the_base_model_the_language_and_the_scores(run_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = Path(shutil.copytree(run_folder, "earlier"), "config.yaml")
    earlier.write_text(re.sub(r"(?m)^model:\s.*", "model: google-t5/t5-small", earlier.read_text()))
    settings = {"task": "ner", "model": "earlier", "language": "ja", "output": "runs/名前", "data": {"train": "a"}}
    scores = {"test": {"rows": 9, "precision": 1.0, "recall": 2.0, "f1": 3.5}}
    data = ModelCard(model_card(task_for(load_config(settings)), "t5", 9, scores, False)).data
    assert (data.base_model, data.language, data.pipeline_tag) == ("google-t5/t5-small", ["ja"], "token-classification")
    assert (data.eval_results[-1].metric_type, data.eval_results[-1].metric_value) == ("f1", 3.5)
