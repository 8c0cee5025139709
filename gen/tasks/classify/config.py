"""The `classify` section."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from gen.config.schema import Config, Name, Probability, Section
from gen.tasks.classify.rows import Label, as_label
from gen.types import Retrieved
from templates.ner.verbalizer import spelled

MOST_WINDOWS = 256


class ClassifySettings(Section):
    labels: dict[Label, str] = Field(default={})  # to their words; an empty word means the default
    question: str | None = None
    # Training fills this in. A run that lacks it has no n-gram model.
    ngrams: bool | None = None
    blend: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    similarity: tuple[float, float] | None = None
    pairs: bool | None = None
    # Training fills this in. A run that lacks it reads one window.
    max_windows: Annotated[int, Field(ge=1, le=MOST_WINDOWS)] | None = None
    multi_label: bool = False
    label_columns: list[Name] = Field(default=[])
    threshold: Probability | dict[Label, Probability] | None = None
    calibration: dict[Label, tuple[float, float, float, float]] | None = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        given = {key for key, value in self if value not in (None, [])}
        if self.multi_label and (keys := sorted(given & {"blend", "similarity"})):
            raise ValueError(f"{keys[0]} is not used with multi_label; remove it")
        if not self.multi_label and (keys := sorted(given & {"label_columns", "threshold", "calibration"})):
            raise ValueError(f"{keys[0]} needs multi_label: true. With one label for each text, use review.threshold")
        return self

    @field_validator("labels", mode="before")
    @classmethod
    def _a_list_takes_default_words(cls, labels: Any) -> Any:
        return dict.fromkeys(map(as_label, labels), "") if isinstance(labels, list | tuple) else labels

    def word(self, label: str) -> str:
        return self.labels.get(label) or spelled(label)

    def words_of(self, neighbours: Iterable[Retrieved]) -> list[str]:
        """Return the words of each neighbour's label. A neighbour that has no label gives its target."""
        return [self.word(neighbour.label) if neighbour.label else neighbour.target for neighbour in neighbours]

    def label_indexes(self) -> dict[str, int]:
        """Return the position of each label among the scores."""
        return {label: index for index, label in enumerate(self.labels)}


class ClassifyConfig(Config):
    head_kind = "labels"
    fixed_keys = ("classify.multi_label", "classify.pairs")

    classify: ClassifySettings = ClassifySettings()

    @property
    def has_pairs(self) -> bool:
        """Whether every row has a second text, `text_pair`."""
        if self.classify.pairs is not None:
            return self.classify.pairs
        return bool(self.data.fields.get("text_pair") or self.data.templates.get("text_pair"))
