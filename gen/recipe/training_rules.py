"""Rules for the training itself, which every task gets after its own."""

from math import inf
from statistics import fmean
from typing import Any

from gen.config.choices import Choice
from gen.recipe.budget import examples_per_step
from gen.recipe.context import Choices, RuleContext
from gen.recipe.stats import ENOUGH_ROWS

_LONG_SOURCE = 90  # tokens
_DEEP_ENCODER = 12  # layers
_DEEP_WRITER = 6  # encoder layers, in a model that generates text
_SHORT_TRAINING = 8000  # examples
_FEW_EXAMPLES = 1000
_RARE_CHARACTERS = 0.01  # the fraction of the targets that have an added character
_SPARE_ROWS = 4  # times the estimated number of examples. Frozen layers and a faster machine both allow more
_FEWEST_SAMPLED_ROWS = 4000
_FROZEN_FRACTIONS = {2000: 2 / 3, 8000: 1 / 2, inf: 1 / 3}  # by the most examples that the time allows
_LONG_TRAINING = 100_000  # examples
# A small file gets more epochs, to reach this many steps, but never more than `_MOST_EPOCHS`.
_FEWEST_STEPS = 100
_MOST_EPOCHS = 30
_LEAST_LORA_RATE = 3e-4


def int8_trial(context: RuleContext[Any]) -> Choices:
    """Skip the trial of int8 if time is short and the CPU's bf16 is nearly as fast."""
    # CTranslate2 has no bf16 on a CPU, so there int8 is worth the trial.
    on_ctranslate2 = context.config.generates and context.model.family.converts_to_ctranslate2
    predicts_in_bf16 = context.hardware.device == "cpu" and context.hardware.has_bf16 and not on_ctranslate2
    if predicts_in_bf16 and context.is_compute_bound and context.has_dev and context.affordable_epochs < 2:
        why = "On this CPU int8 is only a little faster than bf16, and testing it would take time from the training."
        yield Choice("decoding.allow_int8", False, why)


def shallow_encoder(context: RuleContext[Any]) -> Choices:
    """Drop most layers of an encoder whose new decoder would otherwise see too few examples to learn to write."""
    training = context.config.training
    architecture = context.model.architecture
    can_drop = context.config.generates and architecture.has_new_decoder and architecture.has_plain_layers
    if not (can_drop and context.is_compute_bound and architecture.layers >= _DEEP_ENCODER):
        return
    if context.affordable_examples >= _FEW_EXAMPLES or context.affordable_epochs >= 0.5:
        return
    kept = training.keep_layers or min(max(architecture.layers // 3, training.freeze_layers + 1), architecture.layers)
    why = "The time is short. The new decoder gains more from further examples than from the encoder's top layers."
    yield Choice("training.keep_layers", kept, why)
    if training.freeze_embeddings is not False:
        yield Choice("training.freeze_layers", kept - 1, "Training only the top layer gives the decoder more steps.")
    yield Choice("training.batch_size", 4, "The new decoder needs many steps, and small batches give more of them.")


def batch_size(context: RuleContext[Any]) -> Choices:
    """Use larger batches on a GPU, and smaller ones for long inputs on a CPU."""
    if context.hardware.device == "cuda" and context.data.count >= 10 * ENOUGH_ROWS:
        why = "A GPU is faster with larger batches, and there are enough rows for many steps."
        yield Choice("training.batch_size", 32, why)
    elif context.is_compute_bound and context.mean_source_length > _LONG_SOURCE:
        why = "The inputs are long, so small batches keep the CPU busy and give more steps."
        yield Choice("training.batch_size", 8, why)
    elif context.is_compute_bound and context.config.generates and _is_short(context):
        yield Choice("training.batch_size", 8, "The time is short, and small batches give more steps.")


def _is_short(context: RuleContext[Any]) -> bool:
    return context.affordable_examples < _SHORT_TRAINING and context.affordable_epochs < 3


def max_rows(context: RuleContext[Any]) -> Choices:
    """Prepare only a sample of the rows for generation, if the time allows far fewer examples than there are."""
    needed = max(_SPARE_ROWS * context.affordable_examples, _FEWEST_SAMPLED_ROWS)
    if context.config.generates and context.config.is_trained and needed < context.data.count:
        why = (
            f"The time allows about {round(context.affordable_examples, -1):,.0f} training examples, so only a random "
            "sample of the rows is tokenized. Retrieval and grounding use all rows."
        )
        yield Choice("training.max_rows", int(round(needed, -2)), why)


def family_settings(context: RuleContext[Any]) -> Choices:
    """Choose what the model's family needs."""
    yield from context.model.family.training_choices(context.model.architecture)


def frozen_embeddings(context: RuleContext[Any]) -> Choices:
    """Freeze the embeddings if the model writes few different tokens."""
    if context.is_compute_bound and not (context.config.generates or context.config.training.lora.r):
        why = "The model writes few different tokens, so training the embeddings would only cost time."
        yield Choice("training.freeze_embeddings", True, why)


def frozen_layers(context: RuleContext[Any]) -> Choices:
    """Freeze the lowest layers of a deep encoder if time is short."""
    training = context.config.training
    family = context.model.family
    layers = training.keep_layers or context.model.architecture.freezable_layers
    is_deep = layers >= (_DEEP_WRITER if context.config.generates and _is_short(context) else _DEEP_ENCODER)
    if not context.is_compute_bound or not is_deep or context.affordable_epochs >= 6:
        return
    # Freezing layers freezes the embeddings below them too.
    must_train_embeddings = family.writes_with_embeddings and _writes_added_characters(context)
    if must_train_embeddings or training.lora.r or training.freeze_embeddings is False:
        return
    examples = context.affordable_examples
    fraction = next(fraction for most, fraction in _FROZEN_FRACTIONS.items() if examples <= most)
    why = (
        f"The time allows about {round(examples, -1):,.0f} training examples. Freezing the lowest layers gives more "
        "steps, which helps more than training every layer."
    )
    yield Choice("training.freeze_layers", family.layers_to_freeze(layers, fraction), why)


def _writes_added_characters(context: RuleContext[Any]) -> bool:
    """Return whether the training will teach the model to write a character that its tokenizer lacked."""
    added = set(context.config.tokenizer.added_characters or "")
    if not (added and context.config.generates and _is_short(context)):
        return bool(added)
    targets = (row.gold_text() for row in context.data.sample)
    return fmean(not added.isdisjoint(target) for target in targets) >= _RARE_CHARACTERS


def dropout(context: RuleContext[Any]) -> Choices:
    """Turn dropout off in a short training."""
    if context.is_compute_bound and context.epochs <= 3:
        why = "A training of up to three epochs does not overfit, and dropout is slow without a GPU."
        yield Choice("training.dropout", 0, why)


def learning_rate(context: RuleContext[Any]) -> Choices:
    """Choose the learning rate from the model and the length of the training."""
    architecture = context.model.architecture
    rate = context.model.family.learning_rate(architecture)
    why = f"This suits a {architecture.model_type} model of width {architecture.width}."
    if context.epochs * context.data.count > _LONG_TRAINING:
        rate /= 2
        why += " It is halved because the training is long."
    if context.config.training.lora.r and rate < _LEAST_LORA_RATE:
        rate = _LEAST_LORA_RATE
        why = "LoRA adapters start from zero, and need a higher rate than the model's own weights."
    yield Choice("training.learning_rate", float(f"{rate:.1e}"), why)


def epochs(context: RuleContext[Any]) -> Choices:
    """End the training before the time is up, if the model's family gains nothing from more epochs."""
    config = context.config
    useful = context.model.family.useful_epochs(config)
    if not (useful and config.is_trained) or config.training.max_steps:
        return
    for_enough_steps = _FEWEST_STEPS * examples_per_step(config.training) / context.data.count
    count = min(max(useful, round(for_enough_steps)), _MOST_EPOCHS)
    yield Choice("training.epochs", count, "This is the upper limit: more would not help this kind of model.")


TRAINING_RULES = (
    int8_trial,
    shallow_encoder,
    batch_size,
    max_rows,
    family_settings,
    frozen_embeddings,
    frozen_layers,
    dropout,
    learning_rate,
    epochs,
)
