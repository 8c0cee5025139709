"""Score candidate texts with a seq2seq model, and find named entities by scoring templates."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from templates.ner.spans import Entity

if TYPE_CHECKING:
    from templates.ner.recognizer import Recognizer
    from templates.scoring.scorer import Scorer
    from templates.scoring.tree import OffersTree

__all__ = ["Entity", "OffersTree", "Recognizer", "Scorer"]

# Imported on first use, so that settings can be checked and words split without torch.
_HOMES = {
    "OffersTree": "templates.scoring.tree",
    "Recognizer": "templates.ner.recognizer",
    "Scorer": "templates.scoring.scorer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'templates' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
