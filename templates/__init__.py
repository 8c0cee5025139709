"""Score candidate texts with a seq2seq model, and find named entities by scoring templates."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from templates.entities import Entity

if TYPE_CHECKING:
    from templates.offered import OffersTree
    from templates.recognizer import Recognizer
    from templates.scorer import Scorer

__all__ = ["Entity", "OffersTree", "Recognizer", "Scorer"]

# Imported on first use, so that settings can be checked and words split without torch.
_HOMES = {"OffersTree": "templates.offered", "Recognizer": "templates.recognizer", "Scorer": "templates.scorer"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'templates' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
