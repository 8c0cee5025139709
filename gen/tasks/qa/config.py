"""The `qa` section, and the defaults that differ for this task."""

from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from gen.config.schema import Config, Lengths, Probability, Section, Tokens


class QaSettings(Section):
    n_best: Annotated[int, Field(ge=1, le=100)] = 1
    stride: NonNegativeInt | None = None
    empty_windows: NonNegativeInt = 2
    snap_to_words: bool = True
    no_answer_threshold: Probability | None = None
    places: bool | None = None
    scale: PositiveFloat | None = None
    bias: float | None = None
    strip_punctuation: bool = False
    drop_unclosed_bracket: bool = False
    ascii_digits: bool = False
    max_characters: PositiveInt | None = None
    whole_context_for: list[str] = Field(default=[])

    def takes_whole_context(self, question: str) -> bool:
        return question.strip().casefold() in map(str.casefold, self.whole_context_for)


class QaLengths(Lengths):
    source: Annotated[Tokens, Field(ge=32)] = 384
    target: Tokens = 64


class QaConfig(Config):
    head_kind = "answer"
    reads_pairs: ClassVar[bool] = True

    lengths: QaLengths = QaLengths()
    qa: QaSettings = QaSettings()

    @field_validator("qa")
    @classmethod
    def _windows_move_on(cls, settings: QaSettings, earlier: ValidationInfo) -> QaSettings:
        if (lengths := earlier.data.get("lengths")) and (settings.stride or 0) >= lengths.source:
            raise ValueError(
                f"stride is the overlap of two windows; make it less than lengths.source, {lengths.source}"
            )
        return settings
