"""A config as transformers' TrainingArguments."""

from math import ceil
from pathlib import Path

from transformers import PreTrainedConfig, TrainingArguments
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from gen.config.schema import Config, Training
from gen.errors import GenError, suggest
from gen.models.devices import T5_FAMILY, pick_device, training_precision
from gen.models.loading import copies
from gen.utils.extras import require

_T5_LEARNING_RATE, _COPYING_LEARNING_RATE, _LEARNING_RATE = 5e-4, 6e-4, 5e-5
_LORA_LEARNING_RATE = 3e-4
_MOST_EVALUATIONS = 10
_SAME_NAMES = {
    "gradient_accumulation_steps",
    "learning_rate",
    "logging_steps",
    "lr_scheduler_type",
    "max_grad_norm",
    "optim",
    "report_to",
    "save_steps",
    "save_total_limit",
    "warmup_steps",
    "weight_decay",
}


def with_model_defaults(config: Config, model_config: PreTrainedConfig) -> Config:
    """The config with the model's learning rates. T5's large weights need larger steps, as does a new decoder."""
    rate = _T5_LEARNING_RATE if model_config.model_type in T5_FAMILY else _LEARNING_RATE
    if config.training.lora.r:
        require("peft", "training.lora")
        if copies(model_config):
            raise GenError(
                f"training.lora: {config.model} gets a new decoder, which is trained whole. Remove the setting."
            )
        rate = max(rate, _LORA_LEARNING_RATE)
    defaults = {
        "learning_rate": rate,
        "decoder_learning_rate": _COPYING_LEARNING_RATE if copies(model_config) else None,
        "freeze_embeddings": copies(model_config),
        "standardise_encoder": not model_config.is_encoder_decoder,
    }
    unset = {key: default for key, default in defaults.items() if getattr(config.training, key) is None}
    return config.with_values("training", **unset)


def training_arguments(
    config: Config, model_type: str, checkpoints: Path, examples: int, has_dev: bool
) -> TrainingArguments:
    training, device = config.training, pick_device(config.device)
    precision = training_precision(training, device, model_type)
    _check_reporters(training)
    if training.early_stopping_patience and not has_dev:
        raise GenError("training.early_stopping_patience needs rows to evaluate on. Give a data.dev.")
    steps_per_epoch = ceil(examples / (training.batch_size * training.gradient_accumulation_steps))
    steps = training.max_steps or ceil(training.epochs * steps_per_epoch)
    epochs_per_evaluation = max(ceil(steps / steps_per_epoch / _MOST_EVALUATIONS), 1)
    arguments = TrainingArguments(
        **training.model_dump(include=_SAME_NAMES),
        output_dir=str(checkpoints),
        run_name=config.output.name,
        seed=config.seed,
        max_steps=steps,
        per_device_train_batch_size=training.batch_size,
        per_device_eval_batch_size=training.batch_size,
        eval_strategy="steps" if has_dev else "no",
        eval_steps=training.eval_steps or steps_per_epoch * epochs_per_evaluation,
        metric_for_best_model=training.metric_for_best_model if has_dev else None,
        greater_is_better=training.metric_for_best_model != "loss",
        use_cpu=device == "cpu",
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        ddp_find_unused_parameters=True,
        ddp_broadcast_buffers=False,
        remove_unused_columns=False,
        restore_callback_states_from_checkpoint=True,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
    )
    # With several GPUs in sight the Trainer would multiply the batch size by their number.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _check_reporters(training: Training) -> None:
    for name in training.report_to:
        if name not in INTEGRATION_TO_CALLBACK:
            raise GenError(f"training.report_to: unknown name {name!r}; {suggest(name, INTEGRATION_TO_CALLBACK)}")
        if name not in get_available_reporting_integrations():
            raise GenError(f"training.report_to: {name} is not installed. Run `pip install {name}`.")
