"""Reads plain text: a file with one row on each line, or a folder with one row in each file."""

from itertools import islice
from pathlib import Path

from gen.errors import GenError, InputConflictError
from gen.io.formats import FORMATS
from gen.io.lines import read_lines, read_pieces, read_text, record_of
from gen.io.parallel import JSON_START
from gen.io.records import BadRow, DataFile, Format, Record, Records, ending
from gen.io.tables import BYTE_ORDER_MARK
from gen.utils.console import counted, say_once

ENDINGS = (".txt", ".text")
LINE_END = "line end"
_HEAD_LINES = 200
_HEAD_CHARACTERS = 2**20


def read_text_lines(source: DataFile) -> Records:
    """Yield each line with its number. Blank lines are rows too, so that the output lines up with the file."""
    for number, line in enumerate(read_lines(source), start=1):
        yield record_of([line], dict, {"line": number, source.text_field: line.text.rstrip("\r\n")})


def read_exact_lines(source: DataFile) -> Records:
    """Yield each line with any byte order mark, and with its line break in `LINE_END`, so that it can be rewritten."""
    for line in read_lines(source, verbatim=True):
        text = line.text.rstrip("\r\n")
        yield record_of([line], dict, {source.text_field: text, LINE_END: line.text[len(text) :]})


def read_folder(source: DataFile) -> Records:
    """Yield each text file in a folder and its subfolders, with its name."""
    files = text_files(source.path)
    if not files:
        raise GenError(f"{source.name} is a folder with no .txt files. Name a file, or a folder of texts.")
    if others := len(_visible_files(source.path)) - len(files):
        say_once(
            f"{source.name}: {counted(others, 'file[ is|s are] not read, because [it does|they do]')} not end in .txt."
        )
    for path in files:
        name = path.relative_to(source.path).as_posix()
        try:
            text = read_text(source._replace(path=path)).removeprefix(BYTE_ORDER_MARK)
        except InputConflictError:
            raise
        except GenError as error:
            yield BadRow(str(error), name)
        else:
            yield Record(str(path), {"file": name, source.text_field: text})


def text_files(folder: Path) -> list[Path]:
    """Return the `.txt` files in a folder and its subfolders. If it has none, return the files that have no ending."""
    files = _visible_files(folder)
    return [path for path in files if ending(path) in ENDINGS] or [path for path in files if not path.suffix]


def _visible_files(folder: Path) -> list[Path]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def first_lines(source: DataFile) -> list[str]:
    """Return the first lines of a file, from which its format is told. A pipe has none, since it is read only once."""
    if not source.path.is_file():
        return []
    lines = []
    size = 0
    for line in islice(read_pieces(source), _HEAD_LINES):
        lines.append(line.text[:_HEAD_CHARACTERS].rstrip("\r\n"))
        if (size := size + len(line.text)) > _HEAD_CHARACTERS:
            break
    return lines


def is_plain_text(source: DataFile) -> bool:
    """Return whether a file is named as text, and does not hold JSON under that name."""
    if ending(source.path) not in ENDINGS or not source.path.is_file():
        return False
    return not JSON_START.match(next(filter(str.strip, first_lines(source)), ""))


def is_tabbed_text(source: DataFile) -> bool:
    """Return whether a file that is named as text is a table, with as many tabs on each line."""
    lines = list(filter(str.strip, first_lines(source))) if is_plain_text(source) else []
    widths = {line.count("\t") for line in lines}
    return len(lines) > 1 and len(widths) == 1 and all("\t" in line.lstrip() for line in lines)


TEXT_LINES = Format(read_text_lines, recognises=is_plain_text, names_its_fields=True)
FOLDER = Format(read_folder, recognises=lambda source: source.path.is_dir(), names_its_fields=True)
# The formats of a task that reads one text. The first that recognises a file gets it.
TEXT_FORMATS = FORMATS | {
    "tsv": FORMATS["tsv"]._replace(recognises=is_tabbed_text),
    "text": TEXT_LINES,
    "folder": FOLDER,
}
