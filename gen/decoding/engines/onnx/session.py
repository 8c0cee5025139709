"""Opens an ONNX file with ONNX Runtime, and runs it on the CPU."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gen.errors import GenError
from gen.models.cores import usable_cores
from gen.models.memory import LOADING_REMEDY, is_out_of_memory, within_memory

# The files of a converted model. All of its graphs share one file of weights.
HEAD_MODEL = "model.onnx"
ENCODER = "encoder.onnx"
DECODER = "decoder.onnx"
PROPOSER = "proposer.onnx"
WEIGHTS = "weights.bin"

_FATAL_ONLY = 4  # errors are raised anyway
_NUMPY_TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(bool)": np.bool_}


class Session:
    """Runs one graph. Threads may share it.

    Args:
        graph: The path of an ONNX file, or its content.

    Attributes:
        shapes: The shape of each input. An axis without a fixed size has its name.
        types: The NumPy type of each input.
        metadata: The file's own keys and values.
    """

    def __init__(self, graph: Path | bytes) -> None:
        onnxruntime = _without_telemetry()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        options.log_severity_level = _FATAL_ONLY
        options.enable_mem_pattern = False  # it plans for one shape, and our batches seldom share one
        # Idle threads would otherwise keep their cores busy, which the tokenizer needs between two batches.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        inputs = self._session.get_inputs()
        self.shapes: dict[str, list[Any]] = {given.name: given.shape for given in inputs}
        self.types = {given.name: _NUMPY_TYPES[given.type] for given in inputs}
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return all outputs by name. Inputs that the graph does not have are ignored."""
        feed: dict[str, np.ndarray] = {name: np.asarray(inputs[name], dtype) for name, dtype in self.types.items()}
        try:
            return dict(zip(self._outputs, self._session.run(None, feed), strict=True))
        except Exception as error:  # its errors have no common base class
            _raise_if_out_of_memory(error)
            raise


def _without_telemetry() -> Any:
    """Import ONNX Runtime. Its official builds would report their use to Microsoft, and store an id of the device."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


_OPEN = WeakValueDictionary[object, Session]()  # engines that differ only in their settings share the weights


def open_session(path: Path) -> Session:
    """Return the session of a file, which is loaded only if no engine has it open."""
    with within_memory(LOADING_REMEDY):
        try:
            status = path.stat()
            key = (path.absolute(), status.st_ino, status.st_mtime_ns, usable_cores())
            return _OPEN.get(key) or _OPEN.setdefault(key, Session(path))
        except Exception as error:
            _raise_if_out_of_memory(error)
            reason = str(error).strip().partition("\n")[0]
            raise GenError(
                f"ONNX Runtime cannot open {path} ({reason}). If that is in the cache, delete its folder. "
                "Otherwise copy the export again, or upgrade onnxruntime."
            ) from error


def _raise_if_out_of_memory(error: Exception) -> None:
    if is_out_of_memory(RuntimeError(str(error).replace("Failed", "failed"))):
        raise MemoryError(str(error)) from error
