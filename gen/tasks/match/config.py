"""The `match` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from gen.config.schema import Config, Name, Probability, Section, Training
from gen.types import Retrieved

MATCH, NO_MATCH = "match", "no match"
NO_ENCODER = "none"


class MatchSettings(Section):
    question: str = "Are A and B the same?"
    yes_word: Name = "yes"
    no_word: Name = "no"
    hints: list[Literal["edit_distance", "shared_subwords", "abbreviation", "sound", "numbers"]] = Field(default=[])
    fields: list[str] = Field(default=[])
    repeat_matches: Annotated[int, Field(ge=1, le=100)] | None = None
    repeat_others: Annotated[int, Field(ge=1, le=100)] | None = None
    easy_share: Probability = 1
    scale: PositiveFloat | None = None
    bias: float | None = None
    threshold: Probability | None = None
    blend: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    cascade: bool | None = None
    band_low: Probability | None = None
    band_high: Probability | None = None
    encoder: str | None = None

    def word(self, label: bool) -> str:
        return self.yes_word if label else self.no_word

    def label_of(self, neighbour: Retrieved) -> bool:
        if neighbour.label is not None:
            return neighbour.label == MATCH
        # A corpus of version 1, or a user's index, has only the target, which ends in one of the two words.
        longer_first = sorted([True, False], key=lambda label: -len(self.word(label)))
        return next((label for label in longer_first if neighbour.target.endswith(f" {self.word(label)}")), False)

    def repeats(self, label: bool) -> int:
        return (self.repeat_matches if label else self.repeat_others) or 1


class MatchTraining(Training):
    metric_for_best_model: str = "f1"  # the loss on dev rises as the model grows too sure, which calibration takes back


class MatchConfig(Config):
    head_kind = "pair"

    match: MatchSettings = MatchSettings()
    training: MatchTraining = MatchTraining()
