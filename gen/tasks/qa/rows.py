"""A question with its context and gold answers, and a predicted answer."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from gen.reading.values import Text, from_cell, looks_like_a_list


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value in (None, "") else [value]


def _from_cells(fields: Mapping[str, Any]) -> dict[str, Any]:
    parsed = {name: from_cell(fields[name]) for name in ("answer", "answer_start") if name in fields}
    if isinstance(cell := fields.get("answer"), str):
        parsed["answer"] = _answers_in(cell, parsed["answer"], str(fields.get("context") or ""))
    return {**fields, **parsed}


def _answers_in(cell: str, parsed: Any, context: str) -> Any:
    """An answer such as `[1]` may look like a list and yet be a slice of the context."""
    if cell in context and parsed != []:
        return cell
    is_listed = isinstance(parsed, list) and not any(isinstance(each, list) for each in parsed)
    if (is_listed and (context or not any(isinstance(each, int) for each in parsed))) or (
        isinstance(parsed, dict) and "text" in parsed
    ):
        return parsed
    if looks_like_a_list(cell):
        raise ValueError("The answer looks like a list, but is not one that can be read. Write it as JSON")
    # pandas writes 1945.0 in a column of numbers that has a gap.
    return whole if (whole := cell.removesuffix(".0")).isdecimal() and whole in context else cell


class Row(BaseModel):
    question: Text = ""
    context: Text = ""
    answer: Annotated[list[Text], BeforeValidator(_as_list)] = Field(
        default=[], validation_alias=AliasChoices("answer", "answers", "answer_text")
    )
    answer_start: Annotated[list[int | None], BeforeValidator(_as_list)] = []

    @model_validator(mode="before")
    @classmethod
    def _other_shapes(cls, fields: Any) -> Any:
        """Hugging Face's `{text: [...], answer_start: [...]}`, and SQuAD's `[{text, answer_start}]`."""
        fields = _from_cells(fields)
        match fields.get("answer"):
            case {"text": texts} as answers:
                return {**fields, "answer": texts, "answer_start": answers.get("answer_start")}
            case [_, *_] as answers if all(isinstance(each, Mapping) for each in answers):
                texts, starts = ([each.get(key) for each in answers] for key in ("text", "answer_start"))
                return {**fields, "answer": texts, "answer_start": starts}
        return fields

    @property
    def answers(self) -> list[str]:
        """Empty if the context does not answer the question."""
        return [text.strip() for text in self.answer if text.strip()]


class Answer(BaseModel):
    """No answer has no text and no offsets."""

    text: Text
    start: int | None = None
    end: int | None = None
    score: float | None = None


class RankedAnswer(Answer):
    alternatives: list[Answer]
