"""transformers' own `generate`, which every other engine is held against."""

from collections.abc import Sequence
from typing import Any, Protocol

from transformers import TokenizersBackend


class Engine(Protocol):
    workers: int  # how many batches it runs side by side

    def write(self, sources: Sequence[list[int]]) -> list[list[int]]:
        """The tokens after the decoder's start, with the end if it was reached. Padding may follow."""
        ...


class PlainEngine:
    workers = 1

    def __init__(self, model: Any, tokenizer: TokenizersBackend) -> None:
        self._model, self._tokenizer = model, tokenizer

    def write(self, sources: Sequence[list[int]]) -> list[list[int]]:
        batch = self._tokenizer.pad({"input_ids": list(sources)}, return_tensors="pt").to(self._model.device)
        written: list[list[int]] = self._model.eval().generate(**batch)[:, 1:].tolist()
        return written
