"""Calls CTranslate2's compiled library, in a process where that is safe. Nothing else imports it.

On Windows, the wheels of torch and of CTranslate2 each load their own copy of Intel's OpenMP runtime, and a process
that starts both aborts with "OMP: Error #15". Any process of ours may come to import torch, so there the library is
loaded only in child processes, which never do. On other systems it runs in the caller's process.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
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
        is_decoder_only = Path(folder, "vocabulary.json").exists()  # any other has a shared vocabulary, or two
        self._call = _hosted(_LoadedDecoder if is_decoder_only else _LoadedModel, folder, options)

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


class _LoadedDecoder:
    """Gives a decoder-only model the methods of `_LoadedModel`. A source is a whole prompt, and needs no opening."""

    def __init__(self, folder: str, options: Mapping[str, Any]) -> None:
        import ctranslate2

        self._generator = ctranslate2.Generator(folder, **options)

    def translate(self, batches: Sequence[Batch]) -> Iterator[Translation]:
        pending = [(self._started(batch), batch.options["end_token"]) for batch in batches]
        for searches, ends in pending:
            for search in searches:
                result = search.result()
                yield _with_one_end(Translation(result.sequences, result.scores), ends)

    def _started(self, batch: Batch) -> list[Any]:
        """Start a search for each prompt.

        Only prompts of one length are searched together. CTranslate2 would read the rest of a longer prompt token by
        token, and count those tokens as output for `no_repeat_ngram_size`.
        """
        options = {key.replace("_decoding", ""): value for key, value in batch.options.items()}
        del options["max_input_length"]
        by_length = defaultdict(list)
        for row, prompt in enumerate(batch.sources):
            by_length[len(prompt)].append(row)
        searches: dict[int, Any] = {}
        for rows in by_length.values():
            prompts = [batch.sources[row] for row in rows]
            started = self._generator.generate_batch(
                prompts, asynchronous=True, include_prompt_in_result=False, **options
            )
            searches.update(zip(rows, started, strict=True))
        return [searches[row] for row in range(len(batch.sources))]

    def log_probs(self, source: list[str], target: list[str]) -> list[float]:
        (scored,) = self._generator.score_batch([target])
        return list(scored.log_probs)


def _with_one_end(found: Translation, ends: Sequence[str]) -> Translation:
    """Write every end token as the first of them, by which the caller knows a finished hypothesis.

    With several end tokens, a search can run out of beams, and then goes on from one that has ended. Such hypotheses
    are dropped, unless there is no other.
    """
    hypotheses = [[ends[0] if token in ends else token for token in tokens] for tokens in found.hypotheses]
    kept = [rank for rank, tokens in enumerate(hypotheses) if ends[0] not in tokens[:-1]] or [0]
    return Translation([hypotheses[rank] for rank in kept], [found.scores[rank] for rank in kept])
