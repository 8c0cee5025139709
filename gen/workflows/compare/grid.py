"""Expands `--vary` into the config of every run."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from zlib import crc32

from pydantic_core import to_jsonable_python

from gen.config.schema import Config
from gen.config.sources import ConfigSource, changed_keys
from gen.errors import GenError
from gen.tasks.loading import load_config

_VALUE = re.compile(r"""(?:\[.*?\]|\{.*?\}|".*?"|'.*?'|[^,])+""")
_NOT_VARIED = {"seed": "use --seeds", "output": "each run gets its own", "task": "their scores cannot be compared"}
_LONGEST_NAME = 100


class Setting(NamedTuple):
    """Holds one combination of the varied values, with the config of each of its runs."""

    name: str
    runs: list[Config]  # one for each seed
    varied: frozenset[str]  # the keys in which any two settings of the grid differ


def grid(
    source: ConfigSource, vary: str | Sequence[str] | Mapping[str, Sequence[Any]], seeds: int, overrides: Sequence[str]
) -> list[Setting]:
    """Return a setting for each combination of the values in `vary`, each with `seeds` runs."""
    if seeds < 1:
        raise GenError("seeds must be 1 or more.")
    if isinstance(vary, Mapping):
        vary = [f"{key}={','.join(map(_as_json, values))}" for key, values in vary.items()]
    axes = list(map(_choices, [vary] if isinstance(vary, str) else vary))
    if len({axis[0].partition("=")[0] for axis in axes}) < len(axes):
        raise GenError("--vary names a key twice. Give all its values at once, with commas.")
    configs = {" ".join(choice): (choice, load_config(source, [*overrides, *choice])) for choice in product(*axes)}
    (_, first), *others = configs.values()
    varied = frozenset(key for _, other in others for key in changed_keys(first, other))
    settings: list[Setting] = []
    for name, (choice, config) in configs.items():
        for earlier in settings:
            if not changed_keys(configs[earlier.name][1], config):
                raise GenError(f"--vary: {earlier.name} and {name} are the same setting. Remove one.")
        folder = Path(f"{config.output}-compare", _folder_name(choice))
        numbers = range(config.seed, config.seed + seeds)
        runs = [config.updated({"seed": seed, "output": folder / f"seed-{seed}"}) for seed in numbers]
        settings.append(Setting(name, runs, varied))
    if len(settings) < 2:
        raise GenError("--vary gives only one setting. Name two values or more, such as retrieval.k=0,3.")
    return settings


def _as_json(value: Any) -> str:
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)


def _choices(vary: str) -> list[str]:
    """Split one `--vary` argument into an override for each of its values.

    >>> _choices("data.train=a.jsonl, [a.jsonl, b.jsonl]")
    ['data.train=a.jsonl', 'data.train=[a.jsonl, b.jsonl]']
    """
    key, _, values = vary.partition("=")
    if key in _NOT_VARIED:
        raise GenError(f"--vary cannot take {key}: {_NOT_VARIED[key]}.")
    if not (choices := [f"{key}={value.strip()}" for value in _VALUE.findall(values)]):
        raise GenError(f"cannot read --vary {vary!r}: write key.path=a,b, such as retrieval.k=0,3.")
    return choices


def _folder_name(choice: Sequence[str]) -> str:
    """Return the folder name of a setting. A long name is truncated and gets a checksum."""
    name = quote(",".join(sorted(choice)), safe="=,")
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{crc32(name.encode()):08x}"
