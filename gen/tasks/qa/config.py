"""Defines the `qa` section, and the defaults that differ for this task."""

from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, field_validator

from gen.config.schema import Bias, Config, Lengths, Probability, Scale, Section, Tokens


class QaSettings(Section):
    n_best: Annotated[int, Field(ge=1, le=100)] = Field(default=1, description="The number of answers for each row.")
    stride: NonNegativeInt | None = Field(
        default=None,
        description="How many tokens two windows share. The default is a third of the context in a window.",
    )
    empty_windows: NonNegativeInt = Field(
        default=2, description="How many windows without the answer are trained on, for each row."
    )
    snap_to_words: bool = Field(default=True, description="Make answers start and end at word boundaries.")
    no_answer_threshold: Probability | None = Field(
        default=None,
        description=(
            'A row gets no answer if "no answer" is more probable than this. '
            "By default it is tuned on dev, or else 0.5. With 1, every row is answered."
        ),
    )
    places: bool | None = Field(
        default=None,
        description=(
            "Learn which occurrence of an answer is meant. "
            "Training turns it on with a head, or if rows have `answer_start`."
        ),
    )
    scale: Scale = None
    bias: Bias = None
    strip_punctuation: bool = Field(default=False, description="Remove punctuation from the ends of an answer.")
    drop_unclosed_bracket: bool = Field(
        default=False, description="Shorten an answer such as `1945 (approx` to `1945`."
    )
    ascii_digits: bool = Field(default=False, description="Write an answer's digits in ASCII.")
    max_characters: PositiveInt | None = Field(
        default=None, description="The character limit of an answer. By default, there is none."
    )
    whole_context_for: list[str] = Field(
        default=[], description="Questions that are answered with the whole context. Training finds them in your rows."
    )

    def takes_whole_context(self, question: str) -> bool:
        """Return whether `whole_context_for` lists a question, in any case."""
        return question.strip().casefold() in map(str.casefold, self.whole_context_for)


class QaLengths(Lengths):
    source: Annotated[Tokens, Field(ge=32)] = Field(
        default=384, description="The number of tokens in a window. A longer context is read in several."
    )
    target: Tokens = Field(default=64, description="The maximum number of tokens in an answer.")


class QaConfig(Config):
    head_kind = "answer"
    reads_pairs: ClassVar[bool] = True

    lengths: QaLengths = QaLengths()
    qa: QaSettings = QaSettings()

    @field_validator("qa")
    @classmethod
    def _stride_is_below_window_size(cls, settings: QaSettings, earlier: ValidationInfo) -> QaSettings:
        if (lengths := earlier.data.get("lengths")) and (settings.stride or 0) >= lengths.source:
            raise ValueError(
                f"stride is the overlap of two windows; make it less than lengths.source, {lengths.source}"
            )
        return settings
