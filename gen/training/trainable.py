"""Decides which weights are trained: those of the unfrozen layers, or LoRA adapters that are merged on saving."""

import re
import warnings
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from gen.config.schema import Config, Lora, Training
from gen.errors import GenError
from gen.models import processes
from gen.models.devices import pick_device, training_precision
from gen.models.families import family_of
from gen.models.heads import HeadModel, proposer
from gen.models.heads.frozen import FrozenLayers
from gen.models.layers import freezable_layers, has_plain_layers, shares_layer_weights
from gen.models.memory import free_memory
from gen.utils.console import counted, log
from gen.utils.extras import require

SAVING_MEMORY = (
    "Not even one example fits. training.gradient_checkpointing=true and training.lora.r=16 save memory, as do a lower "
    "lengths.source and a smaller model."
)
_CACHE_FRACTION = 0.2  # of the free memory
_MOST_CACHE_BYTES = 2e9
_BYTES_PER_STATE = 4
# The time of a step, in forward passes through one layer.
_PASSES_PER_TRAINED_LAYER = 3
_OTHER_WORK = 1
# Besides the embeddings: XLM's norm of them, and DeBERTa's norm of its relative positions and its first convolution.
# GPT-2 calls its embeddings `wte` and `wpe`.
_BELOW_THE_LAYERS = re.compile(r"embed|layer_norm_emb|encoder\.LayerNorm\.|encoder\.conv\.|^w[tp]e\.")


def prepared(model: Any, training: Training) -> Any:
    """Return the model to train, with frozen weights, gradient checkpointing and adapters as configured."""
    stack: Any = family_of(model.config).input_stack(model)
    if training.freeze_embeddings:
        model.get_input_embeddings().requires_grad_(False)
    if training.gradient_checkpointing:
        # The encoder's alone: it has most of the tokens, and a decoder that recomputes cannot read a tree.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of a renaming in transformers 6
            stack.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    adapted = with_adapters(model, training.lora) if training.lora.r else model
    if training.freeze_layers:
        _check_layer_count(model.config, training.freeze_layers)
        freeze_lowest_layers(stack, training.freeze_layers)
    return adapted


def _check_layer_count(model_config: Any, count: int) -> None:
    if shares_layer_weights(model_config):
        raise GenError(
            f"training.freeze_layers is {count}, but this encoder's layers share their weights, so they cannot be "
            "frozen separately. Set training.freeze_layers=0."
        )
    if count > (layers := freezable_layers(model_config)):
        found = counted(layers, "layer[|s]")
        raise GenError(f"training.freeze_layers is {count}, but the encoder has {found} to freeze. Lower it.")


def freeze_lowest_layers(encoder: nn.Module, count: int) -> None:
    """Freeze the lowest `count` layers and all that lies below them: the embeddings and their norms.

    `count` must not be more than `freezable_layers` gives for the model.
    """
    for name, weight in encoder.named_parameters():
        if _BELOW_THE_LAYERS.search(name):
            weight.requires_grad_(False)
    frozen = nn.ModuleList(part for layer in _layers(encoder)[:count] for part in layer)
    frozen.requires_grad_(False)
    for module in frozen.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # it is slow on a CPU, and these layers cannot overfit


def frozen_layers(model: HeadModel, config: Config) -> FrozenLayers | None:
    """Return what caches the output of a model's frozen layers, if it has such layers and they can be cached."""
    if not _can_cache(model, config.training):
        return None
    device = pick_device(config.device)
    in_bf16 = training_precision(config.training, device, model.config.model_type) == "bf16"
    return FrozenLayers(model.encoder, config.training.freeze_layers, _most_cache_bytes(device), in_bf16)


def cache_bytes(model: Any, tokens: int) -> float:
    """Return the memory that the cached output of this many tokens takes."""
    return min(
        float(tokens) * _BYTES_PER_STATE * model.config.encoder.hidden_size, _most_cache_bytes(model.device.type)
    )


def cached_saving(model: Any, training: Training, tokens: int) -> float:
    """Return the fraction of a step's time that the cache saves after the first epoch, which has `tokens`."""
    if not _can_cache(model, training):
        return 0
    frozen = training.freeze_layers
    trained = model.config.encoder.num_hidden_layers - frozen
    cached = cache_bytes(model, tokens) / (float(tokens) * _BYTES_PER_STATE * model.config.encoder.hidden_size)
    return float(cached * frozen / (frozen + _PASSES_PER_TRAINED_LAYER * trained + _OTHER_WORK))


def _can_cache(model: Any, training: Training) -> bool:
    return isinstance(model, HeadModel) and training.freeze_layers > 0 and has_plain_layers(model.config)


def _most_cache_bytes(device: str) -> float:
    return min(_CACHE_FRACTION * free_memory(device) / processes.count(), _MOST_CACHE_BYTES)


def _layers(encoder: nn.Module) -> list[tuple[nn.Module, ...]]:
    """Return the modules of each layer, from the lowest layer to the highest."""
    for module in encoder.modules():
        lists = [child for child in module.children() if isinstance(child, nn.ModuleList)]
        if len(lists) > 1:  # XLM has one list for each part of a layer
            return list(zip(*lists, strict=True))
        if lists:
            # Funnel has a list of blocks, and each block is a list of layers.
            blocks = [entry if isinstance(entry, nn.ModuleList) else [entry] for entry in lists[0]]
            return [(layer,) for block in blocks for layer in block]
    return []


def with_adapters(model: PreTrainedModel, settings: Lora) -> Any:
    """Add LoRA adapters to the model in place. Return a wrapper that saves and loads only the adapters."""
    require("peft", "training.lora")  # the recipe may have chosen it
    from peft import LoraConfig, get_peft_model

    targets = settings.target_modules or "all-linear"
    alpha = settings.lora_alpha or 2 * settings.r
    config = LoraConfig(r=settings.r, lora_alpha=alpha, lora_dropout=settings.lora_dropout, target_modules=targets)
    if hasattr(model, proposer.NAME):
        config.modules_to_save = [proposer.NAME]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft corrects this itself, for GPT-2's layers
            adapted = get_peft_model(model, config)
    except ValueError as error:
        raise GenError(f"training.lora.target_modules: {error} Remove the setting to adapt every layer.") from error
    config.base_model_name_or_path = None  # or peft would ask the hub about it at each checkpoint
    trained, total = adapted.get_nb_trainable_parameters()
    log.info(f"LoRA trains {trained:,} of {total:,} weights.")
    return adapted


def merged(model: PreTrainedModel, adapters: Path) -> PreTrainedModel:
    """Return the model with the LoRA adapters of a checkpoint added to its weights."""
    from peft import PeftModel

    # peft marks a T5 with an output layer of its own as untied. transformers keeps every T5 marked as tied, because
    # the mark also makes the encoder and the decoder share their embeddings.
    is_marked_tied = getattr(model.config, "tie_word_embeddings", False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
        whole: PreTrainedModel = PeftModel.from_pretrained(model, adapters).merge_and_unload()
    if is_marked_tied:
        whole.config.tie_word_embeddings = True
    return whole
