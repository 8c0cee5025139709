"""The `classify` section."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, NonNegativeFloat, field_validator

from gen.config.schema import Config, Section
from gen.tasks.classify.rows import Label, as_label
from gen.types import Retrieved
from templates.ner.verbalizer import spelled


class ClassifySettings(Section):
    labels: dict[Label, str] = Field(default={})  # to their words; an empty word means the default
    question: str | None = None
    # Training fills this in. A run that lacks it has no n-gram model.
    ngrams: bool | None = None
    blend: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None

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

    classify: ClassifySettings = ClassifySettings()
