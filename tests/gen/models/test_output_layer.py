"""Adding characters keeps the output layer of a model that has its own, as flan-t5 and mT5 do."""

import pytest
import torch
from safetensors.torch import load_file, save_file

import gen
from gen.training.trainer import Progress
from tests import toy

ROWS = [{"source": "{bal} ban", "target": "{bal}"}, *toy.rows(15)]
# A line break is the only character here that mT5's byte fallback does not give back.
ROWS += [{"source": "bal ban", "target": "bal\nban"}]
LATER_ROWS = [{"source": "bal ban", "target": "{bal}　⁶"}] * 8
BARELY = ["training.learning_rate=1e-5", "training.max_steps=4", "training.save_steps=2"]


@pytest.fixture(scope="module", params=[toy.save_t5, toy.save_mt5])
def untied(request, tmp_path_factory):
    folder = request.param(tmp_path_factory.mktemp("untied"))
    weights = load_file(folder / "model.safetensors")
    output = torch.randn(weights["shared.weight"].shape, generator=torch.Generator().manual_seed(1))
    save_file(weights | {"lm_head.weight": output}, folder / "model.safetensors")
    return folder


def assert_kept(run, untied):
    """The pretrained rows of both tables are nearly unchanged, and there are new rows."""
    pretrained = load_file(untied / "model.safetensors")
    layers = {"lm_head.weight": run.model.get_output_embeddings(), "shared.weight": run.model.get_input_embeddings()}
    for name, layer in layers.items():
        size = len(pretrained[name])
        assert len(layer.weight) == len(run.tokenizer) > size
        torch.testing.assert_close(layer.weight[:size], pretrained[name], atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Input and output embeddings")
@pytest.mark.parametrize("more", [[], ["training.lora.r=4"]], ids=["whole", "lora"])
def test_it_is_kept_through_resuming_saving_and_loading(untied, more, tmp_path, monkeypatch):
    def interrupt(self, args, state, control, **_):
        if state.global_step == 3:
            raise KeyboardInterrupt

    config = toy.settings(untied, tmp_path, ROWS)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "on_step_end", interrupt)
        gen.train(config, [*BARELY, *more])
    assert_kept(gen.train(config, [*BARELY, *more]), untied)
    assert "Resuming from step 2" in (tmp_path / "run/train.log").read_text()
    assert_kept(gen.load(tmp_path / "run"), untied)


@pytest.mark.slow
def test_it_is_kept_by_a_second_training_that_adds_more_and_by_the_conversion(untied, tmp_path):
    first = gen.train(toy.settings(untied, tmp_path, ROWS), BARELY)
    later = toy.settings(tmp_path / "run", tmp_path, LATER_ROWS) | {"output": str(tmp_path / "second")}
    second = gen.train(later, BARELY)
    assert len(second.tokenizer) > len(first.tokenizer)
    assert_kept(second, untied)
    assert gen.load(tmp_path / "second", ["decoding.engine=ctranslate2"]).predict(ROWS) == second.predict(ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("save", [toy.save_t5, toy.save_mbart])
def test_a_tied_output_layer_stays_tied(save, tmp_path):
    (folder := tmp_path / "model").mkdir()
    model = gen.train(toy.settings(save(folder), tmp_path, ROWS), BARELY).model
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight
