"""transformers' Trainer with our order of examples, the task's loss and a stop for NaN."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import (
    EarlyStoppingCallback,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
)
from transformers.trainer_utils import EvalLoopOutput

from gen.config.schema import Training
from gen.console import log
from gen.errors import GenError
from gen.models import without_transformers_bars
from gen.prediction import Predictor
from gen.training.callbacks import Progress, SaveWhenEvaluated
from gen.training.objective import Objective
from gen.training.sampler import LengthSampler


@dataclass
class _Batch:
    """The Trainer would take a list of examples apart to move it to the device."""

    examples: list[Any]
    weight: int


class GenTrainer(Trainer):
    def __init__(
        self,
        predictor: Predictor,
        objective: Objective[Any],
        arguments: TrainingArguments,
        train: Sequence[Any],
        dev: Sequence[Any],
        score_dev: Callable[[], dict[str, Any]],
    ) -> None:
        training: Training = predictor.task.config.training
        callbacks: list[TrainerCallback] = [Progress(), SaveWhenEvaluated()]
        if training.early_stopping_patience:
            callbacks.append(EarlyStoppingCallback(training.early_stopping_patience))
        if training.freeze_embeddings:
            predictor.model.get_input_embeddings().requires_grad_(False)
        super().__init__(
            predictor.model,
            arguments,
            lambda examples: {"batch": _Batch(examples, sum(map(objective.weight, examples)))},
            train_dataset=train,
            eval_dataset=sorted(dev, key=objective.length) or None,
            processing_class=predictor.tokenizer,
            # Never called. It tells the Trainer that our loss is already a share of the whole update.
            compute_loss_func=self.compute_loss,
            callbacks=callbacks,
        )
        self.remove_callback(PrinterCallback)
        self._training, self._objective, self._score_dev = training, objective, score_dev
        self._lengths = list(map(objective.length, train))

    def fit(self, resume_from: Path | None) -> Path:
        """Train, and give the checkpoint to keep."""
        if resume_from:
            self.state = TrainerState.load_from_json(str(resume_from / "trainer_state.json"))
            log.info(f"Resuming from step {self.state.global_step:,}.")
        # A run that was killed after its last step must not take one more.
        if not (resume_from and _had_stopped(self.state)):
            precision = "bf16" if self.args.bf16 else "fp16" if self.args.fp16 else "fp32"
            log.info(f"Training on {self.args.device.type} in {precision}, learning rate {self.args.learning_rate:g}.")
            self.train(resume_from_checkpoint=str(resume_from) if resume_from else None)
        last, best = self.state.global_step, self.state.best_global_step
        if last < self.args.max_steps:
            log.info(f"Stopped early at step {last:,}: dev {self.args.metric_for_best_model} no longer improved.")
        step = best if best and self._training.load_best_model_at_end else last
        if step != last:
            log.info(f"Keeping step {step:,}, which had the best dev {self.args.metric_for_best_model}.")
        return Path(str(self.args.output_dir), f"checkpoint-{step}")

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        optimizer = super().create_optimizer(*args, **kwargs)
        if rate := self._training.decoder_learning_rate:
            model: Any = self.model
            own = set(model.get_decoder().parameters()) - set(model.get_input_embeddings().parameters())
            for group in list(optimizer.param_groups):
                weights = group["params"]
                group["params"] = [weight for weight in weights if weight not in own]
                optimizer.add_param_group(group | {"params": [each for each in weights if each in own], "lr": rate})
        return optimizer

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        output = super().evaluation_loop(*args, **kwargs)
        if (name := self._training.metric_for_best_model) != "loss":
            with self.accelerator.autocast():
                return output._replace(metrics={**(output.metrics or {}), f"eval_{name}": self._score_dev()[name]})
        return output

    def _get_train_sampler(self, train_dataset: Any = None) -> LengthSampler:
        update_size = self._training.batch_size * self._training.gradient_accumulation_steps
        return LengthSampler(self._lengths, update_size, self.args.seed)

    def _get_num_items_in_batch(self, batch_samples: list[dict[str, _Batch]], device: torch.device) -> int:
        return sum(inputs["batch"].weight for inputs in batch_samples)

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        """The mean over a whole update. The models' own loss would weigh each accumulated batch alike."""
        batch: _Batch = inputs["batch"]
        with self.accelerator.autocast():
            total = self._objective.loss(model, batch.examples)
        self._stop_unless_finite(total)
        return total / (num_items_in_batch or batch.weight)

    def prediction_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> tuple[Tensor, None, None]:
        with torch.no_grad():
            return self.compute_loss(model, inputs), None, None

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        # The update that ruins the weights comes before the first loss that shows it.
        self._stop_unless_finite(*model.parameters())
        with without_transformers_bars():
            super()._save_checkpoint(model, trial)

    def _stop_unless_finite(self, *tensors: Tensor) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise GenError(
                f"the loss turned NaN or infinite after step {self.state.global_step:,}, so training has stopped. Any "
                f"checkpoint in {self.args.output_dir} is from before that. Lower training.learning_rate "
                f"(now {self.args.learning_rate:g}) and train into a new output."
            )


def _had_stopped(saved: TrainerState) -> bool:
    callbacks: Any = saved.stateful_callbacks
    return bool(callbacks["TrainerControl"]["args"]["should_training_stop"])
