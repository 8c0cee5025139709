import pytest
import torch

import gen
from gen.decoding.engines.plain import PlainEngine, ShortlistEngine
from gen.decoding.generator import Job
from gen.inference.predictor import load_predictor
from gen.inference.run_folder import RunFolder
from gen.tasks.registry import task_for
from gen.types import Prompt
from tests import toy

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[toy.save_xlm_roberta, toy.save_bert])
def run(request, tmp_path_factory):
    """Barely trained, so that its beams are close and much of the probability lies outside the shortlist."""
    folder = tmp_path_factory.mktemp("shortlist")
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
    sources = own.backbone.tokenizer([row["source"] for row in toy.rows(20, seed=1)] + ["", "?"]).input_ids
    assert isinstance(own.choice.engine, ShortlistEngine)
    plain = PlainEngine(own.backbone.model, own.backbone.tokenizer).generate(sources, 3)
    assert own.choice.engine.generate(sources, 3) == toy.about(plain)


@pytest.mark.parametrize(
    "decoding",
    ["num_beams: 4", "num_beams: 3, no_repeat_ngram_size: 2, length_penalty: 2", "num_beams: 3, max_new_tokens: 2"],
)
def test_hypotheses_have_the_scores_that_transformers_gives(run_folder, decoding):
    own = generator(RunFolder(run_folder), decoding)
    batch = own.backbone.tokenizer([row["source"] for row in toy.rows(8, seed=1)], padding=True, return_tensors="pt")
    theirs = own.backbone.model.generate(
        **batch, num_return_sequences=3, output_scores=True, return_dict_in_generate=True
    )
    sources = [ids[mask.bool()].tolist() for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)]
    ours = [
        each for found in PlainEngine(own.backbone.model, own.backbone.tokenizer).generate(sources, 3) for each in found
    ]
    assert [each.text for each in ours] == own.backbone.tokenizer.batch_decode(
        theirs.sequences, skip_special_tokens=True
    )
    assert [each.score for each in ours] == pytest.approx(theirs.sequences_scores.tolist(), abs=1e-4)


@pytest.mark.parametrize("decoding", ["num_beams: 1, max_new_tokens: 6", "num_beams: 1, do_sample: true"])
def test_a_single_hypothesis_scores_its_mean_log_probability(run_folder, decoding):
    own = generator(RunFolder(run_folder), decoding)
    for each in own.encode([Prompt(row["source"]) for row in toy.rows(6, seed=1)], Job()):
        ((only,),) = own.generate(
            [each], Job(rng=torch.Generator().manual_seed(0)), count=1 if "sample" in decoding else 3
        )
        ((total,),) = own.score([each], [only.text], Job())
        tokens = own.backbone.tokenizer(only.text).input_ids
        if not only.has_ended:  # it was stopped at the limit, so the end token is no part of it
            with own.prefix_scorers([each.ids]) as groups:
                ((_, scorer),) = groups
                total -= scorer.log_probs([(0, own.traits.start, *tokens[:-1])], [tokens.pop()])[0]
        # The search shares out the little probability that the sentinels have.
        assert only.score == pytest.approx(total / len(tokens), abs=5e-3)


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
