"""Reads SQuAD's JSON, which has articles, their paragraphs, and the questions on each paragraph."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from pydantic import BaseModel, ValidationError

from gen.errors import GenError
from gen.io.json_files import json_records
from gen.io.lines import Line, read_pieces
from gen.io.records import LARGEST_UNSTREAMED, BadRow, DataFile, Record, Records
from gen.io.values import JSON, JSON_ERRORS, fault_of, from_cell


class _Paragraph(BaseModel):
    context: Any
    qas: list[dict[str, Any]]


class _Article(BaseModel):
    title: Any = None
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


def read_squad(source: DataFile) -> Records:
    """Read a SQuAD file. A `.json` file may also hold an array of rows, or one row on each line."""
    pieces = read_pieces(source)
    if not (first := next((piece for piece in pieces if piece.text.strip()), None)):
        return iter(())
    value = from_cell(first.text)
    pieces = chain([first], pieces)
    if first.text.lstrip().startswith("[") or (isinstance(value, dict) and not isinstance(value.get("data"), list)):
        return json_records(source, pieces)
    return _questions(source.name, "".join(_bounded(source, pieces)))


def _bounded(source: DataFile, pieces: Iterable[Line]) -> Iterator[str]:
    """Yield the text of a file's pieces, and refuse a file that is too large to hold in memory."""
    size = 0
    for piece in pieces:
        if (size := size + len(piece.text)) > LARGEST_UNSTREAMED:
            raise GenError(f"{source.name} has over {LARGEST_UNSTREAMED:,} characters. Split it, or give JSONL.")
        yield piece.checked()


def _questions(path: str, text: str) -> Records:
    """Yield one record for each question, with its article's `title` and its paragraph's `context`."""
    remedy = "If the file has one row on each line, set data.format=jsonl."
    try:
        articles = _File.model_validate(JSON.decode(text)).data
    except ValidationError as error:
        problem = error.errors()[0]
        place = ", ".join(filter(None, [path, ".".join(map(str, problem["loc"]))]))
        raise GenError(f"{place}: not SQuAD's JSON ({problem['msg']}). {remedy}") from error
    except JSON_ERRORS as error:
        raise GenError(f"{path}: not SQuAD's JSON ({error}). {remedy}") from error
    for number, article in enumerate(articles):
        for paragraph_number, paragraph in enumerate(article.paragraphs):
            shared = article.model_dump(include={"title"}, exclude_unset=True) | {"context": paragraph.context}
            for question_number, question in enumerate(paragraph.qas):
                place = f"{path}, data.{number}.paragraphs.{paragraph_number}.qas.{question_number}"
                fields = shared | question
                yield BadRow(f"{place}: {fault}", question) if (fault := fault_of(fields)) else Record(place, fields)
