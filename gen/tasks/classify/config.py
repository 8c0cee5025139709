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
    labels: dict[Label, str] = Field(
        default={},
        description=(
            "Maps labels to words that describe them, or lists extra labels. By default, a label's name is used."
        ),
    )
    question: str | None = Field(
        default=None, description="An instruction before each text. By default, only an untrained model gets one."
    )
    # Training fills this in. A run that lacks it has no n-gram model.
    ngrams: bool | None = Field(
        default=None, description="Also train an n-gram model. By default, it is on if the model is trained."
    )
    blend: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = Field(
        default=None,
        description=(
            "The weights of the model, the n-gram model and the similar rows, such as `[1, 0, 0]`. "
            "By default, they are measured."
        ),
    )
    similarity: tuple[float, float] | None = Field(
        default=None,
        description=(
            "How similar dev texts are to the training rows: the 2nd percentile and the median. "
            "Training measures it, to give unusual texts a low score."
        ),
    )
    pairs: bool | None = Field(
        default=None, description="Whether rows have a second text. By default, it is on if the rows have `text_pair`."
    )
    # Training fills this in. A run that lacks it reads one window.
    max_windows: Annotated[int, Field(ge=1, le=MOST_WINDOWS)] | None = Field(
        default=None,
        description="The maximum number of windows in which a long text is read. Training chooses 8 to 32.",
    )
    multi_label: bool = Field(
        default=False, description="Let a text have any number of labels. `label` is then a list."
    )
    label_columns: list[Name] = Field(
        default=[], description="With `multi_label`, columns of 0 and 1 that replace `label`."
    )
    threshold: Probability | dict[Label, Probability] | None = Field(
        default=None,
        description=(
            "With `multi_label`, the lowest score at which a label is given: a number, or a mapping by label. "
            "By default, it is tuned."
        ),
    )
    calibration: dict[Label, tuple[float, float, float, float]] | None = Field(
        default=None,
        description="With `multi_label`, each label's two blend weights, bias and threshold. Training measures them.",
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        given = {key for key, value in self if value not in (None, [])}
        if self.multi_label and "blend" in given:
            raise ValueError("blend is not used with multi_label; remove it")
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
