import pytest
from safetensors.torch import load_file

import gen
from gen.errors import GenError
from gen.training.trainable import freeze_lowest_layers
from tests import toy


@pytest.mark.slow
@pytest.mark.parametrize("save", [toy.save_t5, toy.save_bart, toy.save_mbart])
@pytest.mark.parametrize("more", [[], ["training.lora.r=4"], ["training.gradient_checkpointing=true"]])
def test_only_the_layers_above_the_frozen_ones_learn(save, more, tmp_path):
    (folder := tmp_path / "model").mkdir()
    model = save(folder, layers=2)
    gen.train(toy.settings(model, tmp_path), ["training.freeze_layers=1", *more])
    before, after = (load_file(each / "model.safetensors") for each in (model, tmp_path / "run"))
    changed = " ".join(name.replace("block", "layers") for name in before if not before[name].equal(after[name]))
    assert "encoder.layers.1." in changed
    assert "decoder.layers.0." in changed
    assert "encoder.layers.0." not in changed


@pytest.mark.slow
@pytest.mark.parametrize("save", [toy.save_t5, toy.save_bart, toy.save_mbart, toy.save_xlm_roberta, toy.save_bert])
def test_no_gradient_has_to_pass_through_frozen_layers(save, tmp_path):
    (folder := tmp_path / "model").mkdir()
    run = gen.train(toy.settings(save(folder), tmp_path))
    encoder, outputs = run.model.get_encoder(), []
    freeze_lowest_layers(encoder, 1)
    layer = next(
        module for name, module in encoder.named_modules() if name.endswith(("layers.0", "layer.0", "block.0"))
    )
    layer.register_forward_hook(lambda _, __, output: outputs.append(output[0]))
    encoder(input_ids=run.tokenizer("bal ban", return_tensors="pt").input_ids.to(run.model.device))
    assert [output.requires_grad for output in outputs] == [False]


@pytest.mark.slow
def test_a_copying_model_is_trained_and_saved_with_its_kept_layers_on_a_sample_of_the_rows(tmp_path):
    (folder := tmp_path / "model").mkdir()
    settings = ["training.keep_layers=2", "training.freeze_layers=1", "training.max_rows=10", "retrieval.k=1"]
    run = gen.train(toy.settings(toy.save_bert(folder, layers=3), tmp_path), settings)
    assert len(run.model.encoder.encoder.layer) == 2
    assert "train: 10 examples" in (tmp_path / "run/train.log").read_text()
    rows = toy.rows(20)
    neighbours = {found["neighbours"][0]["row"] for found in run.predict(rows, explain=True)}
    assert len(neighbours) > 10


def test_more_layers_than_there_are_is_refused(config):
    with pytest.raises(GenError, match="freeze_layers is 2, but the encoder has 1"):
        gen.train(config, ["training.freeze_layers=2"])
