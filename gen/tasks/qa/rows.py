"""A question with its context and gold answers, and a predicted answer."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gen.reading.json_files import from_cell
from gen.tasks.base import Text


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value in (None, "") else [value]


def _from_cells(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An answer such as `[1]` may look like JSON and yet be a slice of the context."""
    parsed = {name: from_cell(fields[name]) for name in ("answer", "answer_start") if name in fields}
    answer, value = fields.get("answer"), parsed.get("answer")
    is_listed = isinstance(value, list) and all(isinstance(each, str | dict) for each in value)
    is_answers = is_listed or (isinstance(value, dict) and "text" in value)
    if isinstance(answer, str) and (not is_answers or (value and answer in str(fields.get("context")))):
        del parsed["answer"]
    return {**fields, **parsed}


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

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
