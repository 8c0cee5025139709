"""Holds the values that are measured on the dev rows after training, such as calibration and thresholds."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from gen.metrics.calibration import calibrated, calibration


class Measurements(BaseModel):
    """Holds what the dev rows showed about a trained model. A value is None if it was not measured.

    A task names the config key of each value that it uses. The run stores the value under that key, and a user who
    sets the key overrules the measurement.

    Example:
        >>> keys = {"threshold": "reading.threshold"}
        >>> stored = Measurements(threshold=0.4).by_key(keys)
        >>> stored, Measurements.from_keys(stored, keys).threshold
        ({'reading.threshold': 0.4}, 0.4)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scale: float | None = Field(default=None, gt=0)  # of Platt scaling
    bias: float | None = None
    threshold: float | None = None
    band_low: float | None = None  # a cascade sends scores from this to `band_high` to the model
    band_high: float | None = None
    blend: tuple[float, ...] | None = None  # the weights of several scorers
    similarity: tuple[float, float] | None = None  # the usual range of a text's cosine with its nearest label
    by_label: dict[str, tuple[float, float, float, float]] | None = None  # each label's weights and threshold
    quality_weights: dict[str, float] | None = None  # of the model that estimates the quality of a generated text
    rerank: StrictBool | None = None  # whether that estimate chooses the text
    allow_int8: StrictBool | None = None

    @classmethod
    def from_keys(cls, values: Mapping[str, Any], keys: Mapping[str, str]) -> Self:
        """Return the measurements that `values` holds under their config keys."""
        return cls(**{name: values.get(key) for name, key in keys.items()})

    def by_key(self, keys: Mapping[str, str]) -> dict[str, Any]:
        """Return the measured values under their config keys."""
        return {keys[name]: value for name, value in self if value is not None}

    def updated(self, **values: Any) -> Self:
        """Return a copy with these values. A None changes nothing."""
        return type(self)(**dict(self) | {name: value for name, value in values.items() if value is not None})

    @property
    def is_calibrated(self) -> bool:
        return self.scale is not None or self.bias is not None

    def calibrated(self, score: float) -> float:
        """Return a score from 0 to 1 after calibration, or unchanged if there is none."""
        return calibrated(score, self.scale, self.bias)

    def with_calibration(self, scores: Sequence[float], are_right: Sequence[bool]) -> Self:
        """Return a copy that is calibrated on these predictions, unless it is already or they are too few."""
        return self if self.is_calibrated else self.updated(**calibration(scores, are_right))
