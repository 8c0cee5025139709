"""Defines a question with its context and gold answers, and a predicted answer."""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations, zip_longest
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from gen.io.annotations.spans import ANSWER_NAMES
from gen.io.values import Text, from_cell, looks_like_a_list
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import Row, is_blank


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value in (None, "") else [value]


def _from_cells(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields with the answers and their starts parsed, since a table's cell holds them as text."""
    parsed = {name: from_cell(fields[name]) for name in ("answer", "answer_start") if name in fields}
    if isinstance(cell := fields.get("answer"), str):
        parsed["answer"] = _answers_in(cell, parsed["answer"], str(fields.get("context") or ""))
    return {**fields, **parsed}


def _answers_in(cell: str, parsed: Any, context: str) -> Any:
    """Return the answers in a cell. A cell such as `[1]` is one answer if the context contains it."""
    if cell in context and parsed != []:
        return cell
    is_listed = isinstance(parsed, list) and not any(isinstance(item, list) for item in parsed)
    has_answers = is_listed and (context or not any(isinstance(item, int) for item in parsed))
    if has_answers or (isinstance(parsed, dict) and "text" in parsed):
        return parsed
    if looks_like_a_list(cell):
        raise ValueError("The answer looks like a list, but is not one that can be read. Write it as JSON")
    # pandas writes 1945.0 in a column of numbers that has a gap.
    return whole if (whole := cell.removesuffix(".0")).isdecimal() and whole in context else cell


class QaRow(Row):
    """Holds a question, its context and its gold answers."""

    input_fields = ("question", "context")
    gold_fields = ("answer",)
    optional_gold_fields = ("answer_start",)

    question: Text = ""
    context: Text = ""
    answer: Annotated[list[Text], BeforeValidator(_as_list)] = Field(
        default=[], validation_alias=AliasChoices(*ANSWER_NAMES)
    )
    answer_start: Annotated[list[int | None], BeforeValidator(_as_list)] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _other_shapes(cls, fields: Any) -> Any:
        """Read Hugging Face's `{text: [...], answer_start: [...]}`, and SQuAD's `[{text, answer_start}]`."""
        fields = _from_cells(fields)
        match fields.get("answer"):
            case {"text": texts} as answers:
                return {**fields, "answer": texts, "answer_start": answers.get("answer_start")}
            case [_, *_] as answers if all(isinstance(answer, Mapping) for answer in answers):
                texts, starts = ([answer.get(key) for answer in answers] for key in ("text", "answer_start"))
                return {**fields, "answer": texts, "answer_start": starts}
        return fields

    @property
    def answers(self) -> list[str]:
        """The gold answers. The list is empty if the context does not answer the question."""
        return [text.strip() for text in self.answer if text.strip()]

    def is_blank(self) -> bool:
        """Return whether the context is blank. A blank question is allowed: the job may need none."""
        return is_blank(self.context)

    def gold_text(self) -> str:
        return " | ".join(dict.fromkeys(self.answers))

    def target_text(self) -> str:
        return next(iter(self.answers), "")

    def gold_labels(self) -> list[str]:
        return ["answered" if self.answers else "no answer"]

    def group_keys(self) -> list[Sequence[str]]:
        return [[self.context], *super().group_keys()]


class Answer(BaseModel):
    """Holds a predicted slice. "No answer" has an empty text and no offsets."""

    text: Text
    start: int | None = None
    end: int | None = None
    score: float | None = None

    def __str__(self) -> str:
        return self.text


class RankedAnswer(Answer):
    """Holds the best answer with the next best ones, for `qa.n_best`."""

    alternatives: list[Answer]


class Located(NamedTuple):
    """Holds the offsets of a gold answer in its context."""

    start: int
    end: int
    given: int | None  # the start that the row named


def locate(row: QaRow) -> Located | None:
    """Find the first gold answer that is in the context.

    It takes the occurrence nearest to `answer_start`. Without that, it takes the first that splits no word.

    >>> locate(QaRow(context="a cat, a  cat", answer="a cat", answer_start=5))
    Located(start=7, end=13, given=5)
    """
    for text, given in zip_longest(row.answer, row.answer_start[: len(row.answer)]):
        # A lookahead, because occurrences may overlap.
        pattern = "(?=({}))".format(r"\s+".join(map(re.escape, text.split())))
        if text.strip() and (spans := [found.span(1) for found in re.finditer(pattern, row.context)]):
            if given is None or given < 0:
                return Located(*min(spans, key=lambda span: _split_words(row.context, span)), None)
            start = given + len(text) - len(text.lstrip())
            return Located(*min(spans, key=lambda span: abs(span[0] - start)), start)
    return None


def _split_words(text: str, edges: tuple[int, int]) -> int:
    """Return how many of a slice's two edges are inside a word."""
    return sum(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in edges)


def guess_answers(columns: Columns) -> Guess | None:
    """Recognise questions by their column names, or by a column whose texts are slices of another's."""
    question = columns.named("question", "query", "質問")
    context = columns.named("context", "passage", "文脈", "本文")
    if question and context and (answer := columns.named(*ANSWER_NAMES, "回答", "答え")):
        return Guess({"question": question, "context": context, "answer": answer}, "the fields have those names")
    texts = columns.texts()
    for answer, context in permutations(texts[:4], 2):
        others = [name for name in texts if name not in (answer, context)]
        if others and columns.length(answer) < columns.length(context) and columns.lies_within(answer, context):
            fields = {"question": question or others[0], "context": context, "answer": answer}
            return Guess(fields, "one field is a slice of another, and a third may say which")
    return None
