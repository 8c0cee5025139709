"""Calls CTranslate2's compiled library, in a process where that is safe. Nothing else imports it.

On Windows, the wheels of torch and of CTranslate2 each load their own copy of Intel's OpenMP runtime, and a process
that starts both aborts with "OMP: Error #15". Any process of ours may come to import torch, so there the library is
loaded only in child processes, which never do. On other systems it runs in the caller's process.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from gen.decoding.engines.subprocess_calls import InChildProcess


class Batch(NamedTuple):
    """The arguments of one `translate_batch`."""

    sources: list[list[str]]
    openings: list[list[str]]
    options: Mapping[str, Any]


class Translation(NamedTuple):
    hypotheses: list[list[str]]
    scores: list[float]


def conflicts_with_torch() -> bool:
    """Return whether CTranslate2's library and torch must be in separate processes."""
    return sys.platform == "win32"


class Translator:
    """A converted model, loaded by CTranslate2. The options are those of `ctranslate2.Translator`."""

    def __init__(self, folder: str, options: Mapping[str, Any]) -> None:
        self._call = _hosted(_LoadedModel, folder, options)

    def translate(self, batches: Sequence[Batch]) -> Iterator[Translation]:
        """Start all the searches at once, and yield the result of each source in order."""
        yield from self._call("translate", batches)

    def log_probs(self, source: list[str], target: list[str]) -> list[float]:
        """Return the log-probability of each token of the target after the first."""
        return list(self._call("log_probs", source, target))


def cuda_device_count() -> int:
    """Return the number of GPUs that CTranslate2 sees."""
    return _devices_in_a_child() if conflicts_with_torch() else _Devices().count()


@cache
def _devices_in_a_child() -> int:
    return int(InChildProcess(_Devices).call("count"))


def _hosted(factory: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """Build an object, and return a function that calls its methods by name."""
    if conflicts_with_torch():
        return InChildProcess(factory, *arguments).call
    # Loading sets OpenMP's number of threads for the thread that does it, and torch would follow that.
    with ThreadPoolExecutor(1) as thread:
        built = thread.submit(factory, *arguments).result()
    return lambda method, *given: getattr(built, method)(*given)


class _Devices:
    def count(self) -> int:
        import ctranslate2

        return int(ctranslate2.get_cuda_device_count())


class _LoadedModel:
    def __init__(self, folder: str, options: Mapping[str, Any]) -> None:
        import ctranslate2

        self._translator = ctranslate2.Translator(folder, **options)

    def translate(self, batches: Sequence[Batch]) -> Iterator[Translation]:
        pending = []
        for sources, openings, options in batches:
            pending += self._translator.translate_batch(sources, openings, asynchronous=True, **options)
        for search in pending:
            result = search.result()
            yield Translation(result.hypotheses, result.scores)

    def log_probs(self, source: list[str], target: list[str]) -> list[float]:
        (scored,) = self._translator.score_batch([source], [target])
        return list(scored.log_probs)
