"""Rules for training an encoder with a head. They come before the other rules for training.

Such a training has three stages:

1. A new head is fitted while the encoder is frozen. See `gen.training.first_fit`.
2. The encoder is fine-tuned with the head. Without a GPU, its lowest layers stay frozen, and their output is cached.
3. If the start was already a good model, dev chooses among the start, the fine-tuned weights and their mean.
"""

from math import inf
from typing import Any, NamedTuple

from gen.config.choices import Choice
from gen.errors import GenError
from gen.recipe.context import Choices, Rule, RuleContext


class _Layers(NamedTuple):
    """Fractions of an encoder's layers."""

    kept: float
    trained: float


class FirstFit(NamedTuple):
    """The limits of fitting a head to frozen states."""

    time_fraction: float
    most_examples: int


# By the most examples that there would be rows and time for, if all layers were trained.
_LAYERS = {
    1500: _Layers(7 / 12, 1 / 4),
    5000: _Layers(2 / 3, 1 / 3),
    15_000: _Layers(5 / 6, 1 / 2),
    inf: _Layers(1, 2 / 3),
}
_USEFUL_EPOCHS = 5
_FEWEST_TRAINED_LAYERS = 2
_SMALL_WIDTH = 512
_HEAD_RATES = {"labels": 1e-3, "spans": 3e-4, "fields": 3e-4, "answer": 3e-4, "pair": 1e-4}
# In a short training, labels and answers gain more from the first fit than from fine-tuning.
FIRST_FITS = {
    "labels": FirstFit(0.6, 20_000),
    "spans": FirstFit(0.1, 2000),
    "fields": FirstFit(0.1, 2000),
    "answer": FirstFit(0.4, 1500),
    "pair": FirstFit(0.08, 2000),
}


def head(context: RuleContext[Any]) -> Choices:
    """Record that the model gets a head, or refuse the settings that need one."""
    config = context.config
    architecture = context.model.architecture
    kept = config.training.keep_layers
    if context.model.family.has_head:
        yield Choice("training.head", True, "An encoder with a head scores all outputs in one pass.")
    elif config.training.head and not config.head_kind:
        raise GenError(f"training.head: the task {config.task} has no head. Remove the setting.")
    elif config.training.head:
        raise GenError(f"training.head needs an encoder, and {config.model} has a decoder. Remove the setting.")
    if config.training.start_weight and not context.model.family.has_head:
        raise GenError("training.start_weight needs an encoder with training.head. Remove the setting.")
    has_new_top = context.model.family.has_head or (config.generates and architecture.has_new_decoder)
    if kept and not (has_new_top and architecture.has_plain_layers):
        raise GenError(
            "training.keep_layers needs training.head or a task that generates text, and an encoder such as BERT, "
            "RoBERTa or MPNet. Remove the setting."
        )
    if kept and kept > architecture.layers:
        raise GenError(f"training.keep_layers is {kept}, but {config.model} has {architecture.layers}. Lower it.")


def layers(context: RuleContext[Any]) -> Choices:
    """Without a GPU, freeze the lowest layers. With little time or data, drop the top ones of an untuned model."""
    config = context.config
    architecture = context.model.architecture
    count = architecture.freezable_layers
    if not (context.is_compute_bound and count):
        return
    examples = min(context.affordable_examples, _USEFUL_EPOCHS * context.data.count)
    fractions = next(fractions for most, fractions in _LAYERS.items() if examples <= most)
    # A text's embedding is the output of the last layer, so label vectors need that one.
    can_drop = architecture.has_plain_layers and not architecture.is_tuned and config.head_kind != "labels"
    kept = config.training.keep_layers or count
    if can_drop and fractions.kept < 1 and not config.has_set("training.keep_layers"):
        kept = min(max(round(count * fractions.kept), config.training.freeze_layers + 1), count)
        why = "The top layers need many rows and much time before they help, and without them the model is faster."
        yield Choice("training.keep_layers", kept, why)
    trained = max(round(count * fractions.trained), _FEWEST_TRAINED_LAYERS)
    if config.training.freeze_embeddings is not False:
        why = "Freezing the lowest layers gives more steps, and their output is computed once for all epochs."
        yield Choice("training.freeze_layers", max(kept - trained, 0), why)


def learning_rates(context: RuleContext[Any]) -> Choices:
    """Choose the rates of the encoder and of the head."""
    architecture = context.model.architecture
    kind = context.config.head_kind
    if architecture.width < _SMALL_WIDTH:
        rate = 1e-4
        why = "This suits a narrow encoder."
    elif architecture.is_tuned or not context.config.training.freeze_layers:
        rate = 3e-5
        why = "A higher rate would make this encoder forget what it knows."
    else:
        rate = 1e-4
        why = "Only the top layers are trained, so they can take a high rate."
    yield Choice("training.learning_rate", rate, why)
    if architecture.own_head == kind == "answer":
        yield Choice("training.decoder_learning_rate", rate, "The head has been trained with the encoder.")
    yield Choice("training.decoder_learning_rate", _HEAD_RATES[kind], "The head needs a rate of its own.")


def first_fit(context: RuleContext[Any]) -> Choices:
    """Choose the most examples that the head is fitted to. The schedule lowers that if they would take too long."""
    kind = context.config.head_kind
    if kind in ("answer", "pair") and context.model.architecture.own_head == kind:
        return  # it has no labels that could be new
    count = FIRST_FITS[kind].most_examples
    yield Choice("training.head_examples", count, "A new head is first fitted to up to this many, on frozen states.")


def start_weight(context: RuleContext[Any]) -> Choices:
    """Let dev blend the start with the fine-tuned model, where the start may be the better one."""
    config = context.config
    has_good_start = context.model.architecture.own_head == config.head_kind or config.head_kind == "labels"
    if has_good_start and context.has_dev:
        why = "Dev chooses among the start, the fine-tuned model and the mean of their weights."
        yield Choice("training.start_weight", None, why)
    else:
        yield Choice("training.start_weight", 0, "The fine-tuned model is kept as it is.")


def for_heads(rule: Rule) -> Rule:
    """Return a rule that applies only to the training of an encoder with a head."""
    return lambda context: rule(context) if context.model.family.has_head and context.config.is_trained else ()


HEAD_RULES = tuple(map(for_heads, (layers, learning_rates, first_fit, start_weight)))
