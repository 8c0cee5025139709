import os
import platform
import subprocess
import sys

import pytest
from transformers import TrainerState

from gen.models.memory import resident_memory
from gen.training.trainer import ReleaseFreedMemory

BLOCK, BLOCKS = 60_000, 4000  # under the size from which glibc maps a block apart
ONLY_GLIBC = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
KEPT = """
import sys
from gen.models.memory import owning_the_process, resident_memory, reusing_freed_memory

def keeps():
    bytearray(b"x") * 200_000_000
    return resident_memory() - before > 100_000_000

before = resident_memory()
with reusing_freed_memory(sys.argv[1]):  # as a library
    print(keeps())
with owning_the_process(), reusing_freed_memory(sys.argv[1]):
    print(keeps())
print(keeps())
"""


@pytest.mark.slow
@ONLY_GLIBC
@pytest.mark.parametrize(
    ("device", "given", "kept"),
    [("cpu", {}, "True"), ("cuda", {}, "False"), ("cpu", {"MALLOC_TRIM_THRESHOLD_": "1000"}, "False")],
)
def test_large_blocks_are_kept_only_while_the_command_trains_on_a_cpu_and_the_user_has_not_said_otherwise(
    device, given, kept
):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")} | given
    output = subprocess.check_output([sys.executable, "-c", KEPT, device], env=variables, text=True)
    assert output.split() == ["False", kept, "False"]


@ONLY_GLIBC
def test_holes_in_the_heap_are_given_back_once_the_process_has_grown():
    blocks = [bytearray(b"x") * BLOCK for _ in range(BLOCKS)]
    blocks = blocks[::20]
    before = resident_memory()
    ReleaseFreedMemory(before).on_step_end(None, TrainerState(global_step=15), None)
    assert before - resident_memory() < BLOCK * BLOCKS / 2
    ReleaseFreedMemory(before / 2).on_step_end(None, TrainerState(global_step=15), None)
    assert before - resident_memory() > BLOCK * BLOCKS / 2


def test_memory_that_every_step_takes_again_is_not_given_back_after_each(monkeypatch):
    released, keeper, state = [], ReleaseFreedMemory(1), TrainerState()
    monkeypatch.setattr("gen.training.trainer.release_freed_memory", lambda: released.append(state.global_step))
    monkeypatch.setattr("gen.training.trainer.resident_memory", lambda: 1 if state.global_step in released else 2)
    for step in range(1, 101):
        state.global_step = step
        keeper.on_step_end(None, state, None)
    assert 0 < len(released) < 10
