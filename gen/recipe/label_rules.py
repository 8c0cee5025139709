"""Rules for tasks that have a set of labels."""

from collections.abc import Collection, Iterator, Mapping
from statistics import median
from typing import Any

from gen.config.choices import Caution, Choice
from gen.errors import GenError
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.stats import FEW_ROWS_PER_LABEL

_MOST_NAMED = 30


def keep_scarce_rows(context: DataContext[Any]) -> Choices:
    """Hold out no rows if most labels have only a few."""
    counts = context.data.rows_per_label
    if counts and not context.config.data.dev and median(counts) < FEW_ROWS_PER_LABEL:
        why = f"Most labels have under {FEW_ROWS_PER_LABEL} rows, so all rows are trained on. Use --folds for a score."
        yield Choice("data.hold_out", 0, why)


def labels_without_rows(inherited: Collection[str], labels: Collection[str]) -> Iterator[Caution]:
    """Warn of the labels that a training takes over from an earlier run, and has no rows for."""
    if absent := [label for label in inherited if label not in labels]:
        yield Caution(
            f"data.train has no rows for {', '.join(absent[:_MOST_NAMED])}. The run keeps these labels, but training "
            "will make it worse at them. To prevent that, add some of the earlier run's rows to data.train."
        )


def inherited_words(context: RuleContext[Any], key: str, labels: Collection[str]) -> dict[str, str]:
    """Return the label words that this training takes over from the run that it starts from.

    Args:
        context: the rule's context.
        key: the config key that maps the task's labels to their words.
        labels: the labels of the training rows. The new run also has those that the config lists.

    Returns:
        The earlier run's word for each label that both runs have. A wholly new label set inherits none.

    Raises:
        GenError: if the rows have some of the earlier run's labels, and the new run would lose the others.
    """
    config = context.config
    earlier = context.model.earlier_config
    if not earlier or earlier.task != config.task:
        return {}
    words: Mapping[str, str] = earlier.value(key)
    kept = {*labels, *config.value(key)}
    shared = {label: word for label, word in words.items() if label in kept}
    lost = [label for label in words if label not in kept]
    is_transfer = words.keys().isdisjoint(labels)
    if lost and not is_transfer and not config.training.drop_labels:
        named = ", ".join(lost[:_MOST_NAMED]) + (", ..." if lost[_MOST_NAMED:] else "")
        raise GenError(
            f"the run {config.model} has {len(words):,} labels, and data.train has no rows for {len(lost):,} of them: "
            f"{named}. The new run could not predict those. To keep them, add rows for them to data.train (best), or "
            f"list them in {key}. To drop them, add training.drop_labels=true."
        )
    return shared
