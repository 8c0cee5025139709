"""Estimates how much training the time allows. These rough figures serve the choices made before any step is timed."""

from math import ceil, inf, sqrt
from typing import NamedTuple, Self

from gen.config.schema import Config, Training
from gen.models.cores import usable_cores

CPU_MINUTES = 30  # the budget on a CPU when the user gives none
_FEWEST_EPOCHS = 3
_MOST_EPOCHS = 40
_EPOCHS_OF_ONE_ROW = 300
_USEFUL_EPOCHS = 200  # by then the model has memorised the rows, however much time is left
# Weights times tokens that are trained in a second, by one core or by a whole GPU.
_SPEEDS = {"fp32": 1.2e10, "bf16": 2.7e10, "mps": 2e11, "cuda": 3e12}
_MOST_USEFUL_CORES = 8


class Hardware(NamedTuple):
    """The device that will train. `cores` and `has_bf16` describe a CPU."""

    device: str
    cores: int = 1
    has_bf16: bool = False
    memory: float = inf  # the bytes that are free

    @classmethod
    def of_this_machine(cls, device: str) -> Self:
        """Describe a device, which is `cpu`, `cuda` or `mps`. This imports torch."""
        from gen.models.devices import has_bf16

        return cls(device, usable_cores(), has_bf16("cpu"))

    def affordable_tokens(self, weights: float, minutes: float) -> float:
        """Return how many tokens a model can be trained on in that time. `weights` leaves out its embeddings."""
        if self.device == "cpu":
            speed = min(self.cores, _MOST_USEFUL_CORES) * _SPEEDS["bf16" if self.has_bf16 else "fp32"]
        else:
            speed = _SPEEDS[self.device]
        return 60 * minutes * speed / weights


def minutes_for(config: Config, device: str) -> float:
    """Return the time budget of a training. It is infinite if the user has fixed the training's length."""
    if config.has_set("training.max_steps"):
        return inf
    if config.training.minutes:
        return config.training.minutes
    return CPU_MINUTES if device == "cpu" and not config.has_set("training.epochs") else inf


def examples_per_step(training: Training) -> int:
    """Return the number of examples in one update of the weights."""
    return training.batch_size * training.gradient_accumulation_steps


def steps_per_epoch(training: Training, examples: int) -> int:
    """Return the number of steps that read every example once. The last one may have fewer examples.

    >>> steps_per_epoch(Training(batch_size=4, gradient_accumulation_steps=2), 17)
    3
    """
    return ceil(examples / examples_per_step(training))


def most_epochs(config: Config, examples: int) -> float:
    """Return the number of epochs after which a training ends, even if time is left.

    With no setting, fewer examples get more epochs: 40 for 30 examples, 10 for 900, and 3 from 10,000 on.
    """
    if config.has_set("training.epochs"):
        return config.training.epochs
    if config.training.minutes:
        return _USEFUL_EPOCHS
    return min(max(_EPOCHS_OF_ONE_ROW / sqrt(examples), _FEWEST_EPOCHS), _MOST_EPOCHS)
