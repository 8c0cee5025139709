"""Writes masked texts as one plain text file, or as a folder of them.

A name that is found in one row may have to be masked in an earlier one. So the rows are first gathered with their
spans, and are masked when all of them are known.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import tee
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from gen.errors import GenError, writing
from gen.io.annotations.spans import Annotation
from gen.io.masking.masker import Masker, Name, UniqueNames, spans_in, to_mask, with_masks, within
from gen.io.masking.selection import CONFIDENT
from gen.io.output import beside
from gen.io.plain_text import LINE_END
from gen.utils.inputs import raise_input_conflict
from templates.ner.spans import LabelledSpan

Row = Mapping[str, Any]
Rows = Callable[[], Iterable[Row]]

_CONTEXT = 100  # characters of the lines before and after a line, in which a name may go on
_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]')  # a label may have these
_ENDING = re.compile(r"(.*?)(\.te?xt)?(?:\.gz)?", re.IGNORECASE | re.DOTALL)


def as_text_to_mask(annotation: Annotation, fields: Row, language: str) -> dict[str, Any]:
    """Return the row from which a text is written, by `write_masked_lines` or `write_masked_folder`."""
    annotation = to_mask(annotation, language)
    return {
        "text": annotation.text,
        "spans": [list(span) for span in spans_in(annotation.text, annotation)],
        "names": [[span["text"], span["label"], span["score"]] for span in annotation.entities],
        "language": language,
        "line_end": fields.get(LINE_END),
        "file": fields.get("file"),
    }


def write_masked_lines(rows: Rows, file: BinaryIO) -> None:
    """Write masked texts as plain text. The lines of one file are one text, so each loses the others' names too."""
    of_all_lines = _confident_masker(row for row in rows() if row["line_end"] is not None)
    for before, row, after in _with_context(rows()):
        text = row["text"]
        others = within(of_all_lines.occurrences(before + text + after), len(before), len(text))
        line_end = "\n" if row["line_end"] is None else row["line_end"]
        file.write((_masked_text(row, others) + line_end).encode())


def check_masked_folder(folder: Path, input: Path) -> None:
    """Refuse an output folder that holds anything, or whose files would be read as a part of the input."""
    if folder.resolve().is_relative_to(input.resolve()):
        raise GenError(f"--output {folder} is in the folder that is read. Name a folder outside {input}.")
    if folder.exists() and not folder.is_dir():
        raise GenError(f"--output {folder} is a file, and the masked files need a folder. Name a new or empty one.")
    if folder.exists() and any(folder.iterdir()):
        raise GenError(f"--output {folder} is not empty, and a folder is never replaced. Name a new or empty one.")


def write_masked_folder(rows: Rows, folder: Path) -> None:
    """Write each masked text as a file with a masked name. The folder appears only when it is complete."""
    raise_input_conflict()
    partial = beside(folder, "partial")
    with writing(folder, "Free some space or name another folder, and run the same command again."):
        shutil.rmtree(partial, ignore_errors=True)  # a killed job may have left one
        try:
            partial.mkdir()
            paths = _masked_paths(rows)
            for row in rows():
                path = partial / paths[PurePosixPath(row["file"])]
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(_masked_text(row).encode())
                    file.flush()
                    os.fsync(file.fileno())
            if folder.exists():
                shutil.copymode(folder, partial)
                folder.resolve().rmdir()  # which fails unless it is still empty
            partial.rename(folder.resolve())
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _masked_text(row: Row, others: Iterable[LabelledSpan] = ()) -> str:
    own = Masker(map(Name._make, row["names"]), row["language"]).occurrences(row["text"])
    return with_masks(row["text"], [*map(LabelledSpan._make, row["spans"]), *own, *others])


def _confident_masker(rows: Iterable[Row]) -> Masker:
    """Return the masker of the confident names in any of these rows."""
    names = dict[Name, None]()
    language = "en"
    for row in rows:
        language = row["language"]
        names |= {Name(text, label, CONFIDENT): None for text, label, score in row["names"] if score >= CONFIDENT}
    return Masker(names, language)


def _with_context(rows: Iterable[Row]) -> Iterator[tuple[str, Row, str]]:
    """Yield each row with the end of the line before it and the start of the line after it."""
    current, following = tee(rows)
    next(following, None)
    before = ""
    for row in current:
        after = next(following, {"text": ""})["text"][:_CONTEXT]
        yield f"{before}\n", row, f"\n{after}"
        before = row["text"][-_CONTEXT:]


def _masked_paths(rows: Rows) -> dict[PurePosixPath, PurePosixPath]:
    """Return the new path of each file and subfolder.

    Its name loses the names that were found in it, and the confident names of all other files.
    """
    of_all_files = _confident_masker(rows())
    names = defaultdict[PurePosixPath, dict[Name, None]](dict)  # a folder comes before its files
    language = "en"
    for row in rows():
        language = row["language"]
        file = PurePosixPath(row["file"])
        for path in [*reversed(file.parents[:-1]), file]:
            names[path] |= dict.fromkeys(map(Name._make, row["names"]))
    folders = {path.parent for path in names}
    taken = defaultdict[PurePosixPath, UniqueNames](UniqueNames)
    masked = {PurePosixPath(): PurePosixPath()}
    for path, own in names.items():
        stem, ending = (path.name, "") if path in folders else _stem_and_ending(path.name)
        # With an ending, the name is searched as one in which words may be joined.
        as_file = f"{stem}.txt"
        spans = [*Masker(own, language).occurrences(as_file), *of_all_files.occurrences(as_file)]
        spans = [span._replace(label=_NOT_IN_FILE_NAMES.sub("_", span.label)) for span in within(spans, 0, len(stem))]
        masked[path] = masked[path.parent] / taken[path.parent].add(with_masks(stem, spans), ending)
    return masked


def _stem_and_ending(name: str) -> tuple[str, str]:
    """Split the name of a text file. The output is not compressed, so it has no `.gz`."""
    parts = _ENDING.fullmatch(name)
    assert parts
    return parts[1], parts[2] or ""
