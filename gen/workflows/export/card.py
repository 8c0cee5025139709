"""Writes the README.md of an export, as a model card for the Hugging Face Hub."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from gen.config.sources import as_yaml
from gen.training.licences import licence_of
from gen.training.model_card import base_model, card_metadata, starting_point
from gen.utils.rendering import render_text
from gen.workflows.export.source import SourceRun


def export_card(sources: Sequence[SourceRun], results: Sequence[Mapping[str, Any]], name: str) -> str:
    """Return the card of the export of a run, or of its folds. `results` has the comparison of each."""
    first = sources[0]
    config = first.task.config
    task = first.task.replaced(config=first.exported_config(name))
    base = base_model(config)
    licence = licence_of(starting_point(config), may_download=bool(base))
    metrics = first.folder.read_metrics() if len(sources) == 1 and first.folder.metrics.exists() else {}
    header = card_metadata(task, base, licence, metrics, is_plain=False)
    header["tags"].append("onnx")
    return render_text(
        "workflows/export/card.md",
        {},
        header=as_yaml(header),
        config=task.config,
        base=base,
        licence=licence,
        fitted_text=task.fitted_text(),
        inputs=task.input_fields,
        metric=task.metric(),
        metrics=metrics,
        results=results,
        version=version("gen-seq2seq"),
    )
