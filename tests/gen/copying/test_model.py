import pytest
import torch
from hypothesis import given, settings
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

from gen.copying import CopyingModel
from templates import Scorer
from tests import toy
from tests.templates.scoring.test_scorer import batches, many_candidates, own_score


@pytest.fixture(scope="module", params=[toy.save_xlm_roberta, toy.save_bert])
def encoder(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def tokenizer(encoder):
    return AutoTokenizer.from_pretrained(encoder)


@pytest.fixture(scope="module")
def model(encoder, tokenizer):
    torch.manual_seed(0)
    model = CopyingModel.from_encoder(AutoModel.from_pretrained(encoder), tokenizer, width=24)
    model.extend_vocabulary(tokenizer("bal bas red")["input_ids"])
    # As it starts, the decoder hardly heeds its matches or depths, and a fault in them would not show.
    for weight in model.decoder.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    return model.eval()


@pytest.fixture(scope="module")
def batch(tokenizer):
    return tokenizer(["bal ban bar bal bas", "ban bar"], padding=True, return_tensors="pt")


def test_the_encoder_keeps_its_weights(model, encoder):
    saved = AutoModel.from_pretrained(encoder).state_dict()
    assert all(weight.equal(saved[name]) for name, weight in model.encoder.state_dict().items())


def test_a_new_decoder_tells_its_first_two_steps_apart_before_it_has_learned_depths(encoder, tokenizer, batch):
    model = CopyingModel.from_encoder(AutoModel.from_pretrained(encoder), tokenizer, width=24).eval()
    torch.nn.init.zeros_(model.decoder.depth.weight)
    logits = model(**batch, labels=batch["input_ids"]).logits
    assert (logits[:, 0] - logits[:, 1]).abs().max() > 1e-3


def test_every_token_has_a_probability_and_they_add_up(model, batch):
    logits = model(**batch, labels=batch["input_ids"]).logits
    assert logits.isfinite().all()
    torch.testing.assert_close(logits.exp().sum(dim=2), torch.ones(logits.shape[:2]))


@pytest.mark.slow
@settings(max_examples=20)
@given(texts=batches)
def test_the_tree_gives_minus_the_models_own_loss(model, tokenizer, texts):
    expected = [[own_score(model, tokenizer, source, text) for text in candidates] for source, candidates in texts]
    scores = Scorer(model, tokenizer).score_batch(*zip(*texts, strict=True))
    assert scores == [pytest.approx(row, abs=1e-4) for row in expected]


def test_a_tree_that_grows_and_starts_again_scores_as_rows_do(model, tokenizer):
    tree, rows = (
        Scorer(model, tokenizer, tree=tree).score("bal ban bal", many_candidates(800)) for tree in (True, False)
    )
    assert tree == pytest.approx(rows, abs=1e-4)


def test_beams_with_the_cache_equal_those_without(model, batch):
    options = {"num_beams": 3, "min_new_tokens": 8, "max_new_tokens": 8, "no_repeat_ngram_size": 2}
    options |= {"return_dict_in_generate": True, "output_scores": True}
    cached, plain = (model.generate(**batch, **options, use_cache=use_cache) for use_cache in (True, False))
    assert cached.past_key_values.get_seq_length() == 8
    assert cached.sequences.equal(plain.sequences)
    torch.testing.assert_close(cached.sequences_scores, plain.sequences_scores)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.3)])
def test_a_saved_model_opens_with_the_auto_class(model, tokenizer, tmp_path, dtype, tolerance):
    model.save_pretrained(tmp_path)
    opened = AutoModelForSeq2SeqLM.from_pretrained(tmp_path, dtype=dtype)
    expected = own_score(model, tokenizer, "bal ban", "red ban pink")
    assert own_score(opened, tokenizer, "bal ban", "red ban pink") == pytest.approx(expected, abs=tolerance)


def test_the_longest_source_that_the_config_allows_can_be_read(model):
    source = torch.full((1, model.config.max_position_embeddings), 7)
    assert model(source, labels=source[:, :3]).loss.isfinite()
