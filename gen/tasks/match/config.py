"""Defines the `match` section, and the defaults that differ for this task."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from gen.config.schema import BestMetric, Bias, Config, Name, Probability, Scale, Section, Training
from gen.types import Retrieved

MATCH = "match"
NO_MATCH = "no match"
NO_ENCODER = "none"


class MatchSettings(Section):
    question: str = Field(
        default="Are A and B the same?",
        description="The instruction before each pair. Training removes it for an encoder.",
    )
    yes_word: Name = Field(default="yes", description="The model's answer for a match.")
    no_word: Name = Field(default="no", description="The model's answer for any other pair.")
    hints: list[Literal["edit_distance", "shared_subwords", "abbreviation", "sound", "numbers"]] = Field(
        default=[], description="Computed comparisons that are added to the model's input. Training may choose some."
    )
    fields: list[str] = Field(
        default=[],
        description="The fields of a record that the model sees, in order. By default, they are all but the ids.",
    )
    repeat_matches: Annotated[int, Field(ge=1, le=100)] | None = Field(
        default=None,
        description=(
            "How often each match is seen in an epoch. By default, the rarer label is repeated up to 10 times."
        ),
    )
    repeat_others: Annotated[int, Field(ge=1, le=100)] | None = Field(
        default=None,
        description="How often each other pair is seen in an epoch. The default is chosen with `repeat_matches`.",
    )
    easy_share: Probability = Field(
        default=1,
        description=(
            "The fraction of the easy non-matches that the model is trained on. Training sets 0.1 if time is short."
        ),
    )
    scale: Scale = None
    bias: Bias = None
    threshold: Probability | None = Field(
        default=None, description="The score above which a pair matches. By default it is tuned on dev, or else 0.5."
    )
    blend: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = Field(
        default=None,
        description=(
            "The weights of the model, the cheap scorer and the similar pairs, such as `[1, 0, 0]`. "
            "By default, they are measured."
        ),
    )
    cascade: bool | None = Field(
        default=None,
        description=(
            "Let a cheap scorer decide the clear pairs, so that the model judges only the rest. Training turns it on."
        ),
    )
    band_low: Probability | None = Field(
        default=None,
        description="The lowest cheap score at which the model judges a pair. By default, it is tuned on dev.",
    )
    band_high: Probability | None = Field(
        default=None,
        description="The highest cheap score at which the model judges a pair. By default, it is tuned on dev.",
    )
    encoder: str | None = Field(
        default=None,
        description=(
            "A sentence encoder with which `gen dedupe` finds more candidates, or `none`. By default, training decides."
        ),
    )

    def word(self, label: bool) -> str:
        """Return the word that the model writes for a label."""
        return self.yes_word if label else self.no_word

    def label_of(self, neighbour: Retrieved) -> bool:
        """Return whether a retrieved pair is a match."""
        if neighbour.label is not None:
            return neighbour.label == MATCH
        # A corpus of version 1, or a user's index, has only the target, which ends in one of the two words.
        longer_first = sorted([True, False], key=lambda label: -len(self.word(label)))
        return next((label for label in longer_first if neighbour.target.endswith(f" {self.word(label)}")), False)

    def repeats(self, label: bool) -> int:
        """Return how often an epoch shows each pair with this label."""
        return (self.repeat_matches if label else self.repeat_others) or 1


class MatchTraining(Training):
    # The loss on dev rises as the model becomes overconfident, but calibration corrects that.
    metric_for_best_model: BestMetric = "f1"


class MatchConfig(Config):
    head_kind = "pair"

    match: MatchSettings = MatchSettings()
    training: MatchTraining = MatchTraining()
