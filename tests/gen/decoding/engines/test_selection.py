import pytest
import torch
from transformers import T5Config, T5ForConditionalGeneration

import gen
from gen import GenError
from gen.decoding.engines import conversion, selection
from gen.decoding.engines.plain import PlainEngine
from gen.models import backbone
from gen.utils import extras
from tests import toy

ROWS = toy.rows(12, seed=3)


@pytest.fixture
def generate(cli, run_folder, tmp_path, monkeypatch):
    """As if the toy model were wide."""
    monkeypatch.setattr(backbone, "NARROWEST_WORTH_IT", 1)
    monkeypatch.setenv("GEN_CACHE", str(tmp_path / "cache"))
    rows = toy.write_jsonl(tmp_path / "rows.jsonl", ROWS)
    return lambda *overrides: cli("generate", "--run", run_folder, "--input", rows, "--output", "-", *overrides)


def test_the_faster_engine_is_chosen_and_the_model_is_converted_once(generate):
    first, second = generate("device=cpu"), generate("device=cpu")
    plain = generate("decoding.engine=transformers", "decoding.precision=fp32")
    assert first.rows == second.rows == plain.rows
    assert ["with CTranslate2 in fp32" in each.err for each in (first, second)] == [True, True]
    assert ["Converting" in each.err for each in (first, second)] == [True, False]
    assert "with transformers in fp32" in plain.err


@pytest.mark.parametrize(
    "setting",
    ["repetition_penalty=1.2", "early_stopping=never", "renormalize_logits=false", "length_penalty=0.0"],
)
def test_a_setting_that_ctranslate2_would_bend_is_named(generate, setting):
    overrides = ["device=cpu", "decoding.num_beams=4", f"decoding.{setting}"]
    log = generate(*overrides).err
    assert "with transformers" in log
    assert f"decoding.{setting}" in log
    assert f"decoding.{setting}" in generate(*overrides, "decoding.engine=ctranslate2").error


@pytest.mark.parametrize(("precision", "engine"), [("int8", "CTranslate2"), ("bf16", "transformers")])
def test_a_lower_precision_writes_nearly_the_same(generate, precision, engine):
    lower, full = generate("device=cpu", f"decoding.precision={precision}"), generate()
    assert f"with {engine} in {precision}" in lower.err
    same = sum(one["prediction"] == other["prediction"] for one, other in zip(lower.rows, full.rows, strict=True))
    assert same >= len(ROWS) / 2  # how many depends on the CPU's kernels


def test_without_ctranslate2_the_log_says_how_to_get_it(generate, monkeypatch):
    for module in (extras, selection):
        monkeypatch.setattr(module, "is_installed", lambda name: name != "ctranslate2")
    assert "pip install 'ctranslate2" in generate("device=cpu").err
    assert "pip install 'ctranslate2" in generate("decoding.engine=ctranslate2").error


def test_a_wrong_conversion_is_not_used(generate, monkeypatch):
    def with_other_weights(model):
        twin = type(model)(model.config)
        twin.generation_config = model.generation_config
        return twin

    monkeypatch.setattr(conversion, "_as_expected", with_other_weights)
    result = generate("device=cpu")
    assert "gives other probabilities" in result.err
    assert "with transformers" in result.err


@pytest.mark.parametrize("unusual", [{"num_heads": 1}, {"feed_forward_proj": "gated-tanh"}])
def test_a_model_that_ctranslate2_cannot_take_is_told_apart(unusual, tmp_path):
    sizes = {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1}
    with pytest.raises(conversion.Unconvertible, match="this version of it cannot"):
        conversion.convert(T5ForConditionalGeneration(T5Config(**sizes, **unusual)), tmp_path)


def test_out_of_memory_halves_the_batch_until_a_single_row_fails(run_folder, monkeypatch):
    expected, generate, sizes = gen.load(run_folder).predict(ROWS), PlainEngine._search, []

    def within(room):
        def limited(self, sources, count):
            sizes.append(len(sources))
            if len(sources) > room:
                raise torch.OutOfMemoryError
            return generate(self, sources, count)

        monkeypatch.setattr(PlainEngine, "_search", limited)
        return gen.load(run_folder).predict(ROWS)

    assert within(5) == expected
    assert sizes[:3] == [12, 6, 3]
    with pytest.raises(GenError, match="does not fit"):
        within(0)
