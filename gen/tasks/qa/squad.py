"""SQuAD's JSON: articles, their paragraphs, and the questions on each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from gen.errors import GenError
from gen.records import Record, read_whole_lines


class _Paragraph(BaseModel):
    context: Any
    qas: list[dict[str, Any]]


class _Article(BaseModel):
    title: Any = None
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


def read_squad(path: Path) -> Iterator[Record]:
    """One record for each question, with its article's `title` and its paragraph's `context`."""
    try:
        articles = _File.model_validate_json("".join(line.text for line in read_whole_lines(path))).data
    except ValidationError as error:
        problem = error.errors()[0]
        place = ", ".join(filter(None, [str(path), ".".join(map(str, problem["loc"]))]))
        remedy = "If the file has one row on each line, set data.format=jsonl."
        raise GenError(f"{place}: not SQuAD's JSON ({problem['msg']}). {remedy}") from error
    for number, article in enumerate(articles):
        for paragraph_number, paragraph in enumerate(article.paragraphs):
            shared = article.model_dump(include={"title"}, exclude_unset=True) | {"context": paragraph.context}
            for question_number, question in enumerate(paragraph.qas):
                place = f"{path}, data.{number}.paragraphs.{paragraph_number}.qas.{question_number}"
                yield Record(place, shared | question)
