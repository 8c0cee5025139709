import pytest

import gen
from gen.engines.narrow import NarrowEngine
from gen.engines.plain import PlainEngine
from gen.run_folder import RunFolder
from gen.runs import load_predictor
from gen.tasks import task_for
from tests import toy


@pytest.fixture(scope="module", params=[toy.save_xlm_roberta, toy.save_bert])
def run(request, tmp_path_factory):
    """Barely trained, so that its beams are close and much of the probability lies outside the narrowed tokens."""
    folder = tmp_path_factory.mktemp("narrow")
    gen.train(toy.settings(request.param(tmp_path_factory.mktemp("encoder")), folder), ["training.max_steps=6"])
    return RunFolder(folder / "run")


def generator(run, decoding):
    return load_predictor(run, task_for(run.read_config([f"decoding={{{decoding}}}"]))).generator


@pytest.mark.parametrize(
    "decoding",
    [
        "num_beams: 1, min_new_tokens: 3",
        "num_beams: 5, no_repeat_ngram_size: 2",
        "num_beams: 4, no_repeat_ngram_size: 1, early_stopping: false, length_penalty: 1.5",
        "num_beams: 3, renormalize_logits: false, repetition_penalty: 1.5, min_length: 4",
    ],
)
def test_it_writes_what_the_plain_engine_writes(run, decoding):
    own = generator(run, decoding)
    sources = own.tokenizer([row["source"] for row in toy.rows(20, seed=1)] + ["", "?"]).input_ids
    assert isinstance(own.choice.engine, NarrowEngine)
    assert own.choice.engine.write(sources) == PlainEngine(own.model, own.tokenizer).write(sources)


@pytest.mark.parametrize(
    "decoding",
    [
        "engine: transformers",
        "do_sample: true",
        "suppress_tokens: [9]",
        "bad_words_ids: [[9]]",
        "forced_eos_token_id: 0",
    ],
)
def test_other_settings_get_the_plain_engine(run, decoding):
    assert isinstance(generator(run, decoding).choice.engine, PlainEngine)
