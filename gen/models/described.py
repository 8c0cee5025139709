"""Describes a model in a few small files, so that an engine can run it without torch and transformers."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel

from gen.errors import GenError
from gen.models.backbone import Backbone, Export, Saved, Traits
from gen.models.label_vectors import LabelVectors
from gen.models.stored_tokenizer import SpecialTokens, StoredTokenizer, store_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

DESCRIPTION = "model.json"
LABEL_VECTORS = "label-vectors.npz"


class _Description(BaseModel):
    """Holds the content of `model.json`."""

    traits: Traits
    special_tokens: SpecialTokens
    labels: list[str] = []  # of a head, in the order of its scores


def describe(backbone: Backbone, folder: Path) -> None:
    """Write all that prediction needs of a model, apart from its layers."""
    tokenizer = backbone.tokenizer
    labels = backbone.head_labels if backbone.traits.head else []
    description = _Description(traits=backbone.traits, special_tokens=SpecialTokens.of(tokenizer), labels=labels)
    (folder / DESCRIPTION).write_text(description.model_dump_json(), encoding="utf-8")
    store_tokenizer(tokenizer, folder)
    if backbone.traits.head == "labels":
        fields = backbone.label_vectors._asdict()
        arrays: dict[str, Any] = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
        np.savez(folder / LABEL_VECTORS, **arrays)


class DescribedBackbone(Backbone):
    """A model on the CPU that is known by its description. The torch model is loaded only if something asks for it.

    Args:
        folder: What `describe` has written.
        saved: The run or the export.
        load: Loads the torch model.
    """

    def __init__(self, folder: Path, saved: Saved, load: Callable[[], Backbone]) -> None:
        try:
            description = _Description.model_validate_json((folder / DESCRIPTION).read_bytes())
            if description.traits.head == "labels":
                with np.load(folder / LABEL_VECTORS) as arrays:
                    self._label_vectors = LabelVectors(description.labels, **arrays)
        except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
            reason = str(error).partition("\n")[0]
            raise GenError(f"{folder} is damaged ({reason}). Copy it again, or delete it from the cache.") from error
        self.saved = saved
        self.traits = description.traits
        self.codec = StoredTokenizer(folder, description.special_tokens)
        self._labels = description.labels
        self._load = cache(load)
        self._lock = Lock()
        self._own: Backbone | None = None

    @property
    def model(self) -> PreTrainedModel:
        return self._loaded().model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._loaded().tokenizer

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def head_labels(self) -> list[str]:
        return list(self._labels)

    @property
    def label_vectors(self) -> LabelVectors:
        return self._label_vectors

    def generate_with(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._own = None

    def twin(self) -> Self:
        return copy(self)

    def _loaded(self) -> Backbone:
        with self._lock:
            if not self._own:
                own = self._load().twin()
                own.generate_with(self._settings)
                self._own = own
            return self._own


def exported_backbone(saved: Saved, export: Export) -> Backbone:
    """Return the model of an export, which has no torch model."""

    def refuse() -> Backbone:
        raise GenError(f"{saved.folder} is an export, which has no torch model. Use the run that it was made from.")

    backbone = DescribedBackbone(saved.folder, saved, refuse)
    backbone.export = export
    return backbone
