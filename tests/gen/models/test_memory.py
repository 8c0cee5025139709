import platform

import pytest
from transformers import TrainerState

from gen.models.memory import resident_memory
from gen.training.trainer import KeepToMemory

BLOCK, BLOCKS = 60_000, 4000  # under the size from which glibc maps a block apart


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_holes_in_the_heap_are_given_back_once_the_process_has_grown():
    blocks = [bytearray(b"x") * BLOCK for _ in range(BLOCKS)]
    blocks = blocks[::20]
    before = resident_memory()
    KeepToMemory(before).on_step_end(None, TrainerState(global_step=15), None)
    assert before - resident_memory() < BLOCK * BLOCKS / 2
    KeepToMemory(before / 2).on_step_end(None, TrainerState(global_step=15), None)
    assert before - resident_memory() > BLOCK * BLOCKS / 2


def test_memory_that_every_step_takes_again_is_not_given_back_after_each(monkeypatch):
    released, keeper, state = [], KeepToMemory(1), TrainerState()
    monkeypatch.setattr("gen.training.trainer.release_freed_memory", lambda: released.append(state.global_step))
    monkeypatch.setattr("gen.training.trainer.resident_memory", lambda: 1 if state.global_step in released else 2)
    for step in range(1, 101):
        state.global_step = step
        keeper.on_step_end(None, state, None)
    assert 0 < len(released) < 10
