"""Training small adapters in place of the weights. They are merged when the run is saved."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from gen.config.schema import Lora
from gen.console import log
from gen.errors import GenError


def with_adapters(model: PreTrainedModel, settings: Lora) -> Any:
    """They are put into the model itself. What is given back saves and loads them alone."""
    from peft import LoraConfig, get_peft_model

    targets = settings.target_modules or "all-linear"
    alpha = settings.lora_alpha or 2 * settings.r
    config = LoraConfig(r=settings.r, lora_alpha=alpha, lora_dropout=settings.lora_dropout, target_modules=targets)
    try:
        adapted = get_peft_model(model, config)
    except ValueError as error:
        raise GenError(f"training.lora.target_modules: {error} Remove the setting to adapt every layer.") from error
    config.base_model_name_or_path = None  # or peft would ask the hub about it at each checkpoint
    trained, total = adapted.get_nb_trainable_parameters()
    log.info(f"LoRA trains {trained:,} of {total:,} weights.")
    return adapted


def merged(model: PreTrainedModel, adapters: Path) -> PreTrainedModel:
    from peft import PeftModel

    whole: PreTrainedModel = PeftModel.from_pretrained(model, adapters).merge_and_unload()
    return whole
