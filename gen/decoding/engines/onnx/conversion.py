"""Writes a model as ONNX files."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from gen.decoding.engines.onnx.parts import model_parts, states_part
from gen.decoding.engines.onnx.session import WEIGHTS
from gen.decoding.engines.onnx.tracing import Part, traced
from gen.decoding.engines.onnx.weights import Int8Plan, WeightFile, with_weights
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
        with torch.no_grad():
            parts = states_part(pretrained_encoder(twin)) if only_encoder else model_parts(twin)
        _write(parts, folder, _int8_plan(twin, parts.values()) if precision == "int8" else Int8Plan())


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


def _int8_plan(model: Any, parts: Iterable[Part]) -> Int8Plan:
    """Run the parts on their made-up examples, to see how large each layer's input is. A head stays in fp32."""
    largest: dict[int, np.ndarray] = {}

    def record(layer: Any, inputs: tuple[Tensor]) -> None:
        magnitudes = inputs[0].abs().flatten(0, -2).amax(dim=0).numpy()
        largest[layer.weight.data_ptr()] = np.maximum(magnitudes, largest.get(layer.weight.data_ptr(), 0))

    whole = model.encoder if isinstance(model, HeadModel) else model
    with ExitStack() as hooks, torch.no_grad():
        for module in whole.modules():
            if type(module) is nn.Linear and min(module.weight.shape) >= _NARROWEST_IN_INT8:
                hooks.enter_context(module.register_forward_pre_hook(record))
        for part in parts:
            part.module(*(part.examples[1][name] for name in part.inputs))
    return Int8Plan({model.get_input_embeddings().weight.data_ptr()}, largest)


def _write(parts: Mapping[str, Part], folder: Path, in_int8: Int8Plan) -> None:
    with (folder / WEIGHTS).open("wb") as file:
        weights = WeightFile(file)
        for name, part in parts.items():
            model = with_weights(traced(part), part.module.state_dict(), weights, in_int8)
            (folder / name).write_bytes(model.SerializeToString())
