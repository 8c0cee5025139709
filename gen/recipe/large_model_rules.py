"""Rules for large language models, which may not fit in memory and which can learn from their prompt."""

from typing import Any

from gen.config.choices import Choice
from gen.errors import GenError
from gen.recipe.context import Choices, RuleContext

_FULL_TRAINING_BYTES = 18  # for each weight: itself, its gradient, Adam's two moments, and a copy in bf16
_FP32_BYTES = 4
_USABLE_MEMORY = 0.7  # the rest is for activations
_LORA_RANK = 16
_FEW_SHOT_ROWS = 3


def fit_in_memory(context: RuleContext[Any]) -> Choices:
    """Choose LoRA and bf16 weights if training all the weights would not fit in the device's memory."""
    training = context.config.training
    hardware = context.hardware
    weights = context.model.architecture.weights
    usable = _USABLE_MEMORY * hardware.memory
    needed = _FULL_TRAINING_BYTES * weights
    is_too_large = needed > usable
    sizes = f"about {needed / _USABLE_MEMORY / 1e9:.3g} GB, and {hardware.memory / 1e9:.3g} GB is free"
    # Frozen layers and other optimisers are the user's own way to save memory.
    has_own_way = context.config.has_set("training.lora.r") or training.freeze_layers or "adamw" not in training.optim
    updates_weights = context.config.is_trained and not training.lora.r
    if updates_weights and not has_own_way and context.model.family.supports_lora:
        if is_too_large:
            yield Choice("training.lora.r", _LORA_RANK, f"Training all the weights would need {sizes}.")
        elif training.bf16_weights:
            yield Choice("training.lora.r", _LORA_RANK, "Weights in bf16 cannot be updated, so adapters are trained.")
        updates_weights = not (is_too_large or training.bf16_weights)
    if updates_weights and training.bf16_weights:
        raise GenError("training.bf16_weights needs LoRA, because small updates vanish in bf16. Remove the setting.")
    computes_in_bf16 = (hardware.device == "cuda" or hardware.has_bf16) and training.bf16 is not False
    prefers_bf16 = (computes_in_bf16 and not training.fp16) or _FP32_BYTES * weights > usable
    if is_too_large and prefers_bf16 and not updates_weights:
        yield Choice("training.bf16_weights", True, "The weights are not updated, so bf16 can halve their memory.")


def no_int8_trial(context: RuleContext[Any]) -> Choices:
    """Skip the trial of int8 if the weights are in bf16."""
    if context.config.training.bf16_weights:
        yield Choice("decoding.allow_int8", False, "Testing int8 would need a copy of the weights in fp32.")


def few_shot(context: RuleContext[Any]) -> Choices:
    """Show retrieved rows as worked examples, if the model is not trained and can learn from them."""
    config = context.config
    if context.config.is_trained or not context.model.family.learns_from_examples:
        return
    # A run has learned its own form of prompt.
    if context.model.earlier_config and not context.model.earlier_config.retrieval.shows_rows:
        return
    if config.retrieval.k or not config.has_set("retrieval.k"):
        why = "The model is not trained, so it learns the job from similar rows in its prompt."
        yield Choice("retrieval.k", _FEW_SHOT_ROWS, why)
        yield Choice("retrieval.show", "rows", f"{why} The run will store the training rows, with their sources.")


MEMORY_RULES = (fit_in_memory, no_int8_trial)
