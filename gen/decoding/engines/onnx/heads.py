"""Runs an encoder with a head on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gen.decoding.engines.base import Beam, Engine
from gen.decoding.engines.onnx.session import HEAD_MODEL, open_session
from gen.models.backbone import Backbone
from gen.models.head_arrays import head_arrays, scores_by_input
from gen.types import HeadInput

_FIRST_TOKEN_SPAN = np.array([[0, 0, 0, 1]])  # for a head that needs spans, when only the embeddings are wanted


class OnnxHeadEngine(Engine):
    """Gives the scores of a head, and the embeddings of texts.

    Args:
        folder: The converted model.
        backbone: Its tokenizer and traits.
        settings: The keys of transformers' GenerationConfig.
    """

    operations = frozenset({"embed", "head"})

    def __init__(self, folder: Path, backbone: Backbone, settings: Mapping[str, Any]) -> None:
        super().__init__(backbone.codec, settings)
        self._session = open_session(folder / HEAD_MODEL)
        self._padding = backbone.traits.pad or 0

    def embed(self, sources: Sequence[list[int]]) -> np.ndarray:
        return self._run(list(map(HeadInput, sources)))["embeddings"]

    def head_scores(self, inputs: Sequence[HeadInput]) -> list[np.ndarray]:
        return scores_by_input(self._run(inputs)["scores"], inputs)

    def _run(self, inputs: Sequence[HeadInput]) -> dict[str, np.ndarray]:
        return self._session.run({"spans": _FIRST_TOKEN_SPAN} | head_arrays(inputs, self._padding))

    def _search(self, sources: Sequence[list[int]], count: int) -> list[list[Beam]]:
        raise NotImplementedError("an encoder with a head writes no text")
