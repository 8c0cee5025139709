"""Defines a training that is ready to run, with its resolved config, its rows and its time budget."""

from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self

from gen.config.choices import Caution, Resolved
from gen.config.schema import Config
from gen.datasets.reader import RowReader
from gen.datasets.splits import SplitRows, Splits
from gen.errors import GenError
from gen.inference.export_folder import ExportFolder
from gen.inference.folds_folder import FoldsFolder
from gen.inference.run_folder import RunFolder
from gen.models.memory import free_memory
from gen.recipe.budget import Hardware, minutes_for
from gen.recipe.context import ModelInfo
from gen.recipe.stats import DatasetStats
from gen.tasks.loading import load_config
from gen.training.resolution import resolve
from gen.utils.extras import require

_SCORING_TIME = 0.15  # as a fraction of the budget


class TrainingRefusedError(GenError):
    """The rows, the model and the settings are each valid, but cannot be trained together."""


class Budget(NamedTuple):
    """The time that a training may take."""

    started: float  # by `time.monotonic`
    fraction: float = 1  # of the command's time that is for this training
    later_rows: int = 0  # that the command will predict with it, beside dev and test

    @classmethod
    def from_now(cls, fraction: float = 1, later_rows: int = 0) -> Self:
        return cls(monotonic(), fraction, later_rows)


@dataclass(frozen=True)
class TrainingJob:
    """Holds everything that one training needs."""

    resolved: Resolved
    splits: Splits
    budget: Budget
    has_begun: bool = False  # so its number of steps is stored, and is not chosen again

    @classmethod
    def of(cls, resolved: Resolved, reader: RowReader[Any], rows: SplitRows, budget: Budget) -> Self:
        """Return the job for an output folder. If a training has begun there, it keeps that training's choices."""
        folder = RunFolder(resolved.config.output)
        if not folder.has_begun():
            return cls(resolved, Splits(reader.with_config(resolved.config), rows), budget)
        begun = folder.as_begun(resolved)
        splits = Splits(reader.with_config(begun.config), rows, holds_out_groups=folder.manifest().holds_out_groups)
        return cls(begun, splits, budget, has_begun=True)

    def seconds(self) -> float:
        """Return the time that this training may take in all. It is infinite if the user has fixed its length."""
        from gen.models.devices import pick_device

        given = self.resolved.given
        return 60 * self.budget.fraction * minutes_for(given, pick_device(given.device))

    def seconds_left(self) -> float:
        return self.budget.started + self.seconds() - monotonic()

    def scoring_seconds(self) -> float:
        """Return the most time that is set aside for scoring dev and test."""
        return _SCORING_TIME * self.seconds()


def resolve_here(config: Config, rows: SplitRows, time_fraction: float = 1) -> Resolved:
    """Look at the model and at this machine, and resolve a config for them. This imports torch."""
    from gen.models.devices import pick_device

    if config.training.lora.r:
        require("peft", "training.lora")
    hardware = Hardware.of_this_machine(pick_device(config.device))
    hardware = hardware._replace(memory=free_memory(hardware.device))
    model = describe_model(config)
    try:
        resolved = resolve(config, DatasetStats(rows.train), model, hardware, time_fraction)
    except GenError as error:
        raise TrainingRefusedError(str(error)) from error
    return resolved.with_proposals(map(Caution, rows.notes))


def describe_model(config: Config) -> ModelInfo:
    """Read the config and the tokenizer of the model that training starts from."""
    from gen.models.families import family_of
    from gen.models.loading import load_model_config, load_tokenizer

    if (folds := FoldsFolder(Path(config.model))).exists():
        raise GenError(
            f"model {config.model} holds the folds of a cross-validation, and training starts from one run. "
            f"Name one of them, such as {folds.runs()[0]}."
        )
    if ExportFolder(config.model).exists():
        raise GenError(f"model {config.model} is an export, which cannot be trained. Name its run.")
    earlier = RunFolder(config.model)
    if earlier.exists():
        earlier.check_finished()
    model_config = load_model_config(config.model, config)
    if config.training.head is None and config.prefers_head:
        config = config.updated({"training.head": True})
    family = family_of(model_config, config)
    earlier_config = load_config(earlier.config) if earlier.exists() else None
    return ModelInfo(family, family.architecture(model_config), load_tokenizer(config.model, config), earlier_config)
