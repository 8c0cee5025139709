"""transformers' Trainer with our order of examples, the task's loss and a stop for NaN."""

import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.data_loader import prepare_data_loader
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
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

from gen.config.schema import Training
from gen.errors import GenError
from gen.inference.evaluation import tune
from gen.inference.predictor import Predictor
from gen.models import processes
from gen.models.devices import within_memory, without_cudnn_attention
from gen.models.loading import quiet_transformers
from gen.tasks.base import Objective
from gen.training.examples import Examples, LengthSampler
from gen.training.trainable import freeze_lowest_layers, with_adapters
from gen.types import Item
from gen.utils.console import captured, log, progress
from gen.utils.sequences import in_chunks
from templates.scoring.running import predicting

_SAVING_MEMORY = (
    "Halve training.batch_size and double training.gradient_accumulation_steps, which makes the same updates. "
    "training.gradient_checkpointing=true and training.lora.r=16 save more."
)


@dataclass
class _Batch:
    """A batch as one object. The Trainer would take a list of examples apart to move it to the device."""

    examples: list[Any]
    weight: int


class GenTrainer(Trainer):
    def __init__(
        self,
        predictor: Predictor,
        objective: Objective[Any],
        arguments: TrainingArguments,
        train: Examples,
        dev: Sequence[Any],
        dev_items: Sequence[Item[Any]],
    ) -> None:
        training: Training = predictor.task.config.training
        callbacks: list[TrainerCallback] = [Progress(), SaveWhenEvaluated()]
        if training.early_stopping_patience:
            callbacks.append(EarlyStoppingCallback(training.early_stopping_patience))
        self._dev = sorted(dev, key=objective.length)
        super().__init__(
            _prepared(predictor.model, training),
            arguments,
            lambda examples: {"batch": _Batch(examples, sum(map(objective.weight, examples)))},
            train_dataset=train.all,
            eval_dataset=self._dev or None,
            # No tokenizer: transformers 5.17 would give the model its end token, and a BERT's has none.
            # Never called. It tells the Trainer that our loss is already a share of the whole update.
            compute_loss_func=self.compute_loss,
            callbacks=callbacks,
        )
        self.remove_callback(PrinterCallback)
        self._training, self._objective, self._dev_items = training, objective, dev_items
        self._predictor, self._unwrapped, self._examples = predictor, predictor.model, train

    def fit(self, resume_from: Path | None) -> Path:
        """Train, and give the checkpoint to keep."""
        if resume_from:
            self.state = TrainerState.load_from_json(str(resume_from / "trainer_state.json"))
            log.info(f"Resuming from step {self.state.global_step:,}.")
        # A run that was killed after its last step must not take one more.
        if not (resume_from and _had_stopped(self.state)):
            precision = "bf16" if self.args.bf16 else "fp16" if self.args.fp16 else "fp32"
            device, count = self.args.device.type, processes.count()
            devices = f"{count} × {device}" if count > 1 else device
            log.info(f"Training on {devices} in {precision}, learning rate {self.args.learning_rate:g}.")
            with within_memory(_SAVING_MEMORY), without_cudnn_attention, quiet_transformers():
                self.train(resume_from_checkpoint=str(resume_from) if resume_from else None)
            self.accelerator.wait_for_everyone()
        last, best = self.state.global_step, self.state.best_global_step
        if last < self.args.max_steps:
            log.info(f"Stopped early at step {last:,}: dev {self.args.metric_for_best_model} no longer improved.")
        step = best if best and self._training.load_best_model_at_end else last
        if step != last:
            log.info(f"Keeping step {step:,}, which had the best dev {self.args.metric_for_best_model}.")
        return self._checkpoint(step)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        optimizer = super().create_optimizer(*args, **kwargs)
        if rate := self._training.decoder_learning_rate:
            model: Any = self._unwrapped
            own = set(model.get_decoder().parameters()) - set(model.get_input_embeddings().parameters())
            for group in list(optimizer.param_groups):
                weights = group["params"]
                group["params"] = [weight for weight in weights if weight not in own]
                optimizer.add_param_group(group | {"params": [each for each in weights if each in own], "lr": rate})
        return optimizer

    def get_train_dataloader(self) -> DataLoader[Any]:
        """Whole batches, of which each process takes its share. So their number changes no update."""
        size = self._training.batch_size
        sampler = LengthSampler(self._examples.lengths, size * self.args.gradient_accumulation_steps, self.args.seed)
        examples: Any = self._examples.all
        whole = DataLoader(examples, size, sampler=sampler, collate_fn=self.data_collator)
        loader: DataLoader[Any] = prepare_data_loader(whole, num_processes=1, process_index=0)
        return loader

    def _get_num_items_in_batch(self, batch_samples: list[dict[str, _Batch]], device: torch.device) -> int:
        return sum(inputs["batch"].weight for inputs in batch_samples)

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        """The mean over a whole update. The models' own loss would weigh each accumulated batch alike."""
        batch: _Batch = inputs["batch"]
        own = batch.examples[processes.number() :: processes.count()]
        # Gradients are averaged over the processes, and one with no example must still take part.
        total = _within_forward(model, lambda: self._loss(own or batch.examples[:1]))
        return total * (processes.count() if own else 0) / (num_items_in_batch or batch.weight)

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        batches = list(in_chunks(self._dev, max(self._training.batch_size // processes.count(), 1)))
        with predicting(self._unwrapped):
            losses = processes.shared(lambda own: [float(self._loss(batch)) for batch in own], batches)
            metrics = {"eval_loss": sum(losses) / sum(map(self._objective.weight, self._dev))}
            if (name := self._training.metric_for_best_model) != "loss":
                predicted = self._predictor.predict(self._dev_items)
                # Untuned, the best checkpoint would be the one that suits the default threshold.
                with captured():  # the warnings are for the finished run
                    task, scored = tune(self._predictor.task, {"dev": predicted})
                metrics[f"eval_{name}"] = task.metric().evaluate(predicted.rows, scored["dev"].predictions)[name]
        return EvalLoopOutput(np.empty(0), None, metrics, len(self._dev))

    def _loss(self, examples: Sequence[Any]) -> Tensor:
        with self.accelerator.autocast():
            total = self._objective.loss(self._unwrapped, examples)
        self._stop_unless_finite(total)
        return total

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        # The update that ruins the weights comes before the first loss that shows it.
        self._stop_unless_finite(*model.parameters())
        try:
            super()._save_checkpoint(model, trial)
        except Exception as error:  # torch, safetensors and tokenizers each have their own for a full disk
            shutil.rmtree(self._checkpoint(self.state.global_step), ignore_errors=True)
            raise GenError(
                f"cannot write a checkpoint to {self.args.output_dir} ({error}). Free some space and run the same "
                "command again: it goes on from the last whole checkpoint."
            ) from error

    def _checkpoint(self, step: int) -> Path:
        return Path(str(self.args.output_dir), f"checkpoint-{step}")

    def _stop_unless_finite(self, *tensors: Tensor) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise GenError(
                f"the loss turned NaN or infinite after step {self.state.global_step:,}, so training has stopped. Any "
                f"checkpoint in {self.args.output_dir} is from before that. Lower training.learning_rate "
                f"(now {self.args.learning_rate:g}) and train into a new output."
            )


def _prepared(model: Any, training: Training) -> Any:
    if training.freeze_embeddings:
        model.get_input_embeddings().requires_grad_(False)
    if training.gradient_checkpointing:
        # The encoder's alone: it has most of the tokens, and a decoder that recomputes cannot read a tree.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of a renaming in transformers 6
            model.get_encoder().gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    prepared = with_adapters(model, training.lora) if training.lora.r else model
    if training.freeze_layers:
        freeze_lowest_layers(model.get_encoder(), training.freeze_layers)
    return prepared


def _within_forward(model: Any, loss: Callable[[], Tensor]) -> Tensor:
    """A loss, computed inside one `forward` as DistributedDataParallel needs, whichever parts it calls."""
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
    callbacks: Any = saved.stateful_callbacks
    return bool(callbacks["TrainerControl"]["args"]["should_training_stop"])


class Progress(TrainerCallback):
    """A bar with the time left, and a line for each loss and evaluation."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar = progress("Training", state.max_steps, "step", done=state.global_step)

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any) -> None:
        logs, step = given["logs"], f"step {state.global_step:,} of {state.max_steps:,}"
        if "loss" in logs:
            log.info(f"{step}: loss {logs['loss']:.4f}")
        if "eval_loss" in logs:
            names = dict.fromkeys(["loss", args.metric_for_best_model])
            log.info(f"{step}: " + ", ".join(f"dev {name} {logs[f'eval_{name}']:.4g}" for name in names))
        if "train_runtime" in logs:
            log.info(f"{step}: done after {logs['train_runtime'] / 60:.1f} minutes.")

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._bar.close()


class SaveWhenEvaluated(TrainerCallback):
    """Saves at every evaluation, which may prove the best whether or not `save_steps` falls on it."""

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_save = True
