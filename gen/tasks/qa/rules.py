"""Defines the rules that choose the settings of `qa` from the training rows."""

from collections import Counter

from gen.config.choices import Choice
from gen.errors import GenError
from gen.recipe.context import Choices, RuleContext
from gen.recipe.text_rules import target_length
from gen.tasks.qa.config import QaConfig

_FREQUENT_QUESTION = 100  # rows of the sample
_NEARLY_ALWAYS = 0.85

Context = RuleContext[QaConfig]


def untrained_model(context: Context) -> Choices:
    """Refuse `training.epochs: 0` for a model that has no trained answer head."""
    config = context.config
    model = context.model
    is_new = model.family.has_head and not model.family.can_predict_untrained(config, model.architecture)
    if is_new and not config.is_trained:
        raise GenError(
            f"training.epochs: without training, {config.model} would answer at random. Train it, or use a model that "
            "has learned SQuAD, such as deepset/tinyroberta-squad2."
        )
    yield from ()


def always_answer(context: Context) -> Choices:
    """Never predict "no answer" if every training row has one."""
    if context.data.count and all(row.answers for row in context.data.rows if row.context.strip()):
        yield Choice("qa.no_answer_threshold", 1.0, "Every training row has an answer, so every row gets one.")


def answer_positions(context: Context) -> Choices:
    """Teach which occurrence of an answer is meant, if the rows say so."""
    if context.model.family.has_head:
        yield Choice("qa.places", True, "This model marks the answer in the context, so it needs its position.")
    elif any(start is not None for row in context.data.rows for start in row.answer_start):
        yield Choice("qa.places", True, "The rows have answer_start, so the model learns which occurrence is meant.")
    else:
        yield Choice("qa.places", False, "The rows have no answer_start, so the first occurrence is taken.")


def whole_contexts(context: Context) -> Choices:
    """Answer with the whole context where a frequent question nearly always has that answer."""
    sample = context.data.sample
    asked = Counter(row.question.strip() for row in sample)
    whole = Counter(row.question.strip() for row in sample if row.answers[:1] == [row.context.strip()])
    frequent = (question for question, count in asked.items() if count >= _FREQUENT_QUESTION)
    if questions := sorted(question for question in frequent if whole[question] >= _NEARLY_ALWAYS * asked[question]):
        why = "The answer to these questions is nearly always the whole context, so the model is not needed for them."
        yield Choice("qa.whole_context_for", questions, why)


RULES = (untrained_model, always_answer, answer_positions, target_length, whole_contexts)
