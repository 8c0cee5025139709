"""Runs the steps of a training in order.

Nothing is written until the config, the data and the model have been checked. With several processes, all of them run
the steps, but only the main one reads the data and writes the run.
"""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from gen.config.choices import Resolved
from gen.config.schema import Config
from gen.corpus.stored import save_corpus
from gen.datasets.splits import Splits
from gen.inference.evaluation import Predicted, summarise, tune, write_predictions
from gen.inference.predictor import Predictor
from gen.inference.run_folder import Origin, RunFolder, base_digest
from gen.inference.stored_task import save_fitted, save_measurements, stored_task
from gen.io.values import as_json
from gen.models import processes
from gen.models.backbone import Backbone, Saved
from gen.models.devices import pick_device
from gen.models.loading import load_model, load_model_config, load_tokenizer, save_model
from gen.models.memory import release_freed_memory, reusing_freed_memory
from gen.tasks.base import AnyTask
from gen.training.arguments import training_arguments
from gen.training.job import TrainingJob
from gen.training.model_card import model_card
from gen.training.plan import Plan, fitted_task
from gen.training.scoring import predicted, with_int8_tried
from gen.training.trainable import merged
from gen.training.trainer import GenTrainer
from gen.utils.console import Transcript, log

_MAX_LOGGED_CHARACTERS = 200  # of a chosen value


def train_run(job: TrainingJob, *, keep_predictions: bool = False) -> None:
    """Train, save and score a run. If its folder holds an interrupted job, go on from there."""
    config = job.resolved.config
    splits = job.splits
    folder = RunFolder(config.output)
    with processes.joined(config.device), Transcript() as transcript, ExitStack() as stack:
        origin = processes.run_on_main(lambda: _origin(splits))
        claim = folder.claimed(config, origin, needs_predictions=keep_predictions)
        stage = processes.run_on_main(lambda: stack.enter_context(claim))
        if stage == "scored":
            log.info(f"{folder.path} already holds this run, finished.")
            return
        for caution in job.resolved.cautions:
            log.warning(caution.message)
        items = processes.run_on_main(splits.scored_items)
        stack.enter_context(reusing_freed_memory(pick_device(config.device)))

        def start(scheduled: Resolved) -> None:
            folder.start(scheduled, origin)
            transcript.write_to(folder.log)

        if stage == "trained":
            log.info(f"{folder.path} already holds this run, but no scores for these rows.")
            task = stored_task(folder, config)
            items = dict(list(items.items())[-1:])  # only the last split: test, or dev if there is no test
            tokenizer = load_tokenizer(folder.path, config)
            model = load_model(folder.path, tokenizer, config, device=pick_device(config.device))
        else:
            tokenizer = load_tokenizer(config.model, config)
            task = processes.run_on_main(lambda: fitted_task(splits))
            model, task = _trained(Plan(task, tokenizer, job, items), start)
            gc.collect()  # the trainer is in reference cycles with the optimiser and the model that it trained
            release_freed_memory()
            processes.only_on_main(lambda: _save(task, model, tokenizer, splits, folder))
        predictor = Predictor(task, Backbone(model, tokenizer, Saved(folder.path, folder.weights_digest)), None)
        for split in items.values():
            predictor.check_readable(item.row for item in split)
        # This converts the model even if nothing is scored, so that its first job starts fast.
        _ = predictor.generator.choice
        if stage == "trained":
            scored = predicted(predictor, items)
        else:
            predictor, scored = with_int8_tried(predictor, items)
        is_new = stage == "untrained"
        processes.only_on_main(lambda: _finish(predictor.task, scored, splits, origin, is_new, keep_predictions))


def _origin(splits: Splits) -> Origin:
    """Return the digests of the data and the base model."""
    base = base_digest(splits.task.config.model)
    return Origin(data_digest=splits.digest, base_digest=base, test_digest=splits.test_digest)


def _trained(plan: Plan, start: Callable[[Resolved], None]) -> tuple[PreTrainedModel, AnyTask]:
    """Return the trained model, and its task with the steps that were taken. `start` is called after all checks."""
    folder = RunFolder(plan.config.output)
    checkpoint = processes.run_on_main(folder.last_checkpoint)
    planned = plan.schedule(done=int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0)
    config = planned.resolved.config
    deadline = plan.deadline(planned, folder.save_config)
    model_type = plan.predictor.generator.traits.model_type
    arguments = training_arguments(config, model_type, folder.checkpoints, len(plan.examples.all), bool(plan.dev))
    processes.only_on_main(lambda: start(planned.resolved))
    _log_choices(planned.resolved)
    if estimate := planned.estimate:
        log.info(f"Estimate: {estimate.minutes:g} minutes in all, and {estimate.memory_gb:g} GB of memory.")
    kept = None
    if arguments.max_steps:
        trainer = GenTrainer(plan, planned, arguments, deadline)
        kept = trainer.fit(checkpoint)
        if deadline:
            config = config.updated({"training.max_steps": trainer.state.max_steps})
        trainer.accelerator.free_memory()
        del trainer  # and its optimiser's memory
    return _read_afresh(config, plan.predictor.tokenizer, kept), plan.predictor.task.replaced(config=config)


def _log_choices(resolved: Resolved) -> None:
    """Log each value that the recipe chose, with its reason."""
    for key, choice in resolved.listed().items():
        value = as_json(choice["value"])
        shown = value if len(value) <= _MAX_LOGGED_CHARACTERS else f"{value[:_MAX_LOGGED_CHARACTERS]}..."
        log.info(f"Chose {key}={shown}. {choice['why']}")


def _read_afresh(config: Config, tokenizer: PreTrainedTokenizerBase, checkpoint: Path | None) -> PreTrainedModel:
    """Load the model again from its checkpoint, or the base model if there is none.

    The trained object cannot be used: it is wrapped for mixed precision, and may be past its best step.
    """
    device = pick_device(config.device)
    if checkpoint and config.training.lora.r:
        return merged(load_model(config.model, tokenizer, config, config.training.dropout, device), checkpoint)
    return load_model(checkpoint or config.model, tokenizer, config, device=device)


def _save(
    task: AnyTask, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, splits: Splits, folder: RunFolder
) -> None:
    """Write the model, the tokenizer, the task's fitted state and the retrieval index to the run folder."""
    with folder.writing():
        save_model(model, tokenizer, folder.path)
        save_fitted(task.fitted, folder)
        if splits.corpus and task.config.retrieval.k:
            save_corpus(splits.corpus, folder.index)


def _finish(
    task: AnyTask, scored: dict[str, Predicted], splits: Splits, origin: Origin, is_new: bool, keep_predictions: bool
) -> None:
    """Store the scores and mark the run as finished. A new run is first calibrated on dev."""
    folder = RunFolder(task.config.output)
    with folder.writing():
        before = {} if is_new else folder.read_metrics()
        if is_new:
            task, scored = tune(task, scored)
            save_measurements(task, folder)
        if keep_predictions or folder.predictions.exists():
            write_predictions(folder.predictions, scored.get("test") or scored["dev"], task.config.retrieval.k)
        metrics = before | {name: summarise(task, predicted) for name, predicted in scored.items()}
        if is_new or metrics != before:
            model_type = load_model_config(folder.path, task.config).model_type
            card = model_card(task, model_type, len(splits.rows.train), metrics, folder.index.exists())
            folder.save_metrics(metrics, card)
        folder.finish(origin)
    log.info(f"The run is in {folder.path}.")
