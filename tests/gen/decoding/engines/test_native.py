"""The arrangement for Windows, on whatever system runs the tests: no process has both torch and CTranslate2."""

import json
import os
import subprocess
import sys

import pytest

import gen
from gen.decoding.engines.subprocess_calls import InChildProcess
from tests import toy

pytestmark = pytest.mark.slow

FAST = ["decoding.engine=ctranslate2", "decoding.num_beams=3"]
ROWS = toy.rows(6, seed=4)
# Python imports this at the start of every process. Each process notes the two libraries as it loads them.
WATCH = """
import os, sys

def note(event, arguments):
    if event == "import" and arguments[0] in ("torch._C", "ctranslate2._ext"):
        with open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.loaded"), "a") as file:
            print(arguments[0], file=file)

sys.addaudithook(note)
"""
AS_ON_WINDOWS = """
import json, sys, gen
from gen.decoding.engines import native

native.conflicts_with_torch = lambda: True
config, overrides, rows = json.load(sys.stdin)
run = gen.train(config, overrides)
print(json.dumps([run.predict(rows), run._predictor.generator.choice.name]))
"""


def test_training_converting_and_predicting_never_load_both_libraries_in_one_process(config, tmp_path):
    (watched := tmp_path / "watched").mkdir()
    (watched / "sitecustomize.py").write_text(WATCH)
    variables = {"PYTHONPATH": os.pathsep.join([str(watched), *sys.path]), "GEN_CACHE": str(tmp_path / "cache")}
    given = json.dumps([config, [*FAST, "training.max_steps=20"], ROWS])
    command = [sys.executable, "-c", AS_ON_WINDOWS]
    done = subprocess.run(command, input=given, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    plain = gen.load(tmp_path / "run", ["decoding.engine=transformers"]).predict(ROWS)
    assert json.loads(done.stdout) == [plain, "CTranslate2"]
    loaded = {frozenset(file.read_text().split()) for file in watched.glob("*.loaded")}
    assert loaded == {frozenset({"torch._C"}), frozenset({"ctranslate2._ext"})}


def test_a_child_keeps_its_object_and_passes_its_errors_on():
    child = InChildProcess(list, [3, 1])
    child.call("append", 2)
    with pytest.raises(ValueError, match="not in list"):
        child.call("remove", 7)
    assert child.call("__iter__") == [3, 1, 2]
    with pytest.raises(ValueError, match="invalid literal"):
        InChildProcess(int, "one")


def test_a_child_that_dies_is_reported_and_replaced():
    child = InChildProcess(list, [3, 1])
    child._child.kill()
    with pytest.raises(gen.GenError, match=r"has ended.*decoding\.engine=transformers"):
        child.call("copy")
    assert child.call("copy") == [3, 1]


def test_a_child_ends_with_its_owner():
    child = InChildProcess(list)
    process = child._child
    del child
    assert process.poll() is not None
