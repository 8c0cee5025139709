"""Converted heads, against the torch model."""

import numpy as np
import pytest
import torch

from gen.decoding.engines.base import Unconvertible
from gen.decoding.engines.onnx.conversion import convert
from gen.decoding.engines.onnx.session import HEAD_MODEL, open_session
from gen.models.head_arrays import head_arrays
from gen.models.heads.model import _HEADS
from gen.models.heads.pairs import PairHead
from tests.gen.models.test_heads import INPUTS, model_of

ENCODERS = ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet"]
CASES = [(kind, ENCODERS[number % len(ENCODERS)], {"reads_matches": True}) for number, kind in enumerate(_HEADS)]


@pytest.mark.parametrize(("kind", "encoder", "settings"), [*CASES, ("spans", "mpnet", {"nested": True})])
def test_every_head_gives_the_scores_of_torch_for_a_batch_and_for_one_row(kind, encoder, settings, tmp_path):
    model = model_of(kind, encoder, **settings)
    convert(model, tmp_path, "fp32")
    session = open_session(tmp_path / HEAD_MODEL)
    assert list(session.shapes)[:3] == ["input_ids", "attention_mask", "token_type_ids"]
    for inputs in (INPUTS, INPUTS[2:]):
        found = session.run(head_arrays(inputs, model.config.encoder.pad_token_id))
        with torch.no_grad():
            np.testing.assert_allclose(found["scores"], model(*model.batch(inputs)), atol=1e-3)
            np.testing.assert_allclose(found["embeddings"], model.embed(model.batch(inputs)), atol=1e-4)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (lambda states: states.sum(dim=(1, 2)) + len(states), "gives other results"),
        (lambda states: torch.linalg.eigvals(states[:, :2, :2]).real[:, 0], "cannot be converted"),
    ],
)
def test_a_graph_that_is_wrong_or_impossible_is_refused_quietly(scores, message, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(PairHead, "forward", lambda self, states, batch: scores(states))
    with pytest.raises(Unconvertible, match=message):
        convert(model_of("pair"), tmp_path, "fp32")
    assert capfd.readouterr().out == ""
