"""`gen init`"""

import json
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.io.files import Files
from gen.io.output import write_text
from gen.io.records import BadRow, Flags, Record, is_stream
from gen.tasks.base import AnyTask, Guesses
from gen.tasks.guessing import Columns, Guess
from gen.tasks.loading import bare_task
from gen.tasks.registry import TASKS
from gen.utils.console import counted, log
from gen.utils.rendering import render_text
from retrieval.words import primary_language

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1000, 20_000
_MULTILINGUAL_MODEL = "FacebookAI/xlm-roberta-base"
_SIBLINGS = {"dev": ("dev", "valid", "validation", "val"), "test": ("test",)}
_SETTINGS = ("task", "language", "data.encoding", "data.format")


def init(data: Path, output: Path, overrides: Sequence[str], flags: Flags) -> None:
    given = {key: value for key, _, value in (each.partition("=") for each in overrides)}
    if unknown := sorted(given.keys() - _SETTINGS):
        raise GenError(f"{unknown[0]}: put it in the config afterwards; {suggest(unknown[0], _SETTINGS)}")
    if is_stream(data):
        raise GenError("a config must name its data, so give a file and not a pipe.")
    with Files([data, *_siblings(data).values()], flags) as files:
        files.claim(output, "--output")
        _write_config(data, output, given, overrides)


def _write_config(data: Path, output: Path, given: dict[str, str], overrides: Sequence[str]) -> None:
    names = [given["task"]] if "task" in given else list(TASKS)
    task, english_model, columns, guess = _find_task(data, names, overrides)
    language = given.get("language") or _language(" ".join(columns.joined(name) for name in _texts(task, guess)))
    is_english = primary_language(language) == "en"
    text = render_text(
        "workflows/init.yaml",
        {"yaml": _yaml},
        file="THIS_FILE" if is_stream(output) else _yaml(output),
        task=task.config.task,
        reason=guess.reason,
        model=english_model if is_english else _MULTILINGUAL_MODEL,
        why_model="for English, and small enough for a laptop" if is_english else "for 100 languages, on a laptop",
        language=language,
        why_language="as given" if "language" in given else f"guessed from {counted(len(columns.rows), 'row[|s]')}",
        output=Path("runs", data.name.partition(".")[0] or "first"),
        train=data,
        others=_siblings(data),
        reading={key.removeprefix("data."): value for key, value in given.items() if key.startswith("data.")},
        fields={field: name for field, name in guess.fields.items() if field != name},
        names=columns.names,
        sections=guess.sections if is_english else {**guess.sections, **guess.encoder_sections},
        defaults=task.config,
    )
    write_text(output, text)
    fields = ", ".join(f"{field} from {name!r}" for field, name in guess.fields.items())
    log.info(f"Assumed task {task.config.task} in language {language}, with {fields}. Edit whatever is wrong.")


def _find_task(data: Path, names: Sequence[str], overrides: Sequence[str]) -> tuple[AnyTask, str, Columns, Guess]:
    """The task that the file looks like. The first of the names takes any two texts, so it is asked last."""
    problem = ""
    for name in reversed(names):
        try:
            if not isinstance(task := bare_task(name, overrides), Guesses):
                raise GenError(f"the task {name} cannot be guessed from a file. Write its config by hand.")
            columns = _sample(task, data)
        except GenError as error:
            problem = str(error)
            continue
        if guess := task.guess(columns):
            return task, task.english_model, columns, guess
        needed = ", ".join(task.row_type.input_fields + task.row_type.gold_fields)
        problem = (
            f"{data} has the fields {', '.join(map(repr, columns.names))}, which do not look like labelled rows. "
            f"For {name}, name them {needed}, or write the config by hand."
        )
    raise GenError(problem)


def _sample(task: AnyTask, data: Path) -> Columns:
    read = list(islice(RowReader(task).records(data), _SAMPLE_ROWS))
    rows, bad = [each for each in read if isinstance(each, Record)], [each for each in read if isinstance(each, BadRow)]
    if bad:
        raise GenError(bad[0].message)
    if not rows:
        raise GenError(f"{data} has no rows. Name a file with data.")
    return Columns([task.row_type.reshaped(record.fields) for record in rows])


def _texts(task: AnyTask, guess: Guess) -> list[str]:
    return [guess.fields[field] for field in reversed(task.row_type.input_fields)]


def _language(text: str) -> str:
    """The language of a text. Plain ASCII is English, or lists of names would be taken for any language."""
    from py3langid import classify

    sample = text[:_SAMPLE_CHARACTERS]
    return "en" if sample.isascii() else str(classify(sample)[0])


def _siblings(data: Path) -> dict[str, Path]:
    paths = [(key, data.with_name(data.name.replace("train", word))) for key in _SIBLINGS for word in _SIBLINGS[key]]
    tried = [(split, each) for split, path in paths for each in (path, Path(str(path).removesuffix(".gz")))]
    return {split: path for split, path in reversed(tried) if "train" in data.name and path.is_file()}


def _yaml(value: Any) -> str:
    """A value as YAML: in quotes, unless it is plainly a word or a path."""
    if isinstance(value, list):
        return ", ".join(map(_yaml, value))
    is_plain = re.fullmatch(r"[^\W\d][\w./-]*", str(value)) and str(value).lower() not in ("null", "true", "false")
    return str(value) if is_plain else json.dumps(str(value), ensure_ascii=not str(value).isprintable())
