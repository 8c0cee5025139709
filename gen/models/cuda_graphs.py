"""Records GPU work as CUDA graphs, so that Python launches it in one call instead of thousands."""

from collections.abc import Callable
from threading import Lock

import torch

_ONE_RECORDING_AT_A_TIME = Lock()  # torch allows only one in a process


class GraphRecorder:
    """Records graphs that share their working memory, so only one of them may run at a time."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._last: torch.cuda.CUDAGraph | None = None  # which keeps the shared memory allocated

    def record(self, work: Callable[[], object]) -> Callable[[], None]:
        """Record `work` without running it, and return a function that runs it.

        The work must not read a value from the GPU. It must take its inputs from tensors that stay where they are, and
        copy its results into such tensors. Its kind of work must have run once before, to set up the GPU's libraries.
        """
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also empty the allocator's cache, which takes longer than the recording.
        with _ONE_RECORDING_AT_A_TIME, torch.cuda.stream(self._stream):
            graph.capture_begin(self._last.pool() if self._last else None, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        self._last = graph
        return graph.replay
