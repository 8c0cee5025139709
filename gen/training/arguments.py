"""Converts a config to transformers' TrainingArguments."""

from math import ceil
from pathlib import Path

from transformers import TrainingArguments
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from gen.config.schema import Config, Training
from gen.errors import GenError, suggest
from gen.models.devices import pick_device, training_precision
from gen.recipe.budget import steps_per_epoch

_MAX_EVALUATIONS = 10
_PASSED_THROUGH_KEYS = {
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


def steps_and_evaluations(training: Training, examples: int) -> tuple[int, int]:
    """Return the number of training steps, and the steps between evaluations. The second is 0 for no evaluations."""
    per_epoch = steps_per_epoch(training, examples)
    steps = training.max_steps or ceil(training.epochs * per_epoch)
    epochs_per_evaluation = max(ceil(steps / per_epoch / _MAX_EVALUATIONS), 1)
    interval = per_epoch * epochs_per_evaluation if training.eval_steps is None else training.eval_steps
    return steps, interval


def training_arguments(
    config: Config, model_type: str, checkpoints: Path, examples: int, has_dev: bool
) -> TrainingArguments:
    """Return the Trainer's arguments for a config and a number of training examples."""
    training = config.training
    device = pick_device(config.device)
    precision = training_precision(training, device, model_type)
    _check_reporters(training)
    steps, eval_steps = steps_and_evaluations(training, examples)
    if training.early_stopping_patience and not (has_dev and eval_steps):
        raise GenError("training.early_stopping_patience needs evaluations. Give a data.dev, and eval_steps above 0.")
    evaluates = has_dev and eval_steps
    arguments = TrainingArguments(
        **training.model_dump(include=_PASSED_THROUGH_KEYS),
        output_dir=str(checkpoints),
        run_name=config.output.name,
        seed=config.seed,
        max_steps=steps,
        per_device_train_batch_size=training.batch_size,
        per_device_eval_batch_size=training.batch_size,
        eval_strategy="steps" if evaluates else "no",
        eval_steps=eval_steps or None,
        metric_for_best_model=training.metric_for_best_model if evaluates else None,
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
    # With several visible GPUs, the Trainer would multiply the batch size by their number.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _check_reporters(training: Training) -> None:
    """Raise an error if `training.report_to` names a library that is unknown or not installed."""
    for name in training.report_to:
        if name not in INTEGRATION_TO_CALLBACK:
            raise GenError(f"training.report_to: unknown name {name!r}; {suggest(name, INTEGRATION_TO_CALLBACK)}")
        if name not in get_available_reporting_integrations():
            raise GenError(f"training.report_to: {name} is not installed. Run `pip install {name}`.")
