"""A question with its context and gold answers, and a predicted answer."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gen.tasks.base import Text


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value in (None, "") else [value]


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
