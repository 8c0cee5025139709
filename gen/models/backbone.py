"""Holds a model with its tokenizer, and the facts about them that can be read without torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import BaseModel

from gen.config.schema import HeadKind
from gen.errors import GenError
from templates.text.chat import ChatFormat
from templates.text.tokens import SENTINEL, Frame

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from gen.models.families import Family
    from gen.models.label_vectors import LabelVectors

Precision = Literal["fp32", "bf16", "fp16", "int8"]
NARROWEST_WORTH_IT = 256  # below this width, a model spends its time in Python and not on arithmetic


class Traits(BaseModel, frozen=True):
    """Holds the facts about a model that tasks and searches need. `Framing` explains some of the fields."""

    model_type: str
    width: int
    max_position_embeddings: int | None  # BART has a table of positions; T5's are relative and have no limit
    frames: tuple[Frame, Frame]
    start: int
    pair_separator: list[int] | None
    first_place: int | None
    ends: list[int]
    bos: int | None
    pad: int | None
    head: HeadKind | None
    sentinels: list[int]
    chat: ChatFormat | None = None

    @classmethod
    def of(cls, model: Any, tokenizer: PreTrainedTokenizerBase) -> Self:
        from gen.models.families import family_of
        from templates.scoring.running import positions

        return cls(
            model_type=model.config.model_type,
            width=model.get_input_embeddings().embedding_dim,
            max_position_embeddings=positions(model),
            **family_of(model.config).framing(model, tokenizer)._asdict(),
            sentinels=sorted(token for piece, token in tokenizer.get_vocab().items() if SENTINEL.fullmatch(piece)),
        )

    @property
    def is_worth_speeding_up(self) -> bool:
        return self.width >= NARROWEST_WORTH_IT


class Saved(NamedTuple):
    """Says where a finished model is stored, and gives the digest of its weights."""

    folder: Path
    weights_digest: Callable[[], str]


class Export(NamedTuple):
    """Describes what an export holds in place of a torch model."""

    precision: Precision
    engines: Sequence[str]  # for which it has the model, as values of `decoding.engine`


class Backbone:
    """Holds a model and its tokenizer.

    A model that is not `saved` is still in training. It may change, so it is never converted for a faster engine.
    """

    export: Export | None = None

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, saved: Saved | None = None) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self.saved = saved
        self.traits = Traits.of(model, tokenizer)
        self.codec: Any = tokenizer  # enough of a tokenizer to turn text into ids and back

    @property
    def model(self) -> PreTrainedModel:
        return self._model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._tokenizer

    @property
    def family(self) -> Family:
        from gen.models.families import family_of

        return family_of(self.model.config)

    @property
    def device(self) -> str:
        return self.model.device.type

    @property
    def head_labels(self) -> list[str]:
        """The labels of a model with a head, in the order of their scores."""
        return list(self.model.config.labels)

    @property
    def label_vectors(self) -> LabelVectors:
        """The weights of a `labels` head."""
        model: Any = self.model
        vectors: LabelVectors = model.label_vectors()
        return vectors

    def generate_with(self, settings: dict[str, Any]) -> None:
        """Set the model's own generation config, so that a run generates the same under plain transformers."""
        from transformers import GenerationConfig

        try:
            generation = GenerationConfig(**settings)
            generation.validate(strict=True)
        except ValueError as error:
            raise GenError(f"decoding: these settings do not go together. {error}") from error
        self.model.generation_config = generation

    def twin(self) -> Self:
        """Return a copy that shares all layers, and can have other generation settings."""
        twin = copy(self)
        twin._model = copy(self._model)
        return twin
