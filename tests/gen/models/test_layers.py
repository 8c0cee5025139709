import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, AutoTokenizer

import gen
from gen.copying import CopyingModel
from gen.errors import GenError
from gen.models.layers import freezable_layers
from gen.training.trainable import freeze_lowest_layers
from tests import toy

SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 64}
RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
FUNNEL = {"d_model": 32, "n_head": 4, "d_head": 8, "d_inner": 64, "architectures": ["FunnelForMaskedLM"]}
XLM = {"emb_dim": 32, "n_layers": 3, "n_heads": 4, "pad_index": 0}
ENCODERS = {
    "bert": SIZES,
    "albert": SIZES | {"embedding_size": 16, "num_hidden_groups": 3},
    "distilbert": {"dim": 32, "n_layers": 3, "n_heads": 4, "hidden_dim": 64},
    "deberta": SIZES | RELATIVE,
    "deberta-v2": SIZES | RELATIVE | {"norm_rel_ebd": "layer_norm", "conv_kernel_size": 3},
    "electra": SIZES | {"embedding_size": 16},
    "modernbert": SIZES | dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 3),
    "xlm": XLM,
    "flaubert": XLM,
    "funnel": FUNNEL | {"block_sizes": [1, 2], "num_decoder_layers": 1},
}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return AutoTokenizer.from_pretrained(toy.save_bert(tmp_path_factory.mktemp("bert")))


def config_of(kind, tokenizer, **changes):
    return AutoConfig.for_model(kind, vocab_size=len(tokenizer), pad_token_id=0, **ENCODERS[kind] | changes)


@pytest.fixture(scope="module")
def albert(tokenizer, tmp_path_factory):
    """As in the real ones, all layers share their weights, and the embeddings are narrower than the layers."""
    folder = tmp_path_factory.mktemp("albert")
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(config_of("albert", tokenizer, num_hidden_groups=1)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("kind", ENCODERS)
def test_each_freezable_layer_can_be_frozen_separately(kind, tokenizer):
    config = config_of(kind, tokenizer)
    model = CopyingModel.from_encoder(AutoModel.from_config(config), tokenizer)
    assert freezable_layers(config) == freezable_layers(model.config) == 3
    trained = []
    for count in range(4):
        freeze_lowest_layers(model.get_encoder(), count)
        trained.append(sum(weight.numel() for weight in model.encoder.parameters() if weight.requires_grad))
    layer = trained[0] - trained[1]
    assert layer > 0
    # ModernBERT's first layer has one norm less than the others.
    assert trained == pytest.approx([trained[0] - count * layer for count in range(4)], abs=2 * 32)
    # Only ModernBERT's last norm and Funnel's upsampling layer lie above the layers.
    above = {"modernbert": 32, "funnel": layer}.get(kind, 0)
    assert trained[3] == above


@pytest.mark.parametrize(
    ("kind", "sharing"),
    [("albert", {"num_hidden_groups": 1}), ("albert", {"num_hidden_groups": 2}), ("funnel", {"block_repeats": [1, 2]})],
)
def test_layers_that_share_their_weights_are_not_freezable(kind, sharing, tokenizer):
    assert freezable_layers(config_of(kind, tokenizer, **sharing)) == 0


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("t5", {"num_layers": 3, "num_decoder_layers": 5}),
        ("bart", {"encoder_layers": 3, "decoder_layers": 5}),
        ("t5gemma", {"encoder": {"num_hidden_layers": 3}, "decoder": {"num_hidden_layers": 5}}),
    ],
)
def test_a_decoder_does_not_count(kind, sizes):
    assert freezable_layers(AutoConfig.for_model(kind, **sizes)) == 3


def test_freezing_shared_layers_is_refused_with_the_reason(albert, tmp_path):
    with pytest.raises(GenError, match=r"freeze_layers is 1, but .* share their weights.*freeze_layers=0"):
        gen.train(toy.settings(albert, tmp_path), ["training.freeze_layers=1"])


@pytest.mark.slow
def test_albert_learns_and_predicts(albert, tmp_path):
    rows = [{"source": row["source"], "target": row["source"].split()[0]} for row in toy.rows(220)]
    gen.train(toy.settings(albert, tmp_path, rows[20:]), ["training.max_steps=30", "training.learning_rate=1e-3"])
    predictions = gen.load(tmp_path / "run").predict([row["source"] for row in rows[:20]])
    assert predictions == [row["target"] for row in rows[:20]]
    name = "encoder.albert_layer_groups.0.albert_layers.0.ffn.weight"
    before = load_file(albert / "model.safetensors")[f"albert.{name}"]
    assert not load_file(tmp_path / "run/model.safetensors")[f"encoder.{name}"].equal(before)
