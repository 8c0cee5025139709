"""The tasks, and the names that a package needs to add one through the entry point group `gen.tasks`."""

from typing import TYPE_CHECKING, Any

from gen.config.schema import Config, Section
from gen.io.values import Text
from gen.metrics.base import Metric
from gen.tasks.base import Task
from gen.tasks.rows import Row
from gen.types import Outcome, Prompt

if TYPE_CHECKING:
    from gen.tasks.objectives import PairObjective

__all__ = ["Config", "Metric", "Outcome", "PairObjective", "Prompt", "Row", "Section", "Task", "Text"]


def __getattr__(name: str) -> Any:
    if name != "PairObjective":
        raise AttributeError(f"module 'gen.tasks' has no attribute {name!r}")
    from gen.tasks.objectives import PairObjective  # on first use, because it imports torch

    return PairObjective
