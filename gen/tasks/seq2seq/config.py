"""The settings of `seq2seq`."""

from pydantic import FiniteFloat, NonNegativeInt, ValidationInfo, field_validator

from gen.config.schema import Config, Section
from retrieval.words import primary_language


class Seq2SeqSettings(Section):
    prefix: str = ""
    lowercase_source: bool = False
    close_brackets: bool | None = None
    stem_rouge: bool = False
    grounded: bool = True
    # Training fills these in. A run that lacks them was not taught them.
    gate: bool | None = None
    length_hints: bool | None = None
    candidates: bool | None = None
    select_characters: NonNegativeInt | None = None
    # These are measured on dev, unless they are set.
    rerank: bool | None = None
    quality_weights: dict[str, FiniteFloat] | None = None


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
