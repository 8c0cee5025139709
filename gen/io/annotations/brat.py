"""Reads brat's standoff format: a `.txt` with a `.ann` beside it, or a folder of such pairs."""

import re
from collections.abc import Iterator
from pathlib import Path

from gen.errors import GenError, InputConflictError
from gen.io.annotations.spans import Entity, with_true_offsets
from gen.io.lines import Line, read_lines, read_text
from gen.io.records import BadRow, DataFile, Format, Record, Records
from gen.io.tables import BYTE_ORDER_MARK

_ENTITY = re.compile(r"T\S*\t(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)\t(.*?)[\r\n]*", re.DOTALL)
_OTHER = re.compile(r"[REAMN#*]\S*\t")  # relations, events, attributes and notes


def read_brat(source: DataFile) -> Records:
    """Yield one record for each document. Each part of a discontinuous entity becomes an entity."""
    for path in _documents(source):
        texts, spans = (source._replace(path=path.with_suffix(suffix)) for suffix in (".txt", ".ann"))
        lines = [line for line in read_lines(spans) if line.text.strip()]
        try:
            text = read_text(texts)
            yield Record(spans.name, {"file": texts.path.name, **_document(text, list(_entities(lines)))})
        except InputConflictError:
            raise
        except GenError as error:
            yield BadRow(str(error), texts.name)


def brat_files(source: DataFile) -> list[Path]:
    """Return the `.txt` and `.ann` files that reading the source as brat would open. Other sources have none."""
    if source.path.suffix != ".ann" and not _has_annotations(source):
        return []
    return [path.with_suffix(suffix) for path in _documents(source) for suffix in (".txt", ".ann")]


def _documents(source: DataFile) -> list[Path]:
    return sorted(source.path.rglob("*.ann")) if source.path.is_dir() else [source.path]


def _entities(lines: list[Line]) -> Iterator[tuple[Line, Entity]]:
    for line in lines:
        if found := _ENTITY.fullmatch(line.checked()):
            label, offsets, surface = found.groups()
            for start, end in (map(int, part.split()) for part in offsets.split(";")):
                own = surface[: end - start] if ";" in offsets else surface
                surface = surface[end - start + 1 :]
                yield line, {"start": start, "end": end, "label": label, "text": own}
        elif not _OTHER.match(line.text):
            raise GenError(f"{line.place}: not a line of brat's, such as T1<TAB>PER 0 3<TAB>Ann. Mend or remove it.")


def _document(text: str, found: list[tuple[Line, Entity]]) -> dict[str, object]:
    plain = text.removeprefix(BYTE_ORDER_MARK)
    given = [entity for _, entity in found]
    # brat counts a byte order mark, but an editor may have added one since.
    for shift in (0, len(text) - len(plain)):
        moved = [span | {"start": span["start"] - shift, "end": span["end"] - shift} for span in given]
        entities = with_true_offsets(plain, moved)
        wrong = [index for index, span in enumerate(entities) if plain[span["start"] : span["end"]] != span["text"]]
        if not wrong:
            return {"text": plain, "entities": entities}
    line, entity = found[wrong[0]]
    there = plain[entity["start"] : entity["end"]]
    raise GenError(
        f"{line.place}: the entity is given as {entity['text']!r}, but the text there is {there!r}. Mend it."
    )


def _has_annotations(source: DataFile) -> bool:
    path = source.path
    return any(path.rglob("*.ann")) if path.is_dir() else path.suffix == ".txt" and path.with_suffix(".ann").is_file()


BRAT = Format(read_brat, (".ann",), recognises=_has_annotations, names_its_fields=True)
