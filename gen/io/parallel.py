"""Parallel text: `train.en` beside `train.ja`, with one source and its target on the same line of each."""

import re
from glob import escape
from itertools import zip_longest
from pathlib import Path

from gen.errors import AmbiguousFileError, GenError
from gen.io.lines import read_lines, read_pieces, record_of
from gen.io.records import DataFile, Format, Records, ending
from gen.utils.console import say_once

_SIDES = {".src": (".tgt", ".trg"), ".source": (".target",)}
_JSON = re.compile(r'\s*(\[\s*$|\[?\s*{\s*")')
_NOT_LANGUAGES = {".gz", ".md", ".py", ".sh", ".db", ".ts", ".so", ".pl", ".ps", ".ml"}


def read_parallel(source: DataFile) -> Records:
    """The named file holds the sources. Without a file of targets, they can still be predicted on."""
    if _is_target_side(source):
        return
    if not (partner := partner_of(source)):
        yield from (record_of([line], dict, {"source": line.text.strip()}) for line in read_lines(source))
        return
    say_once(f"{source.name} is read as the sources, and {partner} as their targets.")
    for pair in zip_longest(read_lines(source), read_lines(source._replace(path=partner))):
        texts = [line.text.strip() if line else "" for line in pair]
        if any(texts) and None in pair:
            longer = pair[0] or pair[1]
            raise GenError(f"{longer.place}: the other file has ended. Give both the same number of lines.")
        if any(texts):
            yield record_of(pair, dict, zip(("source", "target"), texts, strict=True))


def partner_of(source: DataFile) -> Path | None:
    """The file of targets: that of `target_language`, or else the only one whose name differs just in its language."""
    own, path = ending(source.path), source.path
    stem = path.name[: path.name.lower().rfind(own)]
    beside = sorted(path.parent.glob(f"{escape(stem)}.*"), reverse=True)
    others = {ending(each): each for each in beside if Path(each.name.removesuffix(".gz")).stem == stem}
    wanted = f".{getattr(source.config, 'target_language', None) or ''}".lower()
    suffixes = _SIDES.get(own) or [suffix for suffix in others if suffix != own and _is_language(suffix)]
    found = [others[suffix] for suffix in suffixes if suffix in others]
    if wanted in others and wanted != own:
        return others[wanted]
    if len(found) > 1:
        names = " or ".join(sorted(each.name for each in found))
        raise AmbiguousFileError(f"the targets of {path} may be in {names}. Say which with target_language=CODE.")
    return found[0] if found else None


def language_of(path: Path) -> str | None:
    return ending(path)[1:] if _is_language(ending(path)) else None


def _is_language(suffix: str) -> bool:
    if len(suffix.partition("-")[0]) != 3 or suffix in _NOT_LANGUAGES:
        return False
    from langcodes import tag_is_valid  # only now, so that stdin and other endings do not wait for it

    return tag_is_valid(suffix[1:])


def _is_target_side(source: DataFile) -> bool:
    """Whether the config lists the file after its sources, as in `train: [train.en, train.ja]`."""
    data = getattr(source.config, "data", None)
    splits = (getattr(data, key, None) or [] for key in ("train", "dev", "test"))
    listed: list[Path] = next((paths for paths in splits if source.path in paths), [])
    earlier = (source._replace(path=path) for path in listed[: listed.index(source.path)]) if listed else ()
    return any(is_parallel(each) and partner_of(each) == source.path for each in earlier)


def is_parallel(source: DataFile) -> bool:
    """Whether a file is named for a side or a language, and does not hold JSON under that name."""
    own = ending(source.path)
    is_side = own in _SIDES or any(own in each for each in _SIDES.values())
    if not (is_side or own == f".{getattr(source.config, 'language', None)}".lower() or _is_language(own)):
        return False
    if not source.path.is_file():
        return False
    first = next((line.text for line in read_pieces(source) if line.text.strip()), "")
    return not _JSON.match(first)


PARALLEL = Format(read_parallel, recognises=is_parallel, names_its_fields=True)
