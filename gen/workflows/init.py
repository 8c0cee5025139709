"""`gen init`"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import regex

from gen.datasets.reader import RowReader
from gen.errors import AmbiguousFileError, GenError, InputConflictError, suggest
from gen.io.files import Files
from gen.io.named_files import protect_data_file
from gen.io.output import write_text
from gen.io.parallel import PARALLEL, language_of, partner_of
from gen.io.records import BadRow, DataFile, Flags, Record, ending, is_stream
from gen.tasks.base import AnyTask, Guesses
from gen.tasks.guessing import Columns, Guess
from gen.tasks.loading import bare_task
from gen.tasks.registry import TASKS
from gen.training.recipe.first_model import FirstRows, first_model
from gen.training.recipe.situation import CPU_MINUTES, ENOUGH_ROWS, minutes_for
from gen.utils.console import captured, counted, log, say_once
from gen.utils.rendering import render_text
from retrieval.words import primary_language

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = ENOUGH_ROWS, 20_000
_SIBLINGS = {"dev": ("dev", "valid", "validation", "val"), "test": ("test",)}
_SETTINGS = (
    "task",
    "language",
    "target_language",
    "data.encoding",
    "data.format",
    "ner.columns",
    "ner.tags",
    "device",
    "training.minutes",
)


def init(data: Path, output: Path, overrides: Sequence[str], flags: Flags) -> None:
    given = {key: value for key, _, value in (each.partition("=") for each in overrides)}
    if unknown := [key for key in given if ".".join(key.split(".")[:2]) not in _SETTINGS]:
        raise GenError(f"{unknown[0]}: put it in the config afterwards; {suggest(unknown[0], _SETTINGS)}")
    if is_stream(data):
        raise GenError("a config must name its data, so give a file and not a pipe.")
    with Files(flags) as files:
        files.claim(output, "--output")
        _write_config(data, output, given, overrides)


def _write_config(data: Path, output: Path, given: dict[str, str], overrides: Sequence[str]) -> None:
    of_ner = {key.split(".")[1] for key in given if key.startswith("ner.")}
    names = [given["task"]] if "task" in given else ["ner"] if of_ner else list(TASKS)
    with captured():  # each task that is tried says how it would read the file
        task, columns, guess = _find_task(data, names, overrides)
    say_once.cache_clear()  # so the chosen one says it again, with the first row
    for path in [data, *_siblings(data).values()]:
        protect_data_file(DataFile(path, config=task.config))
    inputs = " ".join(columns.joined(name) for name in _texts(task, guess))
    language = given.get("language") or _named_language(task, data) or _language(inputs)
    written = given.get("target_language") or _written_language(task, data, columns, guess, language)
    model, why_model = _model(task, language, bool(written), _first_rows(task, columns, guess, inputs, language))
    sections = dict(guess.sections) | ({"device": task.config.device} if "device" in given else {})
    if of_ner:
        sections["ner"] = json.dumps(task.config.model_dump(mode="json", include={"ner": of_ner})["ner"])
    text = render_text(
        "workflows/init.yaml",
        {"yaml": _yaml},
        file="THIS_FILE" if is_stream(output) else _yaml(output),
        task=task.config.task,
        reason=guess.reason,
        model=model,
        why_model=why_model,
        written=written,
        language=language,
        why_language="as given" if "language" in given else f"guessed from {counted(len(columns.rows), 'row[|s]')}",
        output=Path("runs", data.name.partition(".")[0] or "first"),
        train=data,
        others=_siblings(data),
        reading={key.removeprefix("data."): value for key, value in given.items() if key.startswith("data.")},
        fields={field: name for field, name in guess.fields.items() if field != name},
        names=columns.names,
        sections=sections,
        minutes=task.config.training.minutes,
        cpu_minutes=CPU_MINUTES,
    )
    write_text(output, text)
    fields = ", ".join(f"{field} from {name!r}" for field, name in guess.fields.items())
    log.info(f"Assumed task {task.config.task} in language {language}, with {fields}. Edit whatever is wrong.")
    renamed = {field: name for field, name in guess.fields.items() if field != name}
    with suppress(GenError):  # which `gen check` will name
        _, row = next(RowReader(type(task)(task.config.with_values("data", fields=renamed))).file(data))
        log.info(f"The first row is read as {json.dumps(row.in_brief(), ensure_ascii=False)}")


def _first_rows(task: AnyTask, columns: Columns, guess: Guess, inputs: str, language: str) -> FirstRows:
    seen, label = len(columns.rows), guess.fields.get("label")
    tokens = min(len(inputs) / seen / (4 if primary_language(language) == "en" else 2), task.config.lengths.source)
    return FirstRows(seen, tokens, list(columns.counts(label).values()) if label and seen < _SAMPLE_ROWS else ())


def _model(task: AnyTask, language: str, translates: bool, rows: FirstRows) -> tuple[str, str]:
    from gen.models.devices import pick_device

    config = task.config
    device = pick_device("auto") if config.device == "auto" else config.device  # it may be another machine's
    return first_model(config.task, language, translates, rows, minutes_for(config, device), device)


def _find_task(data: Path, names: Sequence[str], overrides: Sequence[str]) -> tuple[AnyTask, Columns, Guess]:
    """The task that the file looks like. The first of the names takes any two texts, so it is asked last."""
    problems = []  # each after whether the task has a format for this file, and does not just try JSON
    for name in reversed(names):
        has_format, guess = False, None
        try:
            if not isinstance(task := bare_task(name, overrides), Guesses):
                raise GenError(f"the task {name} cannot be guessed from a file. Write its config by hand.")
            format = RowReader(task).format(data)
            has_format = format != task.formats["jsonl"] or ending(data) in (*format.endings, ".json")
            columns, bad = _sample(task, data)
            guess = task.guess(columns) if columns.rows else None
        except (AmbiguousFileError, InputConflictError):
            raise
        except GenError as error:
            problems.append((has_format, str(error)))
            continue
        if guess and bad:
            raise GenError(bad[0].message)
        if guess:
            return task, columns, guess
        problems.append((has_format, bad[0].message if bad else _nothing_to_learn(data, columns, task)))
    raise GenError(max(reversed(problems), key=lambda problem: problem[0])[1])


def _nothing_to_learn(data: Path, columns: Columns, task: AnyTask) -> str:
    if not columns.rows:
        return f"{data} has no rows. Name a file with data."
    needed = ", ".join(task.row_type.input_fields + task.row_type.gold_fields)
    return (
        f"nothing can be learned from {data}: it has the fields {', '.join(map(repr, columns.names))}, and none looks "
        "like the right answer to another. Add that answer to some rows, or predict them with a trained run "
        "(`gen generate`), or label them with no training (task: classify, training.epochs: 0). If the answers are "
        f"there, name the fields {needed} for {task.config.task}, or write the config by hand."
    )


def _sample(task: AnyTask, data: Path) -> tuple[Columns, list[BadRow]]:
    read = list(islice(RowReader(task).records(data), _SAMPLE_ROWS))
    rows = [task.row_type.reshaped(each.fields) for each in read if isinstance(each, Record)]
    return Columns(rows), [each for each in read if isinstance(each, BadRow)]


def _named_language(task: AnyTask, path: Path | None) -> str | None:
    """The language that ends the name of a file of parallel text."""
    return language_of(path) if path and RowReader(task).format(path) == PARALLEL else None


def _written_language(task: AnyTask, data: Path, columns: Columns, guess: Guess, language: str) -> str | None:
    """The language of the targets, where it is plainly another than that of the sources."""
    if not guess.writes:
        return None
    named = _named_language(task, data) and _named_language(task, partner_of(DataFile(data, config=task.config)))
    read, written = (columns.joined(guess.fields[field]) for field in (task.row_type.input_fields[0], guess.writes))
    other = named or (_language(written) if _is_latin(read) != _is_latin(written) else language)
    return other if primary_language(other) != primary_language(language) else None


def _is_latin(text: str) -> bool:
    return len(regex.findall(r"\p{Latin}", text)) >= 0.9 * len(regex.findall(r"\p{L}", text))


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
