"""Writes the weights of traced graphs to one file, in fp32 or in int8.

In int8, each token and each row of weights has its own scale. ONNX Runtime's dynamic quantization has one scale for a
whole batch, with which a row's prediction would depend on the other rows, and one large value would blur them all.

A few dimensions of a model's states are always far larger than the others, and would use up the range of int8. So the
states are divided by a factor for each dimension, and the weights multiplied by it (Xiao et al., 2023: SmoothQuant).
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor

from gen.decoding.engines.onnx.session import WEIGHTS

_INPUT_STEPS = 127
_INPUT_ZERO = 128
_WEIGHT_STEPS = 63  # without VNNI, two products are added in 16 bits, and a larger weight would overflow them
_EMBEDDING_STEPS = 127
_SMOOTHING_POWER = 0.5  # how much of a large dimension is moved into the weights
_TINY = 1e-12
_ALIGNMENT = 4096  # ONNX Runtime maps the file into memory
_LARGEST_INLINE = 1024  # bytes
_RUNTIME_DOMAIN = "com.microsoft"
_CONSTANTS = {
    "int8.last_axis": np.array([-1]),
    "int8.tiny": np.array(_TINY, np.float32),
    "int8.step": np.array(1 / _INPUT_STEPS, np.float32),
    "int8.zero": np.array(_INPUT_ZERO, np.uint8),
}


Form = Callable[[np.ndarray], list[np.ndarray]]  # makes the stored arrays of a weight


class Int8Plan(NamedTuple):
    """Says which weights are stored in int8. Each is known by its `data_ptr`."""

    embeddings: Collection[int] = ()
    layers: Mapping[int, np.ndarray] = {}  # the largest magnitude that each dimension of a layer's input has had


class WeightFile:
    """Stores arrays for the graphs of one model. An array that several graphs use is stored once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._stored: dict[object, list[TensorProto]] = {}

    def stored(self, weight: Tensor, form: Form) -> list[TensorProto]:
        """Return the initializers of the arrays that `form` makes of a weight."""
        key = (weight.data_ptr(), weight.shape, form.func if isinstance(form, partial) else form)
        if key not in self._stored:
            name = f"weight.{len(self._stored)}"
            arrays = form(weight.detach().numpy())
            self._stored[key] = [self._write(f"{name}.{number}", array) for number, array in enumerate(arrays)]
        return self._stored[key]

    def _write(self, name: str, array: np.ndarray) -> TensorProto:
        if array.nbytes <= _LARGEST_INLINE:
            return numpy_helper.from_array(array, name)
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL)
        for key, value in {"location": WEIGHTS, "offset": self._file.tell(), "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._file.write(np.ascontiguousarray(array).data)
        return tensor


def with_weights(
    traced: onnx.ModelProto, weights: Mapping[str, Tensor], file: WeightFile, in_int8: Int8Plan
) -> onnx.ModelProto:
    """Return a graph that reads its weights from the file.

    Args:
        traced: A graph whose weights are inputs.
        weights: The weights by name.
        file: Where they are written.
        in_int8: The weights that are to be in int8.
    """
    rewriter = _Rewriter(weights, file, in_int8)
    for node in traced.graph.node:
        rewriter.add(node)
    inputs = [given for given in traced.graph.input if given.name not in weights]
    nodes = rewriter.needed_nodes({output.name for output in traced.graph.output})
    graph = helper.make_graph(nodes, "gen", inputs, traced.graph.output, rewriter.initializers_of(nodes))
    opsets = [*traced.opset_import, helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=traced.ir_version, producer_name="gen")
    model.metadata_props.extend(traced.metadata_props)
    return model


class _Rewriter:
    """Copies nodes, and replaces those that multiply by a layer's weights or look up an embedding."""

    def __init__(self, weights: Mapping[str, Tensor], file: WeightFile, in_int8: Int8Plan) -> None:
        self._weights = dict(weights)
        self._file = file
        self._in_int8 = in_int8
        self._nodes: list[NodeProto] = []
        self._initializers = {name: numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items()}
        self._transposed: dict[str, Tensor] = {}  # by the name of the node's output
        self._quantized: dict[tuple[str, bytes], tuple[str, str]] = {}  # several layers may read the same states

    def add(self, node: NodeProto) -> None:
        first = self._weights.get(node.input[0]) if node.input else None
        if node.op_type == "Transpose" and first is not None and first.dim() == 2:
            self._transposed[node.output[0]] = first
        if node.op_type == "MatMul" and node.input[1] in self._transposed:
            self._add_product(node.input[0], self._transposed[node.input[1]], node.output[0])
        elif node.op_type == "Gather" and first is not None and first.data_ptr() in self._in_int8.embeddings:
            self._add_lookup(node.input[1], first, node.output[0])
        else:
            self._nodes.append(node)

    def needed_nodes(self, outputs: set[str]) -> list[NodeProto]:
        """Return the nodes that the outputs depend on. The weights that they still read are stored as they are."""
        needed = set(outputs)
        kept = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        for node in kept:
            for position, name in enumerate(node.input):
                if name in self._weights:
                    (node.input[position],) = self._store(self._weights[name], _unchanged)
        return kept[::-1]

    def initializers_of(self, nodes: list[NodeProto]) -> list[TensorProto]:
        read = {name for node in nodes for name in node.input}
        return [tensor for name, tensor in self._initializers.items() if name in read]

    def _add_product(self, states: str, weight: Tensor, output: str) -> None:
        magnitudes = self._in_int8.layers.get(weight.data_ptr())
        if magnitudes is None:
            self._node("MatMul", [states, *self._store(weight, _transposed)], output)
            return
        factors = (magnitudes / max(magnitudes.mean(), _TINY)).clip(min=1) ** _SMOOTHING_POWER
        values, scales, inverses = self._store(weight, partial(_int8_layer, factors=factors))
        key = (states, factors.tobytes())
        if key not in self._quantized:
            self._quantized[key] = self._add_quantization(self._node("Mul", [states, inverses], f"{output}.smooth"))
        steps, largest = self._quantized[key]
        inputs = [steps, values, "int8.step", scales, "int8.zero"]
        products = self._node("MatMulIntegerToFloat", inputs, f"{output}.unscaled", domain=_RUNTIME_DOMAIN)
        self._node("Mul", [products, largest], output)

    def _add_quantization(self, states: str) -> tuple[str, str]:
        """Return the names of the states in uint8, and of each token's largest magnitude, which is their unit."""
        magnitudes = self._node("Abs", [states], f"{states}.abs")
        largest = self._node("ReduceMax", [magnitudes, "int8.last_axis"], f"{states}.max")
        largest = self._node("Max", [largest, "int8.tiny"], f"{states}.unit")
        inverse = self._node("Reciprocal", [largest], f"{states}.inverse")
        scaled = self._node("Mul", [states, inverse], f"{states}.scaled")
        return self._node("QuantizeLinear", [scaled, "int8.step", "int8.zero"], f"{states}.steps"), largest

    def _add_lookup(self, ids: str, table: Tensor, output: str) -> None:
        values, scales = self._store(table, _int8_embeddings)
        steps = self._node("Gather", [values, ids], f"{output}.steps")
        floats = self._node("Cast", [steps], f"{output}.floats", to=TensorProto.FLOAT)
        self._node("Mul", [floats, self._node("Gather", [scales, ids], f"{output}.scales")], output)

    def _node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _store(self, weight: Tensor, form: Form) -> list[str]:
        tensors = self._file.stored(weight, form)
        self._initializers.update((tensor.name, tensor) for tensor in tensors)
        return [tensor.name for tensor in tensors]


def _unchanged(weight: np.ndarray) -> list[np.ndarray]:
    return [weight]


def _transposed(weight: np.ndarray) -> list[np.ndarray]:
    return [weight.T]


def _int8_layer(weight: np.ndarray, factors: np.ndarray) -> list[np.ndarray]:
    values, scales = _in_steps(weight * factors, _WEIGHT_STEPS)
    return [values.T, scales[:, 0], 1 / factors]


def _int8_embeddings(table: np.ndarray) -> list[np.ndarray]:
    return list(_in_steps(table, _EMBEDDING_STEPS))


def _in_steps(rows: np.ndarray, steps: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix as whole numbers from `-steps` to `steps`, and the (rows, 1) scales that restore it.

    >>> values, scales = _in_steps(np.array([[1.0, -4.0], [0.0, 0.0]]), 8)
    >>> values.tolist(), (values * scales).tolist()
    ([[2, -8], [0, 0]], [[1.0, -4.0], [0.0, 0.0]])
    """
    largest = np.maximum(rows.max(axis=1, keepdims=True), -rows.min(axis=1, keepdims=True))
    scales = largest.clip(min=_TINY) / steps
    scaled = rows / scales
    return np.rint(scaled, out=scaled).astype(np.int8), scales
