"""Fine-tune text-to-text models from one YAML file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gen.errors import GenError

if TYPE_CHECKING:
    from gen.inference.hub import SHARED_FILES
    from gen.inference.predictions import (
        AnswerPrediction,
        Entities,
        EntityPrediction,
        Explained,
        FieldPrediction,
        LabelPrediction,
        MultiLabelPrediction,
        PairPrediction,
    )
    from gen.inference.run import Run, load
    from gen.workflows.check import check
    from gen.workflows.compare.command import compare
    from gen.workflows.dedupe.command import dedupe
    from gen.workflows.export.command import export
    from gen.workflows.train import train

__all__ = [
    "SHARED_FILES",
    "AnswerPrediction",
    "Entities",
    "EntityPrediction",
    "Explained",
    "FieldPrediction",
    "GenError",
    "LabelPrediction",
    "MultiLabelPrediction",
    "PairPrediction",
    "Run",
    "check",
    "compare",
    "dedupe",
    "export",
    "load",
    "train",
]

# Imported on first use: torch takes seconds, and `gen --help` has no need of it.
_HOMES = dict.fromkeys(__all__, "gen.inference.predictions") | {
    "SHARED_FILES": "gen.inference.hub",
    "Run": "gen.inference.run",
    "load": "gen.inference.run",
    "check": "gen.workflows.check",
    "compare": "gen.workflows.compare.command",
    "dedupe": "gen.workflows.dedupe.command",
    "export": "gen.workflows.export.command",
    "train": "gen.workflows.train",
}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'gen' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
