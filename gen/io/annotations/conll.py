"""Reads and writes token-per-line files, such as CoNLL's. The word and its tag may be in any two columns."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, dropwhile, groupby, pairwise
from statistics import mode
from typing import Any, BinaryIO

from gen.errors import GenError
from gen.io.annotations.columns import TokenColumns, find_columns
from gen.io.annotations.spans import Annotation
from gen.io.annotations.tokens import TAG, TAG_NAMES, entities_of, joined, tagged_spans
from gen.io.lines import Line, read_lines, record_of
from gen.io.plain_text import first_lines, is_plain_text
from gen.io.records import LONGEST_ROW, DataFile, Format, Records, too_long
from templates.text.words import split_words

_SPACES = " \t\r\n"  # not str.split's: a word may be, or hold, an ideographic or no-break space
_HEAD_CHARACTERS = 2**20  # from which the columns are told
_NEARLY_ALL = 0.9
_FEWEST_TOKENS = 2  # in the mean sentence of a file with no tags
_NOTE = re.compile(r"# ?(text|question)(_json)? = ?(.*?)\r?\n?", re.DOTALL)
_COMMENT = re.compile(r"#(\s|$|#|begin |end )|#\S* = ")


def read_conll(source: DataFile) -> Records:
    """Yield each sentence as one text, with its entities if the file has tags.

    Sentences end at empty lines or, in a file with none, where a sentence id or a token number says so. A line that
    starts with `# ` is a comment, and `# text = ...` gives the exact text of its sentence.
    """
    lines = read_lines(source)
    head = list[Line]()
    size = 0
    while size < _HEAD_CHARACTERS and (line := next(lines, None)):
        head.append(line)
        size += len(line.text)
    tokens = [index for index, line in enumerate(head) if not (_is_break(line) or _COMMENT.match(line.text))]
    if tokens and _is_header(_cells(head[tokens[0]])):
        head[tokens.pop(0)] = Line("", "")
    has_breaks = any(map(_is_break, head[tokens[0] : tokens[-1]])) if tokens else True
    width = mode([len(_cells(head[index])) for index in tokens] or [0])
    columns = find_columns([_cells(head[index], width) for index in tokens], has_breaks, source)
    for sentence in _sentences(chain(head, lines), columns):
        if any(not _is_comment(line, columns) or _NOTE.fullmatch(line.text) for line in sentence):
            yield record_of(sentence, _sentence, sentence, columns)


def is_token_file(source: DataFile) -> bool:
    """Return whether a `.txt` has one token on each line, and not running text.

    Its lines have tags or, failing that, are single words in sentences between empty lines.
    """
    if not is_plain_text(source):
        return False
    lines = [Line("", text) for text in first_lines(source)]
    if source.config.token_columns or any(line.text.startswith(("-DOCSTART-", "# text")) for line in lines):
        return True
    rows = [_cells(line) for line in lines if not (_is_break(line) or _COMMENT.match(line.text))]
    if not rows:
        return False
    # In running text, `I` and `O` are words, and lines differ in their number of words.
    width = mode(map(len, rows))
    tagged = [row for row in rows if len(row) > 1 and any(map(_is_clear_tag, row if len(row) == width else row[-1:]))]
    if 2 * len(tagged) > len(rows):
        return True
    words = [row[-1] for row in rows if len(row) == 1 or (len(row) == 2 and row[0].isdecimal())]
    single = sum(word.isascii() or len(split_words(word, "ja")) <= 1 for word in words)
    sentences = sum(not is_break for is_break, _ in groupby(map(_is_break, lines)))
    has_breaks = any(map(_is_break, lines))
    return has_breaks and single >= _NEARLY_ALL * len(rows) and len(rows) >= _FEWEST_TOKENS * sentences


def _is_clear_tag(cell: str) -> bool:
    return cell in ("O", "B") or bool(TAG.fullmatch(cell) and len(cell) > 2 and cell[0].isupper())


def _sentences(lines: Iterable[Line], columns: TokenColumns) -> Iterator[list[Line]]:
    """Yield the lines of each sentence. Comments belong to the sentence after them."""
    sentence = list[Line]()
    size = 0
    last = list[str]()
    for line in lines:
        starts = False
        if (columns.sentence, columns.counter) != (None, None) and not (_is_break(line) or _is_comment(line, columns)):
            starts, last = _starts_a_sentence(_cells(line), last, columns)
        if sentence and (starts or _is_break(line)):
            notes = len(list(dropwhile(lambda line: _is_comment(line, columns), sentence[::-1]))) if starts else None
            yield sentence[:notes]
            sentence = [] if notes is None else sentence[notes:]
            size = 0
        if not _is_break(line):
            if (size := size + len(line.text)) > LONGEST_ROW:
                raise GenError(f"{too_long(line.place)} An empty line ends a sentence.")
            sentence.append(line)
    yield sentence


def _starts_a_sentence(cells: list[str], last: list[str], columns: TokenColumns) -> tuple[bool, list[str]]:
    """Return whether a line's id or token number starts a sentence, and the cells to compare the next line with."""
    index = columns.counter if columns.sentence is None else columns.sentence
    if index is None or len(cells) != columns.width or not (own := cells[index]):
        return False, last
    if columns.sentence is not None:
        return bool(last) and own != last[index], cells
    return bool(last) and (len(own), own) <= (len(last[index]), last[index]), cells


def _cells(line: Line, width: int | None = None) -> list[str]:
    text = line.text.rstrip(_SPACES)
    if "\t" in text:
        return [cell.strip(" ") for cell in text.split("\t")]
    cells = [cell for cell in text.split(" ") if cell]
    return ["", *cells] if text.startswith(" ") and len(cells) + 1 == width else cells  # the word is a space


def _sentence(lines: Sequence[Line], columns: TokenColumns) -> dict[str, Any]:
    words = list[str]()
    tags = list[str]()
    notes = dict[str, str]()
    for line in lines:
        if note := _NOTE.fullmatch(line.text):
            notes[note[1]] = _from_json(line, note[3]) if note[2] else note[3]
        elif not _is_comment(line, columns):
            cells = _cells(line, columns.width)
            if not _is_token(cells, columns):
                raise _bad_line(line, columns)
            words.append(cells[columns.word] or " ")
            tags += [] if columns.tag is None else [_tag(cells, columns)]
    text, offsets = joined(words, notes.get("text"))
    fields: dict[str, Any] = notes | {"text": text}
    return fields if columns.tag is None else fields | {"entities": entities_of(offsets, tagged_spans(tags))}


def _tag(cells: Sequence[str], columns: TokenColumns) -> str:
    """Return a line's tag. If tags are in the last column, that also holds for a line with extra columns."""
    index = -1 if columns.tag is None or columns.tag + 1 == columns.width else columns.tag
    return cells[index] if index < len(cells) else ""


def _is_token(cells: Sequence[str], columns: TokenColumns) -> bool:
    if columns.tag is None:
        return len(cells) == columns.width
    return len(cells) > max(columns.word, columns.tag if columns.word else 1) and bool(
        TAG.fullmatch(_tag(cells, columns))
    )


def _bad_line(line: Line, columns: TokenColumns) -> GenError:
    if columns.tag is None:
        fault = "has another number of columns than the lines before it, which have no tags"
    elif columns.tag in (-1, (columns.width or 0) - 1):
        fault = "does not end in a tag"
    else:
        fault = f"has no tag in column {columns.tag + 1}"
    return GenError(
        f"{line.place}: {line.text.strip(_SPACES)[:60]!r} {fault}. Each line holds a word and a tag such as O, "
        "B-PER or I-PER. Mend the line, or name the columns in ner.columns. For another kind of file, set data.format."
    )


def _from_json(line: Line, text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError as error:
        raise GenError(f"{line.place}: this comment is not a JSON string. Mend or remove it.") from error


def _is_header(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(cell.casefold() in TAG_NAMES for cell in cells) and not any(map(TAG.fullmatch, cells))


def _is_break(line: Line) -> bool:
    text = line.text.strip(_SPACES)
    return not text or text.startswith("-DOCSTART-")


def _is_comment(line: Line, columns: TokenColumns) -> bool:
    """Return whether a line is a comment, such as `# sent_id = 7`. With the file's columns, it is the word "#"."""
    if not _COMMENT.match(line.text):
        return False
    cells = _cells(line)
    return bool(_NOTE.fullmatch(line.text)) or not (
        len(cells) == (columns.width or len(cells)) and _is_token(cells, columns)
    )


def as_conll(annotation: Annotation, language: str) -> str:
    """Return a sentence in two columns, with BIO tags. Comments hold its exact text, and any question."""
    text = annotation.text
    entities = sorted(annotation.entities, key=lambda span: span["start"])
    if any(second["start"] < first["end"] for first, second in pairwise(entities)):
        raise GenError("entities overlap, which CoNLL cannot hold. Use --output-format doccano or label-studio.")
    edges = {edge for span in split_words(text, language) for edge in span}
    edges |= {edge for found in re.finditer(r"\s+", text) for edge in found.span()}
    edges |= {span[edge] for span in entities for edge in ("start", "end")}
    lines = [_note("question", annotation.question), _note("text", text)]
    ahead = entities[::-1]
    for start, end in pairwise(sorted({0, len(text), *edges})):
        while ahead and ahead[-1]["end"] <= start:
            ahead.pop()
        if not text[start:end].isspace():
            inside = ahead[-1] if ahead and ahead[-1]["start"] <= start else None
            tag = f"{'B' if inside['start'] == start else 'I'}-{inside['label']}" if inside else "O"
            lines.append(f"{text[start:end]}\t{tag}\n")
    return "".join(lines) + "\n"


def _note(key: str, value: str | None) -> str:
    if value is None:
        return ""
    is_plain = value and value == value.strip() and value.isprintable()
    return f"# {key} = {value}\n" if is_plain else f"# {key}_json = {json.dumps(value, ensure_ascii=False)}\n"


def write_conll(rows: Callable[[], Iterable[Mapping[str, Any]]], file: BinaryIO) -> None:
    """Write the sentences that `as_conll` has made."""
    file.writelines(row["conll"].encode() for row in rows())


CONLL = Format(read_conll, (".conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes"), names_its_fields=True)
