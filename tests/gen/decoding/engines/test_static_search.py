import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from gen.decoding.engines import static_search
from gen.decoding.engines.plain import PlainEngine
from gen.decoding.engines.static_search import StaticSearch
from templates.scoring.tree import encode_rows
from tests import toy


@pytest.fixture(scope="module", params=[toy.save_t5, toy.save_bart])
def parts(request, tmp_path_factory):
    """A random model that often ends its text, so that beams end at different steps."""
    folder = request.param(tmp_path_factory.mktemp("static"), layers=2)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def with_likely_end(module, inputs, logits):
        logits *= 8  # or many beams would be tied
        logits[..., tokenizer.eos_token_id] = logits.topk(6).values[..., -1] + 0.5 * logits[..., 9].tanh() * logits.std(
            -1
        )

    model.get_output_embeddings().register_forward_hook(with_likely_end)
    return model, tokenizer


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 1, "no_repeat_ngram_size": 2, "min_new_tokens": 3},
        {"num_beams": 4, "early_stopping": True, "no_repeat_ngram_size": 3, "renormalize_logits": True},
        {"num_beams": 3, "early_stopping": False, "length_penalty": 2.0, "no_repeat_ngram_size": 1},
        {"num_beams": 3, "early_stopping": "never", "forced_bos_token_id": 7, "suppress_tokens": [5, 8]},
        {"num_beams": 5, "length_penalty": 0.0, "min_new_tokens": 4, "no_repeat_ngram_size": 2},
        {"num_beams": 2, "max_new_tokens": 2, "no_repeat_ngram_size": 3},
    ],
)
def test_it_finds_the_beams_that_transformers_finds(parts, settings, monkeypatch):
    monkeypatch.setattr(static_search, "_FIRST_CAPACITY", 3)
    model, tokenizer = parts
    tokens = {f"{name}_token_id": getattr(model.config, f"{name}_token_id") for name in ("eos", "pad", "decoder_start")}
    settings = GenerationConfig(**{"max_new_tokens": 10, "do_sample": False} | tokens | settings)
    model.generation_config = settings
    sources = tokenizer([row["source"] for row in toy.rows(12)]).input_ids
    expected = PlainEngine(model, tokenizer)._search(sources, settings.num_beams)
    with torch.no_grad():
        states, is_token = encode_rows(model, sources)
        found = StaticSearch(model, settings, states, is_token.bool()).run(settings.num_beams, lambda step: step)
    assert found == [[(ids, pytest.approx(total, abs=1e-3)) for ids, total in beams] for beams in expected]
