"""Exports the names that a package needs to add a task through the entry point group `gen.tasks`."""

from gen.config.choices import Choice
from gen.config.schema import Config, Section
from gen.io.values import Text
from gen.metrics.base import Metric
from gen.recipe.context import RuleContext
from gen.recipe.default_models import DefaultModel
from gen.tasks.base import Task
from gen.tasks.guessing import Guess
from gen.tasks.objectives import PairObjective
from gen.tasks.rows import Row
from gen.types import Outcome, Prompt

__all__ = [
    "Choice",
    "Config",
    "DefaultModel",
    "Guess",
    "Metric",
    "Outcome",
    "PairObjective",
    "Prompt",
    "Row",
    "RuleContext",
    "Section",
    "Task",
    "Text",
]
