import logging
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import MemoryHandler

import pytest
import torch
from safetensors.torch import load_file, save_file

import gen
from tests import toy


@pytest.fixture
def warned():
    logger, handler = logging.getLogger("transformers"), MemoryHandler(1000)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING)
    yield handler.buffer
    logger.removeHandler(handler)
    logger.setLevel(level)


@pytest.mark.slow
@pytest.mark.parametrize("save", [toy.save_t5, toy.save_xlm_roberta, toy.save_bert])
def test_transformers_does_not_warn_of_what_a_user_cannot_mend(tmp_path, warned, save):
    (folder := tmp_path / "model").mkdir()
    weights = load_file(save(folder) / "model.safetensors")
    if "shared.weight" in weights:  # as flan-t5 has a head of its own
        save_file(
            weights | {"lm_head.weight": torch.randn_like(weights["shared.weight"])}, folder / "model.safetensors"
        )
    warned.clear()
    gen.train(toy.settings(folder, tmp_path)).predict(toy.rows(1))
    assert [record.getMessage() for record in warned] == []


@pytest.mark.slow
def test_threads_that_load_at_once_each_get_the_whole_model(run_folder):
    def output_layer(_):
        return gen.load(run_folder).model.lm_head.weight

    expected = output_layer(0)
    with ThreadPoolExecutor(8) as pool:
        assert all(torch.equal(weights, expected) for weights in pool.map(output_layer, range(40)))
