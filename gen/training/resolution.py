"""Decides a config once, before training: `resolve` gives every key that the user left out a value and a reason."""

from collections.abc import Iterator
from typing import Any

from gen.config.choices import Caution, Choice, Resolved
from gen.config.schema import Config, Section, key_paths
from gen.errors import GenError
from gen.recipe.budget import Hardware
from gen.recipe.context import Choices, DataContext, ModelInfo, RuleContext
from gen.recipe.head_rules import HEAD_RULES, head
from gen.recipe.language import languages
from gen.recipe.large_model_rules import MEMORY_RULES
from gen.recipe.stats import DatasetStats, TokenStats
from gen.recipe.text_rules import TEXT_RULES
from gen.recipe.training_rules import TRAINING_RULES
from gen.tasks.base import check_retrieval_is_possible
from gen.tasks.registry import task_for


def resolve(
    given: Config,
    data: DatasetStats,
    model: ModelInfo | None = None,
    hardware: Hardware | None = None,
    time_fraction: float = 1,
) -> Resolved:
    """Choose the settings that the user left out. This is a pure function: it reads no file and logs nothing.

    Rules run in a fixed order, and each sees the choices of those before it. The number of steps, thresholds and
    calibration are not chosen here, because they are measured later.

    Args:
        given: the user's config.
        data: statistics of the training rows.
        model: the model to start from. Without it, only the rules that need no model run. Those decide the
            language, the hold-out and retrieval, and they decide the same with a model.
        hardware: the device that will train. It is needed with a model.
        time_fraction: the part of the time budget that is for one training, such as a fifth with five folds.

    Returns:
        The complete config, with a reason for each value that the user did not set.

    Raises:
        GenError: if these rows, this model and these settings cannot be trained together.
    """
    task = task_for(given)
    check_retrieval_is_possible(task)
    resolved = Resolved(given)
    for data_rule in (languages, *task.data_rules, _unused_retrieval_settings):
        resolved = resolved.with_proposals(data_rule(DataContext(resolved.config, data)))
    if not (model and hardware):
        return resolved
    if given.training.lora.r and not model.family.supports_lora:
        raise GenError(f"training.lora: {given.model} is an encoder, which LoRA is not used for. Remove the setting.")
    tokens = TokenStats(data, model.tokenizer)
    for rule in (head, _from_task_method, *TEXT_RULES, *task.rules, *MEMORY_RULES, *HEAD_RULES, *TRAINING_RULES):
        context = RuleContext(resolved.config, data, tokens, model, hardware, time_fraction)
        resolved = resolved.with_proposals(rule(context))
    return resolved


def _unused_retrieval_settings(context: DataContext[Any]) -> Iterator[Caution]:
    """Warn if retrieval is configured, but neither the user nor a rule has turned it on."""
    retrieval = context.config.retrieval
    if retrieval.model_fields_set and "k" not in retrieval.model_fields_set:
        keys = ", ".join(f"retrieval.{key}" for key in sorted(retrieval.model_fields_set))
        yield Caution(f"Retrieval is off for these rows, so the model does not use {keys}. Add retrieval.k=3 for it.")


def _from_task_method(context: RuleContext[Any]) -> Choices:
    """Turn what `Task.resolved` changes into choices."""
    before = context.config
    after = task_for(before).resolved(context.data.rows)
    for key in key_paths(type(before)):
        value = after.value(key)
        if not isinstance(value, Section) and value != before.value(key):
            yield Choice(key, value, f"The task {before.task} derived it from the training rows.", completes=True)
