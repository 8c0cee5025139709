"""The heads and the cache of frozen layers, each against a plain computation."""

from itertools import product

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

from gen.models.head_arrays import scores_by_input
from gen.models.heads import HeadConfig, HeadModel
from gen.models.heads.frozen import FrozenLayers
from gen.models.layers import _PLAIN_STACKS, keep_lowest_layers
from gen.training.trainable import freeze_lowest_layers
from gen.types import HeadInput
from templates.ner.window_spans import UNTAUGHT

SPANS = np.array([(first, last, last - first + 1) for first in range(1, 4) for last in range(first, 4)])
INPUTS = [
    HeadInput([5, 6, 3, 7, 6, 8, 9, 3], 3, SPANS),
    HeadInput([5, 9, 3, 9, 3], 3, SPANS[:4]),
    HeadInput([5, 9, 3, 9, 3], 2, SPANS[:1]),
]


def model_of(kind, model_type="bert", **settings):
    """A model whose weights are all random, those of the head too."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 12, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    sizes |= {"hidden_dim" if model_type == "distilbert" else "intermediate_size": 16}
    encoder = AutoModel.from_config(AutoConfig.for_model(model_type, **sizes))
    model = HeadModel(HeadConfig(encoder.config, kind, ["a", "b"], separator_id=3, **settings), encoder)
    for weight in model.head.parameters():
        if weight.requires_grad:
            weight.data.normal_(std=0.2)
    return model.eval()


def scores_of(model, inputs):
    if model.config.kind != "spans":
        inputs = [given._replace(spans=None) for given in inputs]
    with torch.no_grad():
        return scores_by_input(model(*model.batch(inputs)).numpy(), inputs)


@pytest.mark.parametrize("kind", ["labels", "spans", "answer", "pair"])
def test_a_row_has_the_same_scores_in_a_batch_as_alone_and_after_saving(kind, tmp_path):
    model = model_of(kind, reads_matches=True)
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    for given, in_batch in zip(INPUTS, scores_of(model, INPUTS), strict=True):
        np.testing.assert_allclose(in_batch, scores_of(loaded, [given])[0], atol=1e-5)


def plain_logits(model):
    """The logits of the first input's spans, by their first and last token."""
    states = model.states(model.batch(INPUTS[:1]))[0]
    first, last, inside, before, after = (states @ model.head.vectors[:, role].T for role in range(5))
    logits = {}
    for start, end, words in SPANS:
        edges = first[start] + last[end] + before[start - 1] + after[end + 1]
        pooled = inside[start : end + 1].sum(dim=0) / words**0.5
        logits[start, end] = (edges + pooled + model.head.length_bias[:, words - 1]).detach().numpy()
    return logits


def log_total(logits, token):
    return np.log(1 + sum(np.exp(own).sum() for (start, end), own in logits.items() if start <= token <= end))


def loss_of(model, targets, noise=0):
    batch = model.batch(INPUTS[:1])
    return model.loss(model.states(batch), batch, torch.tensor(targets), noise).item()


@pytest.mark.parametrize("nested", [False, True])
def test_a_span_s_score_is_the_sum_over_its_tokens_roles_against_its_rivals(nested):
    model = model_of("spans", nested=nested)
    logits = plain_logits(model)
    for (start, end), found in zip(logits, scores_of(model, INPUTS[:1])[0], strict=True):
        rivals = {(start, end): logits[start, end]} if nested else logits
        total = np.mean([log_total(rivals, token) for token in range(start, end + 1)])
        np.testing.assert_allclose(found, logits[start, end] - total, atol=1e-5)


def test_the_loss_is_that_of_each_entity_and_of_each_other_token_without_the_untaught_spans():
    model = model_of("spans")
    logits = plain_logits(model)
    del logits[2, 3]
    of_entity = (log_total(logits, 1) + log_total(logits, 2)) / 2 - logits[1, 2][1]
    assert loss_of(model, [0, 2, 0, 0, UNTAUGHT, 0]) == pytest.approx(of_entity + log_total(logits, 3), abs=1e-4)


def test_a_sure_entity_that_is_unmarked_costs_a_limited_loss():
    model = model_of("spans")
    model.head.length_bias.data += 30
    assert loss_of(model, [0] * 6) > 60
    assert loss_of(model, [0] * 6, noise=0.5) == pytest.approx(3 * np.log(2), abs=1e-4)


def test_a_label_keeps_its_weights_when_others_come_and_go():
    model = model_of("spans", is_fitted=True)
    before = plain_logits(model)
    model.set_span_labels(["c", "b"], np.eye(2, 16), nested=False)
    assert [own[1] for own in plain_logits(model).values()] == pytest.approx(
        [own[1] for own in before.values()], abs=1e-5
    )
    assert model.head.vectors[0, 0].argmax() == 0
    assert not model.config.is_fitted


@pytest.mark.parametrize("model_type", sorted(_PLAIN_STACKS))
def test_cached_frozen_layers_give_the_scores_and_gradients_of_the_whole_encoder(model_type):
    model = model_of("pair", model_type)
    freeze_lowest_layers(model.encoder, 2)

    def result(inputs):
        scores = model(*model.batch(inputs))
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        return scores, torch.autograd.grad(scores.sum(), trained)

    frozen = FrozenLayers(model.encoder, 2, most_bytes=1e6)
    plain = result(INPUTS)
    model.frozen = frozen
    result(INPUTS[1:2])
    torch.testing.assert_close(result(INPUTS), plain, atol=1e-5, rtol=1e-4)
    model.frozen._lower = None  # so only the cache can answer
    torch.testing.assert_close(result(INPUTS), plain, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("most_bytes", "in_bf16"), list(product([0, 600], [False, True])))
def test_the_cache_keeps_to_its_size_and_leaves_the_weights_in_fp32(most_bytes, in_bf16):
    model = model_of("pair")
    plain = scores_of(model, INPUTS)
    model.frozen = FrozenLayers(model.encoder, 2, most_bytes, in_bf16)
    np.testing.assert_allclose(scores_of(model, INPUTS), plain, atol=0.05 if in_bf16 else 1e-5)
    assert most_bytes / 2 <= sum(states.nbytes for states in model.frozen._cache.values()) <= most_bytes
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.mark.parametrize("model_type", sorted(_PLAIN_STACKS))
def test_an_encoder_without_its_top_layer_gives_the_states_below_that_layer(model_type):
    encoder = model_of("pair", model_type).encoder
    ids = torch.tensor([INPUTS[0].ids])
    below = encoder(ids, output_hidden_states=True).hidden_states[2]
    keep_lowest_layers(encoder, 2)
    torch.testing.assert_close(encoder(ids).last_hidden_state, below)
    assert encoder.config.num_hidden_layers == 2
