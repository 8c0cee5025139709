"""Writes a model as ONNX files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from gen.decoding.engines.onnx.parts import model_parts, states_part
from gen.decoding.engines.onnx.session import WEIGHTS
from gen.decoding.engines.onnx.tracing import Part, traced
from gen.decoding.engines.onnx.weights import WeightFile, with_weights
from gen.models.backbone import Precision
from gen.models.families import family_of
from gen.models.heads import HeadModel
from gen.models.loading import in_fp32, quiet_transformers, sharing_weights
from gen.models.memory import LOADING_REMEDY, within_memory

_NARROWEST_IN_INT8 = 16  # a narrower layer costs nothing, and is often a gate that needs its precision


def convert(model: Any, folder: Path, precision: Precision, *, only_encoder: bool = False) -> None:
    """Write a model into an empty folder, or raise `Unconvertible`.

    Args:
        model: An encoder with a head or the copying decoder, a T5 or a BART.
        folder: Where the graphs and their weights are written.
        precision: `fp32` or `int8`.
        only_encoder: Whether to write only the pretrained encoder, with its last states as the output.
    """
    with within_memory(LOADING_REMEDY), torch.autocast("cpu", enabled=False):
        twin = _traceable(model)
        parts = states_part(pretrained_encoder(twin)) if only_encoder else model_parts(twin)
        _write(parts, folder, _int8_weights(twin) if precision == "int8" else set())


def pretrained_encoder(model: Any) -> nn.Module:
    """Return the pretrained module that reads the input."""
    return family_of(model.config).pretrained_parts(model)[0]


def _traceable(model: Any) -> Any:
    twin = sharing_weights(in_fp32(model)).eval()
    with quiet_transformers():
        for module in twin.modules():
            if isinstance(module, PreTrainedModel):
                module.set_attn_implementation("eager")  # the fused kind would be written as more nodes
    return twin


def _int8_weights(model: Any) -> set[int]:
    """Return the `data_ptr` of the embeddings and the linear layers. A head stays in fp32."""
    whole = model.encoder if isinstance(model, HeadModel) else model
    layers = [module.weight for module in whole.modules() if type(module) is nn.Linear]
    weights = [model.get_input_embeddings().weight, *layers]
    return {weight.data_ptr() for weight in weights if min(weight.shape) >= _NARROWEST_IN_INT8}


def _write(parts: Mapping[str, Part], folder: Path, in_int8: set[int]) -> None:
    with (folder / WEIGHTS).open("wb") as file:
        weights = WeightFile(file)
        for name, part in parts.items():
            model = with_weights(traced(part), part.module.state_dict(), weights, in_int8)
            (folder / name).write_bytes(model.SerializeToString())
