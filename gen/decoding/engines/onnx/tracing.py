"""Traces a torch module into an ONNX graph, and checks the graph against the module."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gen.decoding.engines.base import Unconvertible
from gen.decoding.engines.onnx.session import Session
from gen.models.loading import building_model
from gen.models.memory import is_out_of_memory

OPSET = 20
_TOLERANCE = 2e-3

Axes = Mapping[int, str]  # the name of each axis that has no fixed size


class Part(NamedTuple):
    """A module that becomes one ONNX file.

    Attributes:
        module: It takes the inputs in their order, and returns a tuple of the outputs.
        inputs: The axes of each input, by name.
        outputs: The same for the outputs.
        examples: Two sets of inputs that differ in every such axis. The first is traced, and the second is checked.
        metadata: Keys and values to store in the file.
    """

    module: nn.Module
    inputs: Mapping[str, Axes]
    outputs: Mapping[str, Axes]
    examples: Sequence[Mapping[str, Tensor]]
    metadata: Mapping[str, str] = {}


def traced(part: Part) -> onnx.ModelProto:
    """Return the graph of a part. The weights are further inputs, named as in the module's `state_dict`.

    Raises:
        Unconvertible: if the module cannot be traced, or the graph gives other results.
    """
    try:
        model = _trace(part)
        is_right = _gives_same_outputs(part, model)
    except Exception as error:  # an unusual model can fail in torch, in the exporter or in ONNX Runtime
        if is_out_of_memory(error):
            raise
        reason = str(error).strip().partition("\n")[0]
        raise Unconvertible(f"the model cannot be converted to ONNX ({reason})") from error
    if not is_right:
        raise Unconvertible("the converted model gives other results than the original")
    return model


def _trace(part: Part) -> onnx.ModelProto:
    example = part.examples[0]
    file: Any = BytesIO()
    # The exporter keeps global state. It warns of every size that it reads, and the check shows whether one matters.
    with (
        building_model(),
        warnings.catch_warnings(action="ignore"),
        part.module.register_forward_pre_hook(_silence_exporter),
        torch.no_grad(),
        _PlainOperators(),
    ):
        # The other exporter, which is built on `torch.export`, needs a further package and is much slower.
        torch.onnx.export(
            part.module.eval(),
            tuple(example[name] for name in part.inputs),
            file,
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
            opset_version=OPSET,
            input_names=list(part.inputs),
            output_names=list(part.outputs),
            dynamic_axes={name: dict(axes) for name, axes in {**part.inputs, **part.outputs}.items()},
        )
    model = onnx.load_from_string(file.getvalue())
    # The exporter drops an unused input, but a caller should not need to know which a model uses.
    used = {given.name for given in model.graph.input}
    for position, (name, axes) in enumerate(part.inputs.items()):
        if name not in used:
            shape = [axes.get(axis, size) for axis, size in enumerate(example[name].shape)]
            kind = onnx.helper.np_dtype_to_tensor_dtype(example[name].numpy().dtype)
            model.graph.input.insert(position, onnx.helper.make_tensor_value_info(name, kind, shape))
    for node in model.graph.node:
        node.ClearField("doc_string")  # it may hold the paths of our source files
    onnx.helper.set_model_props(model, dict(part.metadata))
    return model


def _silence_exporter(*_: Any) -> None:
    """Turn off the log that the exporter has turned on. A failure would print the graph among the predictions."""
    if set_logging := getattr(torch._C, "_jit_set_onnx_log_enabled", None):
        set_logging(False)


def _gives_same_outputs(part: Part, model: onnx.ModelProto) -> bool:
    example = part.examples[1]
    with torch.no_grad():
        expected = part.module(*(example[name] for name in part.inputs))
    inputs = {name: tensor.numpy() for name, tensor in {**part.module.state_dict(), **example}.items()}
    found = Session(model.SerializeToString()).run(inputs)
    return all(
        one.shape == other.shape and np.allclose(one, other, rtol=_TOLERANCE, atol=_TOLERANCE)
        for one, other in zip(found.values(), (tensor.numpy() for tensor in expected), strict=True)
    )


def _linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    products = states @ weight.t()
    return products if bias is None else products + bias


def _searchsorted(ordered: Tensor, values: Tensor, *, right: bool = False) -> Tensor:
    ordered = ordered.unsqueeze(-2)
    values = values.unsqueeze(-1)
    return (ordered <= values if right else ordered < values).sum(dim=-1)


def _transposed(matrices: Tensor) -> Tensor:
    return matrices.transpose(-1, -2)


def _cumsum(values: Tensor, dim: int) -> Tensor:
    return torch.cumsum(values.long() if values.dtype == torch.bool else values, dim)


def _where(values: Tensor, condition: Tensor, other: Any) -> Tensor:
    if values.dtype == torch.bool:
        chosen: Tensor = (condition & values) | (~condition & other)
        return chosen
    return torch.where(condition, values, other)


def _layer_norm(states: Tensor, shape: Sequence[Any], *more: Any, **options: Any) -> Tensor:
    return nn.functional.layer_norm(states, list(map(int, shape)), *more, **options)


def _pad(values: Tensor, *more: Any, **options: Any) -> Tensor:
    if values.dtype == torch.bool:
        return nn.functional.pad(values.float(), *more, **options).bool()
    return nn.functional.pad(values, *more, **options)


_REPLACEMENTS: dict[Any, Callable[..., Tensor]] = {
    nn.functional.linear: _linear,  # so that a layer is always the same two nodes, which `weights` looks for
    nn.functional.layer_norm: _layer_norm,
    nn.functional.pad: _pad,
    torch.searchsorted: _searchsorted,
    Tensor.cumsum: _cumsum,
    Tensor.where: _where,
    Tensor.mT.__get__: _transposed,  # type: ignore[attr-defined]
}


class _PlainOperators(TorchFunctionMode):
    """Replaces the functions of torch that the exporter lacks, or that ONNX Runtime does not have for booleans."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _REPLACEMENTS.get(func, func)(*args, **kwargs or {})
