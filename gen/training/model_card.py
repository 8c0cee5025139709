"""The README.md of a run, in the form that the Hugging Face Hub shows."""

from collections.abc import Mapping
from importlib.metadata import version

from gen.config.sources import as_yaml
from gen.tasks.base import AnyTask
from gen.types import Metrics
from gen.utils.rendering import render
from retrieval.words import primary_language


def model_card(task: AnyTask, training_rows: int, metrics: Mapping[str, Metrics], has_index: bool) -> str:
    config = task.config
    languages = dict.fromkeys(map(primary_language, (config.language, config.written_language)))
    header = {"library_name": "transformers", "language": list(languages), "tags": ["gen", config.task]}
    # A search server's address is the user's own affair, and a card is made to be published.
    private = {"retrieval": {"url", "ca_file", "ca_fingerprint"}}
    settings = config.model_dump(mode="json", exclude_defaults=True, exclude=private)
    return render(
        "training/model_card.md",
        header=as_yaml(header),
        settings=as_yaml(settings),
        config=config,
        inputs=task.row_type.input_fields,
        metric=task.metric(),
        training_rows=training_rows,
        metrics=metrics,
        has_index=has_index,
        versions={name: version(name) for name in ("gen-seq2seq", "transformers", "torch")},
    )
