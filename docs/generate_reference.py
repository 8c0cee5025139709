"""Writes the generated parts of config.md and commands.md, from the config schema and the command line.

Run it with `make reference`. It replaces only the text between a page's `<!-- generated NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo
from typer.core import TyperArgument, TyperGroup
from typer.main import get_command

from gen.cli import app
from gen.config.schema import Config, Section
from gen.tasks.registry import TASKS

DOCS = Path(__file__).parent
_LINE_LENGTH = 120
_USES_OF_A_COMMON_OPTION = 3
_PASSED_ON = "A checkpoint's own generation settings are not used. These keys go to transformers' `generate` unchanged:"
_INTERNAL = (
    "A run's `config.yaml` and `tuned.json` also have keys that you seldom need to set. Training chooses or measures "
    "most of them. `gen/config/schema.py` and each task's `config.py` describe them:"
)

_MAIN_KEYS = (
    "task",
    "model",
    "output",
    "data.train",
    "data.dev",
    "data.test",
    "data.fields",
    "data.encoding",
    "language",
    "training.minutes",
    "retrieval.k",
    "review.precision",
)
# These keys tune the details of a method, and training sets most of them. The page only names them.
_INTERNAL_KEYS = {
    "training": "head_examples start_weight stop_at_loss standardise_encoder",
    "retrieval": "separator postings distinct candidates",
    "decoding": "renormalize_logits",
    "seq2seq": "gate length_hints candidates quality_weights",
    "classify": "ngrams similarity calibration",
    "ner": "proposer prune normalize negative_ratio places context line_breaks scale bias",
    "qa": "empty_windows places scale bias whole_context_for",
    "extract": "line_breaks scale bias",
    "match": "yes_word no_word repeat_matches repeat_others easy_share scale bias band_low band_high",
}
# The title of each shared section, and the page that explains it. The keys outside any section come first.
_SECTIONS = {
    "": ("General", "models.md"),
    "data": ("Data", "files.md"),
    "lengths": ("Lengths", "training.md"),
    "tokenizer": ("Tokenizer", "seq2seq.md"),
    "training": ("Training", "training.md"),
    "retrieval": ("Retrieval", "retrieval.md"),
    "decoding": ("Decoding", "speed.md"),
    "review": ("Review", "review.md"),
}
# Only the built-in tasks, so that the page does not depend on the installed packages.
TASK_PAGES = {task: f"{task}.md" for task in ("seq2seq", "classify", "ner", "qa", "extract", "match")}


class Setting(NamedTuple):
    """Holds one row of the config reference."""

    key: str
    default: str
    description: str


def settings_of(section: type[Section], prefix: str = "") -> Iterator[Setting]:
    """Yield every key of a config or a section, including those of the sections inside it."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from settings_of(field.annotation, f"{prefix}{name}.")
        else:
            yield Setting(prefix + name, _default(field), _description(field))


def _default(field: FieldInfo) -> str:
    """Return a default as it is written in YAML, or nothing if it is null or an empty collection."""
    if field.is_required():
        return "required"
    if field.default in (None, [], {}):
        return ""
    is_plain = isinstance(field.default, str) and re.fullmatch(r"[\w-]+", field.default)
    return f"`{field.default if is_plain else json.dumps(field.default)}`"


def _description(field: FieldInfo) -> str:
    """Return a field's description, followed by the allowed values unless it names them all."""
    description = field.description or ""
    values = [f"`{value}`" for value in _allowed_values(field.annotation)]
    if not description or all(value in description for value in values):
        return description
    return f"{description} Values: {', '.join(values)}."


def _allowed_values(annotation: Any) -> list[Any]:
    """Return the values of the `Literal` types in an annotation. A union with `bool` also has the two booleans."""
    arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        return list(arguments)
    values = [value for argument in arguments for value in _allowed_values(argument)]
    return ["true", "false", *values] if values and bool in arguments else values


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _paragraph(text: str) -> str:
    return fill(" ".join(text.split()), _LINE_LENGTH, break_long_words=False, break_on_hyphens=False)


def _settings_table(settings: Iterable[Setting]) -> str:
    rows = [(f"`{key}`", default, description) for key, default, description in settings]
    return _table(("key", "default", "meaning"), rows)


def _main_settings() -> Iterator[str]:
    settings = {setting.key: setting for setting in settings_of(Config)}
    yield _settings_table(settings[key] for key in _MAIN_KEYS)


def _other_settings() -> Iterator[str]:
    shared = list(settings_of(Config))
    internal = [f"{section}.{name}" for section, names in _INTERNAL_KEYS.items() for name in names.split()]
    others = [setting for setting in shared if setting.key not in (*_MAIN_KEYS, *internal)]
    for section, (title, page) in _SECTIONS.items():
        settings = [setting for setting in others if _section_of(setting.key) == section]
        yield f"## [{title}]({page})"
        yield _settings_table(setting for setting in settings if setting.description)
        if passed_on := [setting.key for setting in settings if not setting.description]:
            yield _key_list(_PASSED_ON, passed_on)
    for task, page in TASK_PAGES.items():
        settings = list(settings_of(TASKS[task].config_type))
        own = [setting for setting in settings if setting not in shared and setting.key not in internal]
        yield f"## [Task `{task}`]({page})"
        yield _settings_table(sorted(own, key=lambda setting: _section_of(setting.key) != task))
    yield "## Internal settings"
    yield _key_list(_INTERNAL, internal)


def _key_list(introduction: str, keys: Iterable[str]) -> str:
    return _paragraph(f"{introduction} {', '.join(f'`{key}`' for key in keys)}.")


def _section_of(key: str) -> str:
    return key.partition(".")[0] if "." in key else ""


def commands() -> dict[str, Any]:
    """Return the commands of `gen` by name."""
    group = get_command(app)
    assert isinstance(group, TyperGroup)
    return dict(group.commands)


def _option_row(parameter: Any) -> tuple[str, str]:
    """Return how an option or argument is written, and what it does."""
    has_default = parameter.default not in (None, False)
    return f"`{_spelling(parameter)}`", parameter.help + (f" Default: `{parameter.default}`." if has_default else "")


def _spelling(parameter: Any) -> str:
    if isinstance(parameter, TyperArgument):
        return str(parameter.metavar or parameter.opts[0].upper())
    name = parameter.opts[0]
    repeats = "..." if parameter.multiple else ""
    return str(name) if parameter.is_flag else f"{name} {parameter.metavar}{repeats}"


def _command_sections() -> Iterator[str]:
    uses = Counter(_option_row(parameter) for command in commands().values() for parameter in command.params)
    common = [row for row, count in uses.items() if count >= _USES_OF_A_COMMON_OPTION]
    yield "## Common options"
    yield _table(("option", "meaning"), common)
    for name, command in commands().items():
        required = [_spelling(parameter) for parameter in command.params if parameter.required]
        shared = [parameter for parameter in command.params if _option_row(parameter) in common]
        optional = [f"[{_spelling(parameter)}]" for parameter in shared if not parameter.required]
        yield f"## `gen {name}`"
        yield _paragraph(f"`{' '.join(['gen', name, *required, *optional])}`")
        yield _paragraph(command.help)
        if own := [_option_row(parameter) for parameter in command.params if parameter not in shared]:
            yield _table(("option", "meaning"), own)


BLOCKS: dict[str, dict[str, Callable[[], Iterator[str]]]] = {
    "config.md": {"main": _main_settings, "others": _other_settings},
    "commands.md": {"commands": _command_sections},
}


def regenerated(page: str) -> str:
    """Return the text of a page, with its generated parts brought up to date."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for name, paragraphs in BLOCKS[page].items():
        opening = f"<!-- generated {name} -->"
        closing = "<!-- end -->"
        start = text.index(opening)
        end = text.index(closing, start)
        text = text[:start] + "\n\n".join([opening, *paragraphs(), text[end:]])
    return text


def main() -> None:
    for page in BLOCKS:
        (DOCS / page).write_text(regenerated(page), encoding="utf-8")


if __name__ == "__main__":
    main()
