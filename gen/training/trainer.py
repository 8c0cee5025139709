"""transformers' Trainer with our order of examples, our loss and a stop for NaN."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import (
    DataCollatorForSeq2Seq,
    EarlyStoppingCallback,
    PreTrainedModel,
    PrinterCallback,
    TokenizersBackend,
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
from gen.training.callbacks import Progress, SaveWhenEvaluated
from gen.training.examples import Example
from gen.training.sampler import LengthSampler

_PADDING = -100


class GenTrainer(Trainer):
    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: TokenizersBackend,
        arguments: TrainingArguments,
        training: Training,
        train: Sequence[Example],
        dev: Sequence[Example],
        score_dev: Callable[[], dict[str, Any]],
    ) -> None:
        callbacks: list[TrainerCallback] = [Progress(), SaveWhenEvaluated()]
        if training.early_stopping_patience:
            callbacks.append(EarlyStoppingCallback(training.early_stopping_patience))
        super().__init__(
            model,
            arguments,
            DataCollatorForSeq2Seq(tokenizer, model, label_pad_token_id=_PADDING),
            train_dataset=train,
            eval_dataset=sorted(dev, key=_length) or None,
            processing_class=tokenizer,
            compute_loss_func=self._loss,
            callbacks=callbacks,
        )
        self.remove_callback(PrinterCallback)
        self._training, self._lengths, self._score_dev = training, list(map(_length, train)), score_dev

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

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        output = super().evaluation_loop(*args, **kwargs)
        if (name := self._training.metric_for_best_model) != "loss":
            return output._replace(metrics={**(output.metrics or {}), f"eval_{name}": self._score_dev()[name]})
        return output

    def _get_train_sampler(self, train_dataset: Any = None) -> LengthSampler:
        update_size = self._training.batch_size * self._training.gradient_accumulation_steps
        return LengthSampler(self._lengths, update_size, self.args.seed)

    def _loss(self, outputs: Any, labels: Tensor, num_items_in_batch: Tensor | None = None) -> Tensor:
        """The mean over all tokens of an update. The models' own loss would weigh each accumulated batch alike."""
        smoothing = self._training.label_smoothing_factor if torch.is_grad_enabled() else 0
        logits = outputs.logits.flatten(0, 1)  # (tokens, vocabulary)
        total = cross_entropy(
            logits, labels.flatten(), ignore_index=_PADDING, reduction="sum", label_smoothing=smoothing
        )
        self._stop_unless_finite(total)
        return total / (labels.ne(_PADDING).sum() if num_items_in_batch is None else num_items_in_batch)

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


def _length(example: Example) -> int:
    return len(example["input_ids"]) + len(example["labels"])
