"""Fine-tune text-to-text models from one YAML file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gen.errors import GenError

if TYPE_CHECKING:
    from gen.inference.run import Run, load
    from gen.training.pipeline import train

__all__ = ["GenError", "Run", "load", "train"]

# Imported on first use: torch takes seconds, and `gen --help` has no need of it.
_HOMES = {"Run": "gen.inference.run", "load": "gen.inference.run", "train": "gen.training.pipeline"}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'gen' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
