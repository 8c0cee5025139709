from functools import partial

import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

import gen
from gen.models.devices import own_random_state, training_attention
from tests import toy

ROWS = {"seq2seq": toy.rows, "ner": toy.entity_rows, "qa": toy.question_rows, "match": toy.pair_rows}


@pytest.mark.slow
@pytest.mark.parametrize("task", ROWS)
def test_no_task_trains_or_predicts_with_cudnn_attention_and_torch_is_left_as_it_was(t5, tmp_path, task):
    rows, enabled = ROWS[task](60), set()
    config = toy.settings(t5, tmp_path, rows) | {"task": task, "lengths": {"source": 64, "target": 8}}
    with register_module_forward_pre_hook(lambda *_: enabled.add(torch.backends.cuda.cudnn_sdp_enabled())):
        gen.train(config).evaluate(rows)
    assert enabled == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_fp16_from_accelerates_config_is_refused_for_t5(config, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    with pytest.raises(gen.GenError, match="accelerate's config: T5 overflows"):
        gen.train(config)


@pytest.mark.parametrize("task", ["seq2seq", "match"])
def test_mps_out_of_memory_is_told_as_on_cuda(request, config, task):
    def fail(*_):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, other allocations: 5.00 MB)")

    run = gen.load(request.getfixturevalue("run_folder" if task == "seq2seq" else "match_run"))
    with register_module_forward_pre_hook(fail):
        with pytest.raises(gen.GenError, match=r"memory.* Lower lengths\.source"):
            run.predict(ROWS[task](3))
        with pytest.raises(gen.GenError, match=r"ran out of memory\. Not even one example"):
            gen.train(config)


def test_the_attention_of_training_in_bf16_gives_the_same_and_is_put_back():
    states = torch.randn(2, 4, 9, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    fused = torch.nn.functional.scaled_dot_product_attention(states, states, states)
    with training_attention("cpu", "bf16"):
        assert not torch.backends.cuda.flash_sdp_enabled()
        plain = torch.nn.functional.scaled_dot_product_attention(states, states, states)
    torch.testing.assert_close(plain, fused, atol=0.05, rtol=0)
    assert torch.backends.cuda.flash_sdp_enabled()
    assert not torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()


def test_the_random_state_is_restored_on_apple_silicon_with_an_older_torch(monkeypatch):
    """Up to torch 2.12, the default of `fork_rng`'s `device_type` is "cuda" on every machine."""
    restored = []
    monkeypatch.setattr(torch.random, "fork_rng", partial(torch.random.fork_rng, device_type="cuda"))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: torch.device("mps"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: f"the state of {device}")
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: restored.append(state))
    before = torch.get_rng_state()
    with own_random_state():
        torch.manual_seed(7)
    assert restored == ["the state of 0"]
    assert torch.get_rng_state().equal(before)
