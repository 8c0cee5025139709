"""Gives a torch model an encoder that ONNX Runtime runs in int8. The rest of the model stays in torch."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from gen.decoding.engines.onnx.conversion import pretrained_encoder
from gen.decoding.engines.onnx.session import ENCODER, open_session
from gen.models.loading import sharing_weights


def with_int8_encoder(model: Any, folder: Path) -> Any:
    """Return a copy of a model whose encoder is the one that was converted into `folder`."""
    session = open_session(folder / ENCODER)

    def encode(input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> BaseModelOutput:
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        outputs = session.run({"input_ids": input_ids.numpy(), "attention_mask": mask.numpy()})
        states: Any = torch.from_numpy(outputs["states"])
        return BaseModelOutput(last_hidden_state=states)

    twin = sharing_weights(model)
    pretrained_encoder(twin).forward = encode
    return twin
