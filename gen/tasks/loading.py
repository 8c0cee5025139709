"""Loads and validates a config. This is not in `gen.config`, because the valid keys depend on the task."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gen.config.schema import Config, key_paths
from gen.config.server import CREDENTIALS, WHERE_SECRETS_GO
from gen.config.sources import ConfigSource, flattened, read_settings, with_overrides
from gen.errors import GenError, suggest
from gen.tasks.base import AnyTask
from gen.tasks.registry import MATCHING_TASK, TASKS, task_for


def load_config(source: ConfigSource, overrides: Iterable[str] = ()) -> Config:
    """Read and validate a config.

    Args:
        source: a YAML file or a mapping.
        overrides: changes to it, each written as `key.path=value`.

    Raises:
        GenError: with every problem at once, each under the name of the file or the overrides that caused it.
    """
    settings = read_settings(source)
    config, problems = _validated(with_overrides(settings, overrides))
    if config and not problems:
        return config
    _, without_overrides = _validated(settings)
    name = "the config" if isinstance(source, Mapping) else str(source)
    by_origin = {
        f"{name} needs mending:": [problem for problem in problems if problem in without_overrides],
        "an override needs mending:": [problem for problem in problems if problem not in without_overrides],
    }
    paragraphs = ["\n  ".join([heading, *lines]) for heading, lines in by_origin.items() if lines]
    raise GenError("\n".join(paragraphs))


def bare_task(name: str | None, overrides: Iterable[str] = ()) -> AnyTask:
    """Return a task that only reads and scores rows, and so needs none of the keys for training."""
    return task_for(load_config({"task": name, "model": "", "output": "", "data": {"train": ""}}, overrides))


def matching_task(overrides: Iterable[str] = ()) -> AnyTask:
    """Return the task whose settings and label files `gen dedupe` uses when it is given no run."""
    return bare_task(MATCHING_TASK, overrides)


def _validated(settings: Mapping[str, Any]) -> tuple[Config | None, list[str]]:
    """Return the config if it can be built, and all problems of the settings."""
    task = TASKS.get(str(settings.get("task")))
    config_type = task.config_type if task else Config
    problems = list(_task_problems(settings))
    if _lacks_training_rows(settings):
        problems.append("data.train: required, but missing")
    if not task:
        settings = {key: value for key, value in settings.items() if key not in TASKS}
    try:
        config = config_type.model_validate({"data": {}, **settings})
    except ValidationError as error:
        problems += _metric_problems(settings, task.metric_type.names) if task else ()
        return None, problems + [_describe(details, config_type) for details in error.errors()]
    problems += _metric_problems(settings, task.for_config(config).metric_type.names) if task else ()
    return config, problems


def _lacks_training_rows(settings: Mapping[str, Any]) -> bool:
    """Return whether the model is to be trained, and `data.train` names no file."""
    flat = dict(flattened(settings))
    is_untrained = str(flat.get("training.epochs")) in ("0", "0.0") and not flat.get("training.max_steps")
    return flat.get("data.train") in (None, []) and not is_untrained


def _task_problems(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield the problems that can be found only with the registry of tasks."""
    if "task" not in settings:
        return
    name = str(settings["task"])
    if name not in TASKS:
        yield f"task: unknown task {name!r}; {suggest(name, TASKS)}"
        return
    task = TASKS[name]
    flat = dict(flattened(settings))
    fields = task.row_type.model_fields
    for key in flat:
        if key.startswith("data.fields.") and (field := key.removeprefix("data.fields.")) not in fields:
            yield f"{key}: {name} has no such field (the task's name goes on the left); {suggest(field, fields)}"
        texts = (*task.row_type.input_fields, *task.row_type.optional_template_fields, *task.row_type.gold_fields)
        if key.startswith("data.templates.") and (field := key.split(".")[2]) not in texts:
            yield f"{key}: {name} has no such field (the task's name goes on the left); {suggest(field, texts)}"
    if (format := str(flat.get("data.format", "jsonl"))) not in task.formats:
        yield f"data.format: {name} cannot read {format!r}; {suggest(format, task.formats)}"
    if flat.get("decoding.engine") == "ctranslate2" and not task.config_type.generates:
        yield f"decoding.engine: ctranslate2 is for free text, and {name} scores its candidates; remove the setting"
    for key in ("decoding.max_characters", "decoding.n_best"):
        if key in flat and not task.config_type.steers_text:
            yield f"{key}: the task {name} does not have this; remove the setting"


def _metric_problems(settings: Mapping[str, Any], names: Iterable[str]) -> Iterator[str]:
    """Yield a problem if the checkpoints are to be compared by a metric that is not among the task's `names`."""
    metrics = ("loss", *names)
    if (metric := str(dict(flattened(settings)).get("training.metric_for_best_model", "loss"))) not in metrics:
        yield f"training.metric_for_best_model: unknown metric {metric!r}; {suggest(metric, metrics)}"


def _describe(error: ErrorDetails, config_type: type[Config]) -> str:
    """Return a pydantic error as one line that starts with the key path."""
    path = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"{path}: required, but missing"
    if error["type"] == "extra_forbidden" and error["loc"][-1] in CREDENTIALS:
        return f"{path}: credentials do not belong in a config; {WHERE_SECRETS_GO}"
    if error["type"] == "extra_forbidden":
        return f"{path}: unknown key; {_suggest_key(path, config_type)}"
    if error["type"] == "model_type":
        return f"{path}: expected a section of `key: value` lines, not {error['input']!r}"
    if error["type"] == "string_type" and error["loc"][:2] == ("data", "templates"):
        return f'{path}: put the template in quotes, such as "{{outlet}}: {{body}}"'
    given = "" if isinstance(error["input"], Mapping) or path == "retrieval.url" else f" (got {error['input']!r})"
    return f"{path}: {error['msg'].removeprefix('Value error, ')}{given}"


def _suggest_key(path: str, config_type: type[Config]) -> str:
    """Suggest the same key in its proper section. If there is none, suggest a similar key in this section."""
    known = list(key_paths(config_type))
    section, _, key = path.rpartition(".")
    if elsewhere := [other for other in known if other.rpartition(".")[2] == key]:
        return f"did you mean {' or '.join(elsewhere)}?"
    split_paths = (other.rpartition(".") for other in known)
    names = [name for parent, _, name in split_paths if parent == section]
    if section and (close := get_close_matches(key, names, n=1)):
        return f"did you mean {section}.{close[0]}?"
    return suggest(key, names)
