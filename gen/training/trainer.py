"""Extends transformers' Trainer with our order of examples, the task's loss, and a stop when the loss is NaN."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.data_loader import prepare_data_loader
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from transformers import (
    EarlyStoppingCallback,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)
from transformers.trainer_utils import EvalLoopOutput

from gen.errors import GenError
from gen.inference.evaluation import tune
from gen.models import processes
from gen.models.backbone import Precision
from gen.models.devices import training_attention
from gen.models.loading import quiet_transformers
from gen.models.memory import is_out_of_memory, release_freed_memory, resident_memory, within_memory
from gen.recipe.budget import examples_per_step
from gen.training.clock import Deadline, FitToClock, SaveInTime, StopWhenFitted, warmup_stable_decay
from gen.training.examples import LengthSampler, in_parts
from gen.training.plan import Plan, Schedule
from gen.training.start_weights import StartWeights
from gen.training.trainable import SAVING_MEMORY
from gen.types import Item
from gen.utils.console import captured, log, progress
from gen.utils.sequences import in_chunks
from templates.scoring.running import predicting

# Reading a loss waits for the GPU, which then idles while the next batch is prepared. So losses are checked in groups.
_LOSSES_PER_CHECK = 50
_TIE_BREAK = 1e-6  # far below any difference of scores
_MAX_MEMORY_GROWTH = 1.1
# The step after a release of memory takes up to 50% longer, because of its page faults.
_STEPS_PER_RELEASE = 15


@dataclass
class _Batch:
    """Wraps a batch in one object. The Trainer would take a list of examples apart to move it to the device."""

    examples: list[Any]
    weight: int


class GenTrainer(Trainer):
    """Trains a model on the task's objective, within the planned time and memory."""

    def __init__(self, plan: Plan, planned: Schedule, arguments: TrainingArguments, deadline: Deadline | None) -> None:
        predictor = plan.predictor
        objective = plan.objective
        train = plan.examples
        training = planned.resolved.config.training
        self._saver = SaveInTime(training.save_minutes)
        callbacks: list[TrainerCallback] = [Progress(), SaveWhenEvaluated(), self._saver]
        if deadline:
            arguments.max_steps = deadline.most_steps
            callbacks.insert(0, FitToClock(deadline))
        if planned.costs and arguments.device.type == "cpu":
            callbacks.append(ReleaseFreedMemory(planned.costs.gigabytes * 1e9))
        if training.stop_at_loss:
            callbacks.append(StopWhenFitted(training.stop_at_loss))
        if training.early_stopping_patience:
            callbacks.append(EarlyStoppingCallback(training.early_stopping_patience))
        self._dev = sorted(plan.dev, key=objective.length)
        super().__init__(
            plan.model,
            arguments,
            lambda examples: {"batch": _Batch(examples, sum(map(objective.weight, examples)))},
            train_dataset=train.all,
            eval_dataset=self._dev or None,
            # No tokenizer: transformers 5.17 would give the model its end token, and a BERT's has none.
            # Never called. It tells the Trainer that our loss is already a fraction of the whole update's.
            compute_loss_func=self.compute_loss,
            callbacks=callbacks,
        )
        self.remove_callback(PrinterCallback)
        self._training = training
        self._objective = objective
        self._dev_items = plan.dev_items
        self._predictor = predictor
        self._unwrapped = predictor.model
        self._examples = train
        self._max_tokens = planned.costs.tokens_at_once if planned.costs else inf
        self._update_batches: list[_Batch] = []  # the batches of the current update that are done
        self._unchecked_losses: list[Tensor] = []

    def fit(self, resume_from: Path | None) -> Path:
        """Train the model, and return the checkpoint to keep."""
        if resume_from:
            self.state = TrainerState.load_from_json(str(resume_from / "trainer_state.json"))
            log.info(f"Resuming from step {self.state.global_step:,}.")
        # A run that was killed after its last step must not take one more.
        if not (resume_from and _had_stopped(self.state)):
            precision: Precision = "bf16" if self.args.bf16 else "fp16" if self.args.fp16 else "fp32"
            device = self.args.device.type
            count = processes.count()
            devices = f"{count} × {device}" if count > 1 else device
            log.info(f"Training on {devices} in {precision}, learning rate {self.args.learning_rate:g}.")
            with (
                within_memory(SAVING_MEMORY),
                training_attention(device, precision),
                quiet_transformers(),
                self._saver.listening(),
            ):
                self.train(resume_from_checkpoint=str(resume_from) if resume_from else None)
            self.accelerator.wait_for_everyone()
        last = self.state.global_step
        best = self.state.best_global_step
        if self._has_stopped_early():
            log.info(f"Stopped early at step {last:,}: dev {self.args.metric_for_best_model} no longer improved.")
        step = best if best and self._training.load_best_model_at_end else last
        if step != last:
            log.info(f"Keeping step {step:,}, which had the best dev {self.args.metric_for_best_model}.")
        return self._checkpoint(step)

    def best_start_weight(self, start: StartWeights, kept: Path, items: Sequence[Item[Any]]) -> float:
        """Return how much of the start's weights the kept checkpoint should get, by the score on some dev rows."""
        self._unwrapped.load_state_dict(load_file(kept / "model.safetensors"), strict=False)
        with captured():
            self._dev = sorted(self._objective.examples(items, "dev"), key=self._objective.length)
        if not self._dev:
            return 0
        self._dev_items = list(items)
        name = self._training.metric_for_best_model
        sign = -1 if name == "loss" else 1
        with within_memory(SAVING_MEMORY):
            weight, scores = start.best_weight(self._unwrapped, lambda: sign * self._dev_metrics()[f"eval_{name}"])
        tried = ", ".join(f"{sign * score:.4g} with {tried:g}" for tried, score in scores.items())
        log.info(f"Chose training.start_weight={weight:g}. On {len(items):,} dev rows, {name} is {tried}.")
        return weight

    def _has_stopped_early(self) -> bool:
        """Return whether early stopping has ended the training before its last step."""
        return self.state.global_step < self.state.max_steps and any(
            callback.early_stopping_patience_counter >= callback.early_stopping_patience
            for callback in self.callback_handler.callbacks
            if isinstance(callback, EarlyStoppingCallback)
        )

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        """Create the optimiser, with separate groups for the modules that have a learning rate of their own."""
        optimizer = super().create_optimizer(*args, **kwargs)
        model: Any = self._unwrapped
        family = self._predictor.generator.backbone.family
        for module, rate in family.own_rates(model, self._predictor.task.config).items():
            own_weights = set(module.parameters()) - set(model.get_input_embeddings().parameters())
            for group in list(optimizer.param_groups):
                weights = group["params"]
                group["params"] = [weight for weight in weights if weight not in own_weights]
                in_module = [weight for weight in weights if weight in own_weights]
                optimizer.add_param_group(group | {"params": in_module, "lr": rate})
        return optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: torch.optim.Optimizer | None = None) -> Any:
        """Create the scheduler. `warmup_stable_decay` follows the number of steps when that is revised."""
        if self._training.lr_scheduler_type != "warmup_stable_decay":
            return super().create_scheduler(num_training_steps, optimizer)
        planned = self._training.max_steps or num_training_steps
        warmup = self.args.get_warmup_steps(planned)
        used: Any = optimizer or self.optimizer
        self.lr_scheduler = LambdaLR(
            used, lambda step: warmup_stable_decay(step, warmup, self.state.max_steps or planned)
        )
        return self.lr_scheduler

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        """Compute the gradient of a batch. One that does not fit in memory is split, with the same total gradient."""
        pending = [inputs["batch"]]
        size = 1
        while True:
            try:
                for batch in pending:
                    losses = []
                    for part in in_parts(batch.examples, self._objective, self._max_tokens * processes.count()):
                        size = len(part)
                        longest = max(map(self._objective.length, part))
                        part_inputs: dict[str, Any] = {"batch": _Batch(list(part), batch.weight)}
                        losses.append(super().training_step(model, part_inputs, num_items_in_batch))
                self._update_batches.append(inputs["batch"])
                return torch.stack(losses).sum()
            except RuntimeError as error:
                if not is_out_of_memory(error) or size == 1 or processes.count() > 1:
                    raise
            # A backward pass that failed has left part of its gradient, so the whole update is begun again.
            self._max_tokens = size // 2 * longest
            pending = [*self._update_batches, inputs["batch"]]
            model.zero_grad()
            log.info(
                f"A batch did not fit in memory, so it is split into parts of {size // 2:,}. The updates do not change."
            )

    def get_train_dataloader(self) -> DataLoader[Any]:
        """Return a loader of whole batches.

        Each process takes its shard of a batch in `compute_loss`, so the number of processes changes no update.
        """
        size = self._training.batch_size
        sampler = LengthSampler(self._examples.lengths, examples_per_step(self._training), self.args.seed)
        examples: Any = self._examples.all
        whole = DataLoader(examples, size, sampler=sampler, collate_fn=self.data_collator)
        loader: DataLoader[Any] = prepare_data_loader(whole, num_processes=1, process_index=0)
        return loader

    def _get_num_items_in_batch(self, batch_samples: list[dict[str, _Batch]], device: torch.device) -> int:
        self._update_batches = []  # the Trainer calls this method once for each update
        return sum(inputs["batch"].weight for inputs in batch_samples)

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        """Return the batch's part of the mean loss over a whole update.

        The model's built-in loss would give each accumulated batch the same weight.
        """
        batch: _Batch = inputs["batch"]
        shard = batch.examples[processes.number() :: processes.count()]
        # Gradients are averaged over the processes, and one with no example must still take part.
        total = _within_forward(model, lambda: self._loss(shard or batch.examples[:1]))
        return total * (processes.count() if shard else 0) / (num_items_in_batch or batch.weight)

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        return EvalLoopOutput(np.empty(0), None, self._dev_metrics(), len(self._dev))

    def _dev_metrics(self) -> dict[str, float]:
        """Compute the dev loss, and the metric that chooses the best checkpoint."""
        batches = list(in_chunks(self._dev, max(self._training.batch_size // processes.count(), 1)))
        with predicting(self._unwrapped):
            losses = processes.shared(lambda shard: [float(self._loss(batch)) for batch in shard], batches)
            metrics = {"eval_loss": sum(losses) / sum(map(self._objective.weight, self._dev))}
            if (name := self._training.metric_for_best_model) != "loss":
                predicted = self._predictor.predict(self._dev_items)
                # Without tuning, the best checkpoint would be the one that suits the default threshold.
                with captured():  # the warnings are for the finished run
                    task, scored = tune(self._predictor.task, {"dev": predicted})
                score = task.metric().evaluate(predicted.rows, scored["dev"].predictions)[name]
                # On a small dev, scores tie early. The lower loss wins a tie.
                metrics[f"eval_{name}"] = score + _TIE_BREAK / (1 + abs(metrics["eval_loss"]))
        return metrics

    def _loss(self, examples: Sequence[Any]) -> Tensor:
        with self.accelerator.autocast():
            total: Tensor = self._objective.loss(examples)
        self._unchecked_losses.append(total.detach())
        if len(self._unchecked_losses) >= (_LOSSES_PER_CHECK if total.is_cuda and self._unwrapped.training else 1):
            self._stop_unless_finite()
        return total

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        # The update that ruins the weights comes before the first loss that shows it.
        self._stop_unless_finite(*model.parameters())
        try:
            super()._save_checkpoint(model, trial)
        except Exception as error:  # torch, safetensors and tokenizers each raise their own error for a full disk
            shutil.rmtree(self._checkpoint(self.state.global_step), ignore_errors=True)
            raise GenError(
                f"cannot write a checkpoint to {self.args.output_dir} ({error}). Free some space and run the same "
                "command again: it goes on from the last whole checkpoint."
            ) from error

    def _checkpoint(self, step: int) -> Path:
        return Path(str(self.args.output_dir), f"checkpoint-{step}")

    def _stop_unless_finite(self, *tensors: Tensor) -> None:
        """Raise an error if one of the tensors, or a loss that was not checked yet, is NaN or infinite."""
        checked = [*self._unchecked_losses, *tensors]
        self._unchecked_losses = []
        if not torch.stack([tensor.isfinite().all() for tensor in checked]).all():
            raise GenError(
                f"the loss turned NaN or infinite after step {self.state.global_step:,}, so training has stopped. Any "
                f"checkpoint in {self.args.output_dir} is from before that. Lower training.learning_rate "
                f"(now {self.args.learning_rate:g}) and train into a new output."
            )


def _within_forward(model: Any, loss: Callable[[], Tensor]) -> Tensor:
    """Compute a loss inside one `forward` call, as DistributedDataParallel needs, whichever submodules it calls."""
    if not isinstance(model, DistributedDataParallel):
        return loss()
    forward = model.module.forward

    def once(_: None) -> Tensor:
        model.module.forward = forward
        return loss()

    model.module.forward = once
    total: Tensor = model(None)
    return total


def _had_stopped(saved: TrainerState) -> bool:
    """Return whether the training had already ended when this state was saved."""
    callbacks: Any = saved.stateful_callbacks
    return bool(callbacks["TrainerControl"]["args"]["should_training_stop"])


class Progress(TrainerCallback):
    """Shows a progress bar with the time left, and logs a line for each loss and evaluation."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar = progress("Training", state.max_steps, "step", done=state.global_step)

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar.total = state.max_steps
        self._bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any) -> None:
        logs = given["logs"]
        step = f"step {state.global_step:,} of {state.max_steps:,}"
        if "loss" in logs:
            log.info(f"{step}: loss {logs['loss']:.4f}")
        if "eval_loss" in logs:
            names = dict.fromkeys(["loss", args.metric_for_best_model])
            log.info(f"{step}: " + ", ".join(f"dev {name} {round(logs[f'eval_{name}'], 5):.4g}" for name in names))
        if "train_runtime" in logs:
            log.info(f"{step}: done after {logs['train_runtime'] / 60:.1f} minutes.")

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar.close()


class ReleaseFreedMemory(TrainerCallback):
    """Releases freed memory at intervals, if the process uses more than the measured steps did."""

    def __init__(self, measured: float) -> None:
        self._needed_bytes = measured

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if state.global_step % _STEPS_PER_RELEASE == 0 and resident_memory() > _MAX_MEMORY_GROWTH * self._needed_bytes:
            release_freed_memory()
            self._needed_bytes = max(self._needed_bytes, resident_memory())


class SaveWhenEvaluated(TrainerCallback):
    """Saves a checkpoint at every evaluation, because it may be the best one even if `save_steps` skips it."""

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_save = True
