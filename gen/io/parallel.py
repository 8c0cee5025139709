"""Reads parallel text, such as `train.en` beside `train.ja`. A source and its target have the same line number."""

import re
from collections.abc import Callable, Iterable, Mapping
from glob import escape
from itertools import zip_longest
from pathlib import Path
from typing import Any, BinaryIO

from gen.errors import AmbiguousFileError, GenError
from gen.io.lines import read_lines, read_pieces, record_of
from gen.io.records import DataFile, Format, Records, ending
from gen.io.values import JSON, JSON_ERRORS
from gen.utils.console import counted, log, say_once
from gen.utils.inputs import protect_input

_SIDES = {".src": (".tgt", ".trg"), ".source": (".target",)}
_LINE_BREAKS = re.compile(r"[\r\n]+")
JSON_START = re.compile(r'\s*(\[\s*$|\[?\s*{\s*")')
_NOT_LANGUAGES = {".gz", ".md", ".py", ".sh", ".db", ".ts", ".so", ".pl", ".ps", ".ml"}


def read_parallel(source: DataFile) -> Records:
    """Yield each line of the named file as a source, with the same line of its partner, if any, as the target."""
    if _is_target_side(source):
        return
    if not (partner := partner_of(source)):
        yield from read_sources(source)
        return
    say_once(f"{source.name} is read as the sources, and {partner} as their targets.")
    for pair in zip_longest(read_lines(source), read_lines(source._replace(path=partner))):
        source_text, target_text = (line.text.strip() if line else "" for line in pair)
        if not (source_text or target_text):
            continue
        if _is_output_row(target_text, source_text):
            raise GenError(
                f"{pair[1].place}: this is a JSON row that gen wrote, and not a target for {source.name}. "
                "Rename that file so that it ends in .jsonl."
            )
        if None in pair:
            longer = pair[0] or pair[1]
            raise GenError(f"{longer.place}: the other file has ended. Give both the same number of lines.")
        yield record_of(pair, dict, {"source": source_text, "target": target_text})


def read_sources(source: DataFile) -> Records:
    """Yield every line of the named file as a source, blank lines too. Any targets are protected, but not read."""
    for partner in possible_partners(source):
        protect_input(partner)
    for line in read_lines(source):
        yield record_of([line], dict, {"source": line.text.strip()})


def write_lines(rows: Callable[[], Iterable[Mapping[str, Any]]], file: BinaryIO) -> None:
    """Write the `prediction` of each row as one line. A line break inside a prediction becomes a space."""
    joined = 0
    for row in rows():
        line, breaks = _LINE_BREAKS.subn(" ", row["prediction"])
        joined += breaks > 0
        file.write(f"{line}\n".encode(errors="backslashreplace"))
    if joined:
        predictions = counted(joined, "prediction[ has|s have]")
        log.warning(f"{predictions} line breaks, which are written as spaces. To keep them, write .jsonl.")


def _is_output_row(target_text: str, source_text: str) -> bool:
    """Return whether a line is an output row of `gen generate` or `gen retrieve`. A true target may be JSON too."""
    if not target_text.startswith("{"):
        return False
    try:
        fields = JSON.decode(target_text)
    except JSON_ERRORS:
        return False
    has_input = "source" in fields or any(str(value).strip() == source_text for value in fields.values())
    return has_input and ("prediction" in fields or "neighbours" in fields)


def partner_of(source: DataFile) -> Path | None:
    """Return the file of targets, if there is one. Several candidates are an error."""
    partners = possible_partners(source)
    if len(partners) > 1:
        names = " or ".join(sorted(partner.name for partner in partners))
        raise AmbiguousFileError(
            f"the targets of {source.path} may be in {names}. Say which with target_language=CODE."
        )
    return partners[0] if partners else None


def possible_partners(source: DataFile) -> list[Path]:
    """Return the file of `target_language`, or else all files whose names differ only in their side or language."""
    path = source.path
    own_ending = ending(path)
    stem = path.name[: path.name.lower().rfind(own_ending)]
    siblings = sorted(path.parent.glob(f"{escape(stem)}.*"), reverse=True)
    by_ending = {ending(file): file for file in siblings if Path(file.name.removesuffix(".gz")).stem == stem}
    by_ending.pop(own_ending, None)
    target_ending = f".{getattr(source.config, 'target_language', None) or ''}".lower()
    if target_ending in by_ending:
        return [by_ending[target_ending]]
    endings = _SIDES.get(own_ending) or filter(_is_language, by_ending)
    return [by_ending[suffix] for suffix in endings if suffix in by_ending]


def language_of(path: Path) -> str | None:
    """Return the language that a file's ending names, if it names one."""
    return ending(path)[1:] if _is_language(ending(path)) else None


def _is_language(suffix: str) -> bool:
    if len(suffix.partition("-")[0]) != 3 or suffix in _NOT_LANGUAGES:
        return False
    from langcodes import tag_is_valid  # only now, so that stdin and other endings do not wait for it

    return tag_is_valid(suffix[1:])


def _is_target_side(source: DataFile) -> bool:
    """Return whether the config lists the file after its sources, as in `train: [train.en, train.ja]`."""
    data = getattr(source.config, "data", None)
    splits = (getattr(data, key, None) or [] for key in ("train", "dev", "test"))
    listed: list[Path] = next((paths for paths in splits if source.path in paths), [])
    earlier = (source._replace(path=path) for path in listed[: listed.index(source.path)]) if listed else ()
    return any(is_parallel(file) and partner_of(file) == source.path for file in earlier)


def has_parallel_ending(source: DataFile) -> bool:
    """Return whether a file is named for a side, such as `.src`, or for a language, such as `.en`."""
    suffix = ending(source.path)
    is_side = suffix in _SIDES or any(suffix in targets for targets in _SIDES.values())
    languages = (getattr(source.config, key, None) for key in ("language", "target_language"))
    is_configured = any(suffix == f".{language}".lower() for language in languages if language)
    return is_side or is_configured or _is_language(suffix)


def is_parallel(source: DataFile) -> bool:
    """Return whether a file is named for a side or a language, and does not hold JSON under that name."""
    if not (has_parallel_ending(source) and source.path.is_file()):
        return False
    first = next((line.text for line in read_pieces(source) if line.text.strip()), "")
    return not JSON_START.match(first)


PARALLEL = Format(read_parallel, recognises=is_parallel, names_its_fields=True)
