"""The settings of `seq2seq`."""

from pydantic import Field, FiniteFloat, NonNegativeInt, ValidationInfo, field_validator

from gen.config.schema import Config, Section
from retrieval.words import primary_language


class Seq2SeqSettings(Section):
    prefix: str = Field(default="", description='The text before each source, such as `"summarize: "`.')
    lowercase_source: bool = Field(
        default=False,
        description=(
            "Convert the sources to lower case. Training turns it on if that helps to copy words into the targets."
        ),
    )
    close_brackets: bool | None = Field(
        default=None, description="Close brackets that a prediction leaves open. By default, it is on for Japanese."
    )
    stem_rouge: bool = Field(
        default=False, description="Compute ROUGE on word stems, as most papers do. It is for English only."
    )
    grounded: bool = Field(
        default=True,
        description="Keep a neighbour's names and numbers out of a prediction unless the source has them too.",
    )
    # Training sets the next four. In a stored run that lacks one, it is off.
    gate: bool | None = Field(
        default=None,
        description="Hide neighbours that are unlikely to help. Training turns it on with retrieval and grounding.",
    )
    length_hints: bool | None = Field(
        default=None,
        description=(
            "Teach the model to aim at a character limit. "
            "Training turns it on if a limit is given, or for 500 or more rows unless `grounded` is false."
        ),
    )
    candidates: bool | None = Field(
        default=None,
        description="Compare all beams and neighbours, for the confidence and the reranker. Training turns it on.",
    )
    select_characters: NonNegativeInt | None = Field(
        default=None,
        description=(
            "Shorten a long source to its best sentences, up to this many characters. By default, training decides. "
            "0 turns it off."
        ),
    )
    rerank: bool | None = Field(
        default=None,
        description="Predict the candidate with the best estimated quality. By default, it is on if that wins on dev.",
    )
    quality_weights: dict[str, FiniteFloat] | None = Field(
        default=None, description="The weights of the quality estimate. By default, they are fitted on dev."
    )


class Seq2SeqConfig(Config):
    generates = steers_text = True

    seq2seq: Seq2SeqSettings = Seq2SeqSettings()

    @property
    def closes_brackets(self) -> bool:
        given = self.seq2seq.close_brackets
        return primary_language(self.written_language) == "ja" if given is None else given

    @field_validator("seq2seq")
    @classmethod
    def _stem_only_english(cls, settings: Seq2SeqSettings, earlier: ValidationInfo) -> Seq2SeqSettings:
        language = earlier.data.get("target_language") or earlier.data.get("language", "en")
        if settings.stem_rouge and primary_language(language) != "en":
            raise ValueError(f"stem_rouge stems only English; turn it off for {language}")
        return settings
