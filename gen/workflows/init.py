"""Implements `gen init`, which guesses the task, language and model for a file and writes a first config."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from gen.datasets.reader import RowReader
from gen.datasets.sampling import Sampler
from gen.errors import AmbiguousFileError, GenError, InputConflictError, suggest
from gen.io.files import Files
from gen.io.headers import NoHeaderError
from gen.io.named_files import protect_data_file
from gen.io.output import write_text
from gen.io.parallel import PARALLEL, language_of, partner_of
from gen.io.records import DataFile, Flags, ending, is_stream
from gen.models.cores import usable_cores
from gen.recipe.budget import CPU_MINUTES, Hardware, minutes_for
from gen.recipe.default_models import FileSample, pick_model
from gen.recipe.language import detect_language, detect_translation
from gen.tasks.base import AnyTask, FillsColumns, Task
from gen.tasks.guessing import Columns, Guess
from gen.tasks.loading import bare_task, load_config
from gen.tasks.registry import TASKS, task_for
from gen.utils.console import captured, counted, log, say_once
from gen.utils.rendering import render_text
from retrieval.words import primary_language

_SIBLINGS = {"dev": ("dev", "valid", "validation", "val"), "test": ("test",)}
_READING_KEYS = ("data.encoding", "data.format", "data.columns")
_FIELDS_KEY = "data.fields"
_SETTINGS = ("task", "language", "target_language", *_READING_KEYS, _FIELDS_KEY, "device", "training.minutes")


class _Match(NamedTuple):
    """Holds the task that fits a file, with the sampled columns, the task's guess and the number of rows."""

    task: AnyTask
    columns: Columns
    guess: Guess
    rows: int


def init(data: Path, output: Path, overrides: Sequence[str], flags: Flags) -> None:
    """Write a first config for a file of labelled rows."""
    given = {key: value for key, _, value in (override.partition("=") for override in overrides)}
    known = [*_SETTINGS, *(key for name in _candidate_tasks(given) for key in TASKS[name].reading_keys)]
    if unknown := [key for key in given if _short_key(key) not in known]:
        raise GenError(f"{unknown[0]}: put it in the config afterwards; {suggest(unknown[0], known)}")
    if is_stream(data):
        raise GenError("a config must name its data, so give a file and not a pipe.")
    with Files(flags) as files:
        files.claim(output, "--output")
        _write_config(data, output, given, overrides)


def _short_key(key: str) -> str:
    """Return a section and its key, without any deeper part."""
    return ".".join(key.split(".")[:2])


def _candidate_tasks(given: Mapping[str, str]) -> list[str]:
    """Return the task that the user named, or whose section they set a key of, or else all tasks."""
    if "task" in given:
        return [bare_task(given["task"]).config.task]
    by_section = [name for name in TASKS if any(key.startswith(f"{name}.") for key in given)]
    names = by_section or [name for name in TASKS if _can_be_imported(name)]
    fields = {key.rpartition(".")[2] for key in given if key.startswith(f"{_FIELDS_KEY}.")}
    return [name for name in names if fields <= TASKS[name].row_type.model_fields.keys()] or names


def _can_be_imported(name: str) -> bool:
    """Return whether a task loads. One broken package must not stop `gen init` for the other tasks."""
    with suppress(GenError):
        return bool(TASKS[name])
    return False


def _write_config(data: Path, output: Path, given: dict[str, str], overrides: Sequence[str]) -> None:
    """Guess the settings for a file, write them as a config, and log what was assumed."""
    names = _candidate_tasks(given)
    with captured():  # each task that is tried says how it would read the file
        try:
            task, columns, guess, rows = _find_task(data, names, overrides)
        except NoHeaderError as error:
            task, columns, guess, rows = _find_task(
                data, names, [*overrides, f"data.columns={json.dumps(error.names)}"]
            )
    say_once.cache_clear()  # so that the chosen task logs it again, when the first row is read
    for path in [data, *_siblings(data).values()]:
        protect_data_file(DataFile(path, config=task.config))
    inputs = columns.row_texts(*_input_columns(task, guess))
    language = given.get("language") or _named_language(task, data) or detect_language(inputs)
    written = given.get("target_language") or _written_language(task, data, columns, guess, language)
    sample = _file_sample(task, columns, guess, inputs, language, bool(written))
    model, why_model = _model(task, sample._replace(rows=rows))
    renamed = {field: name for field, name in guess.fields.items() if field not in guess.templates}
    # An optional field is named even under its own name, so that the config shows that it is read.
    needed = (*task.row_type.input_fields, *task.row_type.gold_fields)
    renamed = {field: name for field, name in renamed.items() if field != name or field not in needed}
    optional = (*task.row_type.optional_input_fields, *task.row_type.optional_gold_fields)
    unused = [name for name in columns.unused_texts(guess) if name not in optional]
    sections = dict(guess.sections) | ({"device": task.config.device} if "device" in given else {})
    if given_reading_keys := {key.partition(".")[2] for key in map(_short_key, given) if key in task.reading_keys}:
        section = task.config.task
        dumped = task.config.model_dump(mode="json", include={section: given_reading_keys})
        guessed = json.loads(sections[section]) if guess.filled else {}
        sections[section] = json.dumps(guessed | dumped[section], ensure_ascii=False)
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
        others={split: path for split, path in _siblings(data).items() if _has_gold(task, path)},
        reading={key.removeprefix("data."): given[key] for key in ("data.encoding", "data.format") if key in given},
        columns=task.config.data.columns,
        fields=renamed,
        templates=guess.templates,
        unused=unused,
        names=columns.names,
        sections=sections,
        minutes=task.config.training.minutes,
        cpu_minutes=CPU_MINUTES,
    )
    write_text(output, text)
    if task.config.data.columns and "data.columns" not in given:
        log.info(f"{data} seems to have no header, so data.columns names its columns.")
    origins = [f"{field} from {' and '.join(map(repr, guess.input_columns(field)))}" for field in guess.fields]
    origins += [f"the fields {', '.join(map(repr, guess.filled))}"] if guess.filled else []
    log.info(
        f"Assumed task {task.config.task} in language {language}, with {', '.join(origins)}. Edit whatever is wrong."
    )
    if isinstance(task, FillsColumns) and (
        others := [name for name in columns.names if name not in guess.used_columns()]
    ):
        log.info(
            f"Not filled in: {', '.join(map(repr, others))}. A field's values are in the text, or are a few labels."
        )
    if unused:
        log.warning(
            f"The model will not see the text in {', '.join(map(repr, unused))}. To make a column a part of the "
            "input, add it in data.templates."
        )
    with suppress(GenError):  # `gen check` will report this error
        _, row = next(RowReader(task_for(load_config(YAML(typ="safe", pure=True).load(text)))).file(data))
        log.info(f"The first row is read as {json.dumps(row.in_brief(), ensure_ascii=False)}")


def _has_gold(task: AnyTask, path: Path) -> bool:
    """Return whether a dev or test file has any labelled row. `gen check` reports a file that cannot be read."""
    with suppress(GenError), captured():
        return next(RowReader(task).records(path), None) is not None
    return True


def _file_sample(
    task: AnyTask, columns: Columns, guess: Guess, inputs: Sequence[str], language: str, is_translation: bool
) -> FileSample:
    """Return the statistics of the sampled rows from which a default model is chosen."""
    rows = len(columns.rows)
    characters_per_token = 4 if primary_language(language) == "en" else 2
    tokens = min(sum(map(len, inputs)) / rows / characters_per_token, task.config.lengths.source)
    label = guess.fields.get("label")
    labels = len(columns.counts(label)) if label else 0
    return FileSample(language, rows, tokens, labels, is_translation, guess.prefers_encoder)


def _model(task: AnyTask, sample: FileSample) -> tuple[str, str]:
    """Return the default model for the task, the data and the device, and the reason for it."""
    device: str = task.config.device  # a named one may be another machine's
    if device == "auto":
        from gen.models.devices import pick_device

        device = pick_device(device)
    pick = partial(pick_model, task.default_models(sample), sample, minutes_for(task.config, device))
    # Only torch knows whether the CPU has bf16. It takes seconds to import, so it is asked only if that matters.
    without_bf16, with_bf16 = (pick(Hardware(device, usable_cores(), has_bf16)) for has_bf16 in (False, True))
    return with_bf16 if with_bf16 == without_bf16 else pick(Hardware.of_this_machine(device))


def _find_task(data: Path, names: Sequence[str], overrides: Sequence[str]) -> _Match:
    """Return the task that fits the file, with the file's columns and the task's guess.

    The tasks are asked in reverse order, because the first one accepts any two text columns.
    """
    # Each message is paired with whether its task has a format for this file, rather than just trying JSON.
    problems = []
    sampler = Sampler(data)
    for name in reversed(names):
        has_format = False
        guess = None
        try:
            task = bare_task(name, overrides)
            if not task.implements(Task.guess):
                raise GenError(f"the task {name} cannot be guessed from a file. Write its config by hand.")
            format = RowReader(task).format(data)
            has_format = format != task.formats["jsonl"] or ending(data) in (*format.endings, ".json")
            sample, bad = sampler.sample(RowReader(task))
            rows = [task.row_type.reshaped(record.fields) for record in sample.records]
            columns = Columns(rows, is_task_given=len(names) == 1)
            guess = task.guess(columns) if columns.rows else None
            if columns.rows and task.config.data.fields:
                guess = _with_given_fields(task, columns, guess)
        except (AmbiguousFileError, InputConflictError):
            raise
        except GenError as error:
            problems.append((has_format, str(error)))
            continue
        if guess and bad:
            raise GenError(bad[0].message)
        if guess:
            better = _preferred_match(data, names[: names.index(name)], overrides, guess)
            return better or _Match(task, columns, guess, sample.total)
        problems.append((has_format, bad[0].message if bad else _nothing_to_learn(data, columns, task)))
    _, message = max(reversed(problems), key=lambda problem: problem[0])
    raise GenError(message)


def _preferred_match(data: Path, names: Sequence[str], overrides: Sequence[str], guess: Guess) -> _Match | None:
    """Return the match of another task, if it has the field that a guess gives way to."""
    if guess.gives_way_to and names:
        with suppress(GenError):
            other = _find_task(data, names, overrides)
            return other if guess.gives_way_to in other.guess.fields else None
    return None


def _with_given_fields(task: AnyTask, columns: Columns, guess: Guess | None) -> Guess:
    """Return the guess that `data.fields` makes.

    The task's own guess supplies the fields that are not named, and adds its settings if it has the same gold.
    """
    named = task.config.data.fields
    needed = (*task.row_type.input_fields, *task.row_type.gold_fields)
    guessed = {field: name for field, name in guess.fields.items() if field not in guess.templates} if guess else {}
    free = {field: name for field, name in guessed.items() if name not in named.values()}
    fields = {field: field if field in columns.names else free.get(field, field) for field in needed} | named
    for field, name in fields.items():
        if name not in columns.names:
            raise GenError(
                f"there is no column {name!r} for the field {field}. The file has "
                f"{', '.join(map(repr, columns.names))}. Name one of them with {_FIELDS_KEY}.{field}=COLUMN."
            )
    given = Guess(fields, f"it has the fields that {_FIELDS_KEY} names", prefers_encoder="text_pair" in fields)
    gold = task.row_type.gold_fields[0]
    if guess and gold in guess.fields and guess.input_columns(gold) == [fields[gold]]:
        prefers_encoder = given.prefers_encoder or guess.prefers_encoder
        return given._replace(sections=guess.sections, writes=guess.writes, prefers_encoder=prefers_encoder)
    return given


def _nothing_to_learn(data: Path, columns: Columns, task: AnyTask) -> str:
    """Return the error message for a file that no task can learn from."""
    if not columns.rows:
        return f"{data} has no rows. Name a file with data."
    needed = task.row_type.input_fields + task.row_type.gold_fields
    example = " ".join([f"task={task.config.task}", *(f"{_FIELDS_KEY}.{field}=COLUMN" for field in needed)])
    return (
        f"nothing can be learned from {data}: it has the fields {', '.join(map(repr, columns.names))}, and none looks "
        f"like the right answer to another. If one is, add the task and its columns to this command, as in {example}. "
        "Otherwise add that answer to some rows, or predict them with a trained run (`gen generate`), or label them "
        "with no training (training.epochs: 0)."
    )


def _named_language(task: AnyTask, path: Path | None) -> str | None:
    """Return the language code that ends the name of a parallel text file, or None for any other file."""
    return language_of(path) if path and RowReader(task).format(path) == PARALLEL else None


def _written_language(task: AnyTask, data: Path, columns: Columns, guess: Guess, language: str) -> str | None:
    """Return the language of the targets if it clearly differs from that of the sources, and otherwise None."""
    if not guess.writes:
        return None
    named = _named_language(task, data) and _named_language(task, partner_of(DataFile(data, config=task.config)))
    if named:
        return named if primary_language(named) != primary_language(language) else None
    sources = columns.row_texts(*guess.input_columns(task.row_type.input_fields[0]))
    return detect_translation(sources, columns.row_texts(guess.fields[guess.writes]), language)


def _input_columns(task: AnyTask, guess: Guess) -> list[str]:
    """Return the file's columns for the task's input fields, last field first."""
    return [column for field in reversed(task.row_type.input_fields) for column in guess.input_columns(field)]


def _siblings(data: Path) -> dict[str, Path]:
    """Return the dev and test files beside a training file, whose names have another word in place of `train`."""
    paths = [(key, data.with_name(data.name.replace("train", word))) for key in _SIBLINGS for word in _SIBLINGS[key]]
    tried = [(split, variant) for split, path in paths for variant in (path, Path(str(path).removesuffix(".gz")))]
    return {split: path for split, path in reversed(tried) if "train" in data.name and path.is_file()}


def _yaml(value: Any) -> str:
    """Format a value as YAML. It is quoted unless it is a plain word or path."""
    if isinstance(value, list):
        return ", ".join(map(_yaml, value))
    is_plain = re.fullmatch(r"[^\W\d][\w./-]*", str(value)) and str(value).lower() not in ("null", "true", "false")
    return str(value) if is_plain else json.dumps(str(value), ensure_ascii=not str(value).isprintable())
