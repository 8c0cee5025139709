import json
import shutil
import subprocess
import sys

import pytest

import gen
from gen.decoding.engines.converted import cached_backbone
from gen.inference.run_folder import RunFolder
from gen.models.backbone import Saved
from tests import toy

pytestmark = pytest.mark.slow

FAST = ["decoding.engine=ctranslate2", "device=cpu"]
SOURCES = [*(row["source"] for row in toy.rows(8, seed=5)), "bal </s> ban <extra_id_0> <mask>", "bal " * 200]
LIMITED = [{"source": source, "max_characters": 4} for source in SOURCES[:3]]
IN_A_NEW_PROCESS = """
import json, sys, gen
folders, overrides, sources, limited = json.load(sys.stdin)
runs = [gen.load(folder, overrides) for folder in folders]
found = [run.predict(sources, alternatives=2, explain=True) for run in runs]
loaded = sorted({"torch", "transformers"} & sys.modules.keys())
print(json.dumps([found, loaded, runs[0].predict(limited), type(runs[0].model).__name__]))
"""


def test_a_converted_run_predicts_the_same_without_torch_until_a_row_needs_it(run_folder, bart, tmp_path):
    folders = [str(run_folder)]
    for name, model in {"bart": bart, "mbart": toy.save_mbart(tmp_path)}.items():
        (tmp_path / name).mkdir()
        gen.train(
            toy.settings(model, tmp_path / name), ["training.max_steps=2", "retrieval.separator=</s>", "retrieval.k=1"]
        )
        folders.append(str(tmp_path / name / "run"))
    runs = [gen.load(folder, FAST) for folder in folders]
    expected = [run.predict(SOURCES, alternatives=2, explain=True) for run in runs]
    given = json.dumps([folders, FAST, SOURCES, LIMITED])
    done = subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [expected, [], runs[0].predict(LIMITED), "T5ForConditionalGeneration"]


def test_a_description_is_not_used_once_anything_that_it_was_made_from_has_changed(run_folder, tmp_path, monkeypatch):
    run = RunFolder(shutil.copytree(run_folder, tmp_path / "run"))

    def is_found(*overrides):
        return bool(cached_backbone(Saved(run.path, run.weights_digest), run.read_config([*FAST, *overrides]), None))

    gen.load(run.path, FAST).predict(SOURCES[0])
    assert (is_found(), is_found("decoding.num_beams=2"), is_found("language=de")) == (True, True, False)
    for name in ("tokenizer.json", "generation_config.json", "config.json", "model.safetensors"):
        (run.path / name).write_bytes((before := (run.path / name).read_bytes()) + b" ")
        assert not is_found()
        (run.path / name).write_bytes(before)
    assert is_found()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "another")
    assert not is_found()
