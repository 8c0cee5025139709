"""Merges a YAML file and its overrides into the settings from which a config is validated."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache, reduce
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError

from gen.config.schema import Config, Section
from gen.config.server import environment_names_a_server
from gen.errors import GenError
from gen.utils.inputs import protect_input

ConfigSource = str | Path | Mapping[str, Any]
RUN_MANIFEST = "run.json"
_MAX_YAML_BYTES = 2**18
_MAX_VALUES = 10_000
_MAX_DEPTH = 20
_CONTAINER_TYPES = (dict, list, tuple)


def listed_overrides(overrides: Iterable[str]) -> list[str]:
    """Return the overrides of a Python caller as a list. A single string is one override.

    >>> listed_overrides("retrieval.k=1"), listed_overrides(("seed=1", "device=cpu"))
    (['retrieval.k=1'], ['seed=1', 'device=cpu'])
    """
    return [overrides] if isinstance(overrides, str) else list(overrides)


def overrides_key(overrides: Iterable[str], path: str) -> bool:
    """Return whether one of the overrides gives a value to this key path."""
    return any(_value_at(_parse_override(override), path.split(".")) is not None for override in overrides)


def stored_keys(path: Path) -> set[str]:
    """Return the key paths of a YAML file."""
    return {key for key, _ in flattened(_read(path), keep_empty=True)}


def read_settings(source: ConfigSource) -> dict[str, Any]:
    """Return the keys of a YAML file or a mapping, before any check."""
    settings = _without_nulls(source if isinstance(source, Mapping) else _read(Path(source)))
    return _with_implied_keys(settings, Config)


def with_overrides(settings: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """Return the settings with `key.path=value` overrides. An override changes only the keys that it names.

    >>> with_overrides({"data": {"dev": "d"}}, ["data={train: [a, b]}", "retrieval.separator=;"])
    {'data': {'dev': 'd', 'train': ['a', 'b']}, 'retrieval': {'separator': ';'}}
    """
    for override in overrides:
        settings = _without_nulls(_merged(settings, _parse_override(override)))
    return settings


def is_run(folder: str | Path) -> bool:
    """Return whether a folder holds a run."""
    return Path(folder, RUN_MANIFEST).is_file()


def as_yaml(settings: Mapping[str, Any]) -> str:
    text = StringIO()
    YAML().dump(settings, text)
    return text.getvalue()


def changed_keys(first: Config, second: Config) -> dict[str, Any]:
    """Return the key paths at which two configs differ, with the values of the second config."""
    before, after = (dict(flattened(config.model_dump(mode="json"))) for config in (first, second))
    return {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}


def flattened(settings: Mapping[str, Any], prefix: str = "", keep_empty: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield each value of nested settings with its dotted key path. `keep_empty` yields empty sections too."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and (value or not keep_empty):
            yield from flattened(value, f"{prefix}{key}.", keep_empty)
        else:
            yield f"{prefix}{key}", value


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML within the limits on size and depth. `origin` names the text in error messages."""
    too_large = GenError(
        f"{origin} is too large. It may have {_MAX_YAML_BYTES:,} bytes and, with its aliases written out, "
        f"{_MAX_VALUES:,} values, nested up to {_MAX_DEPTH} deep."
    )
    if len(text) > _MAX_YAML_BYTES:
        raise too_large
    parser = YAML(typ="safe", pure=True)  # YAML 1.2, in which 3e-4 is a number and `no` is Norwegian
    parser.max_depth = _MAX_DEPTH
    try:
        value = parser.load(text)
    except MaxDepthExceededError as error:
        raise too_large from error
    except (ValueError, TypeError, KeyError, AttributeError, AssertionError) as error:  # such as the date 2020-13-01
        raise GenError(f"{origin}: not valid YAML: {error}. Put the value in quotes.") from error
    except YAMLError as error:
        if not (mark := getattr(error, "problem_mark", None)):
            raise GenError(f"{origin}: not valid YAML: it is not UTF-8 text. Save it as UTF-8.") from error
        raise GenError(
            f"{origin}, line {mark.line + 1}: not valid YAML: {getattr(error, 'problem', '')}. Look at this line and "
            "the one above. Indents, and the space after a colon, must be plain spaces: no tab, no-break or "
            "full-width space."
        ) from error
    if not _is_within_limits(value):
        raise too_large
    return value


def _is_within_limits(value: Any) -> bool:
    """Return whether a parsed value is small enough.

    A few aliases can stand for billions of values, or can refer to themselves.
    """
    level = [value]
    count = 0
    for _ in range(_MAX_DEPTH):
        containers = [node for node in level if isinstance(node, _CONTAINER_TYPES)]
        children = [node.values() if isinstance(node, dict) else node for node in containers]
        count += sum(map(len, children))
        if count > _MAX_VALUES:
            return False
        level = [child for siblings in children for child in siblings]
    return not level


def _read(path: Path) -> Mapping[str, Any]:
    """Read a YAML file of settings. The config of a run is read without the keys that cannot be trusted."""
    protect_input(path)
    try:
        with path.open("rb") as file:
            settings = deepcopy(_parse_once(file.read(_MAX_YAML_BYTES + 1), str(path)))
    except OSError as error:
        raise GenError(f"cannot read the config {path}: {error.strerror}.") from error
    if not isinstance(settings, Mapping):
        raise GenError(f"{path}: expected lines of `key: value`, such as `language: en`.")
    # A run may come from anyone, so it must not choose to run code, or where the user's credentials are sent.
    if not (is_run(path.parent) or is_run(path.resolve().parent)):
        return settings
    untrusted = _merged(settings, {"trust_remote_code": None})
    if environment_names_a_server() and isinstance(settings.get("retrieval"), Mapping):
        return _merged(untrusted, {"retrieval": {"url": None, "ca_fingerprint": None}})
    return untrusted


@lru_cache(maxsize=4)
def _parse_once(content: bytes, name: str) -> Any:
    """Parse a file's content. A command reads the config of a run several times, and the parser is slow."""
    return _parse_yaml(content, name)


def _without_nulls(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings without empty keys, so that they take their defaults.

    A section whose keys are all commented out is such an empty key.
    """
    return {
        key: _without_nulls(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if value is not None
    }


def _with_implied_keys(settings: Mapping[str, Any], section: type[Section]) -> dict[str, Any]:
    """Return the settings with the keys that their sections imply, such as `k: 3` in a `retrieval` section."""
    completed = {**section.implied_in_file, **settings}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section) and isinstance(settings.get(name), Mapping):
            completed[name] = _with_implied_keys(settings[name], type(field.default))
    return completed


def _parse_override(override: str) -> dict[str, Any]:
    """Parse `key.path=value` into nested settings."""
    path, equals, text = override.partition("=")
    if not (equals and all(path.split("."))) or path.count(".") > _MAX_DEPTH:
        raise GenError(f"cannot read the override {override!r}: write key.path=value, such as retrieval.k=3.")
    # Plain values stay text until the schema converts them, so `output=007` and a separator of " # " survive.
    openings = ('"', "'") if path.startswith("data.templates.") else ("[", "{", '"', "'")
    is_yaml = text.startswith(openings) or text == "null"
    return _nested(path.split("."), _parse_yaml(text, f"the override {path}") if is_yaml else text)


def _nested(keys: Sequence[str], value: Any) -> dict[str, Any]:
    return {keys[0]: _nested(keys[1:], value) if keys[1:] else value}


def _value_at(settings: Any, keys: Sequence[str]) -> Any:
    """Return the value at a key path, or None if there is none."""
    return reduce(lambda section, key: section.get(key) if isinstance(section, Mapping) else None, keys, settings)


def _merged(settings: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with a change applied. Sections are merged key by key."""
    merged = dict(settings)
    for key, value in change.items():
        before = merged.get(key)
        merged[key] = _merged(before, value) if isinstance(before, Mapping) and isinstance(value, Mapping) else value
    return merged
