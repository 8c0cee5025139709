import pytest
import torch

from gen.decoding.engines.converters import CONVERTERS
from gen.decoding.generator import Generator, Job
from gen.models.backbone import Backbone, Saved
from gen.models.loading import load_model, load_tokenizer
from gen.tasks.loading import load_config
from gen.types import Prompt
from tests import decoders, toy

PROMPTS = [Prompt(row["source"]) for row in toy.rows(6)]
DECODER_TYPES = sorted(CONVERTERS.keys() - {"t5", "mt5", "bart", "mbart"})


def generator_of(folder, **decoding):
    settings = {"task": "seq2seq", "model": folder, "output": "run", "data": {"train": "rows"}, "device": "cpu"}
    config = load_config(settings | {"lengths": {"source": 32, "target": 8}, "decoding": decoding})
    tokenizer = load_tokenizer(folder, config)
    return Generator(Backbone(load_model(folder, tokenizer, config), tokenizer, Saved(folder, folder.as_posix)), config)


def generated(generator, count=1):
    with generator.predicting():
        return generator.generate(generator.encode(PROMPTS, Job()), Job(), count)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("model_type", ["qwen3", "gemma3_text", "gpt2"])
def test_a_batch_gives_what_transformers_gives_for_each_whole_prompt(model_type, beams, tmp_path):
    generator = generator_of(decoders.save(tmp_path, model_type), num_beams=beams)
    model = generator.backbone.model
    tokenizer = generator.backbone.tokenizer
    for prompt, (found,) in zip(PROMPTS, generated(generator), strict=True):
        ids = torch.tensor([decoders.chat_ids(tokenizer, prompt.source)])
        output = model.generate(
            ids, attention_mask=torch.ones_like(ids), return_dict_in_generate=True, output_scores=True
        )
        assert found.text == tokenizer.decode(output.sequences[0, ids.shape[1] :], skip_special_tokens=True).strip()
        if beams > 1:
            assert found.score == pytest.approx(output.sequences_scores.item(), abs=1e-4)


def test_only_the_encoder_keys_forbid_copying_from_the_prompt(tmp_path):
    folder = decoders.save(tmp_path, "qwen3")
    (word,) = decoders.qwen_tokenizer().encode(" pink")  # which is in the system message
    search = {"num_beams": 2, "sequence_bias": [([word], 50.0)], "max_new_tokens": 2}
    for key, count in {"no_repeat_ngram_size": 1, "encoder_no_repeat_ngram_size": 0}.items():
        found = generated(generator_of(folder, **search, **{key: 1}))
        assert {best.text.count("pink") for (best,) in found} == {count}


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_a_wide_model_stays_on_transformers_unless_ctranslate2_is_asked_for(precision, tmp_path):
    generator = generator_of(decoders.save(tmp_path, "llama", hidden_size=256), precision=precision)
    assert generator.choice.name == "transformers"


@pytest.mark.slow
@pytest.mark.parametrize("model_type", DECODER_TYPES)
def test_ctranslate2_searches_as_transformers_does(model_type, tmp_path):
    model, tokenizer = decoders.tiny(model_type, tie_word_embeddings=False)
    # Both end tokens become likely, so that hypotheses end at different steps and in different ways.
    model.generation_config.eos_token_id = ends = [0, tokenizer.eos_token_id]
    model.get_output_embeddings().weight.data[ends] *= 2.5
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    for search in ({"num_beams": 1}, {"num_beams": 3, "no_repeat_ngram_size": 2}):
        expected = generated(generator_of(tmp_path, engine="transformers", **search), 2)
        assert generated(generator_of(tmp_path, engine="ctranslate2", **search), 2) == toy.about(expected)
