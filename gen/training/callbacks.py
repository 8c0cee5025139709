"""What happens between training steps."""

from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from gen.console import log, progress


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
    """Any evaluation may prove the best, whether or not `save_steps` falls on it."""

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_save = True
