"""Writes the README.md of a run as a model card for the Hugging Face Hub. Its content is meant to be published."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any

from gen.config.schema import Config
from gen.config.sources import as_yaml, changed_keys, is_run
from gen.inference.run_folder import RunFolder
from gen.tasks.base import AnyTask
from gen.tasks.loading import bare_task, load_config
from gen.training.licences import licence_of
from gen.types import Metrics
from gen.utils.rendering import render_text
from retrieval.words import primary_language

_PRIVATE: dict[str, Any] = {"output": True, "retrieval": {"url", "ca_file", "ca_fingerprint", "index", "index_prefix"}}


def model_card(
    task: AnyTask, model_type: str, training_rows: int, metrics: Mapping[str, Metrics], has_index: bool
) -> str:
    """Return the text of a run's model card."""
    config = task.config
    base = base_model(task.config)
    licence = licence_of(starting_point(config))
    plain = task.plain_use(model_type)
    return render_text(
        "training/model_card.md",
        {},
        header=as_yaml(card_metadata(task, base, licence, metrics, is_plain=bool(plain))),
        settings=as_yaml(_public_settings(config.updated(task.measurements.by_key(task.measurement_keys)))),
        config=config,
        base=base,
        licence=licence,
        plain=plain,
        inputs=task.input_fields,
        metric=task.metric(),
        training_rows=training_rows,
        metrics=metrics,
        has_index=has_index,
        versions={name: version(name) for name in ("gen-seq2seq", "transformers", "torch")},
    )


def card_metadata(
    task: AnyTask, base: str | None, licence: str | None, metrics: Mapping[str, Metrics], is_plain: bool
) -> dict[str, Any]:
    """Return the keys of the card's YAML header."""
    config = task.config
    languages = list(dict.fromkeys(map(primary_language, (config.language, config.written_language))))
    pipeline = "translation" if config.generates and len(languages) > 1 else task.hub_tag
    results = [
        {
            "task": {"type": pipeline},
            "dataset": {"name": f"{scores['rows']} rows of its own", "type": "private", "split": split},
            "metrics": [{"type": name, "value": scores[name]} for name in task.metric_type.names],
        }
        for split, scores in metrics.items()
    ]
    header = {
        "library_name": "transformers" if is_plain else "gen",
        "base_model": base,
        "license": licence,
        "language": languages,
        "pipeline_tag": pipeline,
        "tags": ["gen", config.task, *(["text2text-generation"] if pipeline == "text-generation" else [])],
        "model-index": results and [{"name": config.output.name, "results": results}],
    }
    # The hub's widget would give the model its input in another way.
    return {key: value for key, value in header.items() if value} | {"inference": False}


def starting_point(config: Config) -> str:
    """Return the hub name or the folder that the training started from, also through earlier runs."""
    name = config.model
    seen = set()
    while is_run(name) and name not in seen:
        seen.add(name)
        name = load_config(RunFolder(name).config).model
    return name


def base_model(config: Config) -> str | None:
    """Return the hub name of the `starting_point`, or None if that is a local folder."""
    name = starting_point(config)
    is_local = Path(name).is_absolute() or name.count("/") > 1 or Path(Path(name).parts[0]).exists()
    return None if is_local else name


def public_model_name(config: Config) -> str:
    """Return `model` if it is a name on the hub, and otherwise only the name of its folder."""
    return config.model if base_model(config) == config.model else Path(config.model).name


def _public_settings(config: Config) -> dict[str, Any]:
    """Return the settings that differ from the defaults. Paths are reduced to their file names."""

    def without_folders(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(without_folders, value)]
        return value.name if isinstance(value, PurePath) else value

    settings: dict[str, Any] = {"task": config.task}
    changes = changed_keys(bare_task(config.task).config, config)
    dumped = config.model_dump(mode="json", exclude=_PRIVATE)
    for name, setting in dumped.items():
        if not isinstance(setting, dict):
            if name in changes:
                settings[name] = setting
        elif keys := [key for key in setting if any(f"{path}.".startswith(f"{name}.{key}.") for path in changes)]:
            section = getattr(config, name)
            files = {key: without_folders(value) for key, value in section if without_folders(value) != value}
            # In a file, a section would turn its feature on unless these keys say otherwise.
            implied = section.implied_in_file
            settings[name] = {key: files.get(key, setting[key]) for key in (*implied, *keys)}
    settings["model"] = public_model_name(config)
    if isinstance(config.data.encoding, dict):
        settings["data"]["encoding"] = {Path(file).name: codec for file, codec in config.data.encoding.items()}
    return settings
