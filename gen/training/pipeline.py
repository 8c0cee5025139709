"""Runs the steps of a training in order.

Nothing is written until the config, the data and the model have been checked. With several processes, all of them run
the steps, but only the main one reads the data and writes the run.
"""

import gc
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from gen.config.choices import Resolved
from gen.config.schema import Config
from gen.corpus.stored import save_corpus
from gen.datasets.splits import Splits
from gen.inference.evaluation import Predicted, dev_results, summarise, tune, write_predictions
from gen.inference.predictor import Predictor
from gen.inference.review import Reviewer
from gen.inference.run_folder import Origin, RunFolder, base_digest
from gen.inference.stored_task import save_dev_results, save_fitted, save_measurements, stored_task
from gen.io.values import as_json
from gen.metrics.review import DevResults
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
from gen.training.scoring import scored_in_time
from gen.training.start_weights import StartWeights
from gen.training.trainable import merged
from gen.training.trainer import GenTrainer
from gen.utils.console import Transcript, log

_MAX_LOGGED_CHARACTERS = 200  # of a chosen value
_SCORING_FRACTION = 0.9  # of the time that is left. Tuning and writing the scores take the rest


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

        last_split = next(reversed(items), None)  # test, or dev if there is no test
        whole_split = last_split if keep_predictions else None
        if stage == "trained":
            log.info(f"{folder.path} already holds this run, but no scores for these rows.")
            task = stored_task(folder, config)
            items = {name: split for name, split in items.items() if name == last_split}
            tokenizer = load_tokenizer(folder.path, config)
            model = load_model(folder.path, tokenizer, config, device=pick_device(config.device))
        else:
            tokenizer = load_tokenizer(config.model, config)
            task = processes.run_on_main(lambda: fitted_task(splits))
            if config.data.train:
                model, task = _trained(Plan(task, tokenizer, job, items, whole_split=whole_split), start)
            else:
                model = _reloaded(config, tokenizer, None)
                processes.only_on_main(lambda: start(job.resolved))
                _log_choices(job.resolved)
            gc.collect()  # the trainer is in reference cycles with the optimiser and the model that it trained
            release_freed_memory()
            processes.only_on_main(lambda: _save(task, model, tokenizer, splits, folder))
        predictor = Predictor(task, Backbone(model, tokenizer, Saved(folder.path, folder.weights_digest)), None)
        for split in items.values():
            predictor.check_readable(item.row for item in split)
        # This converts the model even if nothing is scored, so that its first job starts fast.
        _ = predictor.generator.choice
        if stage == "trained":
            scored = {name: predictor.predict(split, f"Scoring {name}") for name, split in items.items()}
        else:
            # A training that has resumed may have used up its time.
            seconds = max(job.seconds_left(), job.scoring_seconds() if job.has_begun else 0)
            predictor, scored = scored_in_time(predictor, items, _SCORING_FRACTION * seconds, whole_split)
        sizes = {name: len(split) for name, split in items.items()}
        finish = partial(_finish, predictor.task, scored, sizes, splits, origin)
        processes.only_on_main(lambda: finish(is_new=stage == "untrained", keep_predictions=keep_predictions))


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
    tokenizer = plan.predictor.tokenizer
    if not arguments.max_steps:
        return _reloaded(config, tokenizer, None), plan.predictor.task.replaced(config=config)
    weight = config.training.start_weight
    is_blended = config.training.head and (weight or (weight is None and plan.dev))
    start_weights = StartWeights.of_main_process(plan.predictor.model) if is_blended else None
    trainer = GenTrainer(plan, planned, arguments, deadline)
    kept = trainer.fit(checkpoint)
    if deadline:
        config = config.updated({"training.max_steps": trainer.state.max_steps})
    if start_weights and weight is None:
        weight = trainer.best_start_weight(start_weights, kept, plan.blending_items(planned))
        config = config.updated({"training.start_weight": weight})
        processes.only_on_main(lambda: folder.save_config(config))
    trainer.accelerator.free_memory()
    del trainer  # and its optimiser's memory
    model = _reloaded(config, tokenizer, kept)
    if start_weights and weight:
        start_weights.blend_into(model, weight)
    return model, plan.predictor.task.replaced(config=config)


def _log_choices(resolved: Resolved) -> None:
    """Log each value that the recipe chose, with its reason."""
    for key, choice in resolved.listed().items():
        value = as_json(choice["value"])
        shown = value if len(value) <= _MAX_LOGGED_CHARACTERS else f"{value[:_MAX_LOGGED_CHARACTERS]}..."
        log.info(f"Chose {key}={shown}. {choice['why']}")


def _reloaded(config: Config, tokenizer: PreTrainedTokenizerBase, checkpoint: Path | None) -> PreTrainedModel:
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


def _with_review(task: AnyTask, scored: dict[str, Predicted], *, is_fold: bool) -> dict[str, Predicted]:
    """Store the results that set the review threshold, and mark the scored rows if the config asks for review."""
    unseen = scored.get("test" if is_fold else "dev")
    results = dev_results(task, unseen, is_fold=is_fold) if unseen else DevResults()
    if unseen:
        save_dev_results(results, RunFolder(task.config.output))
    reviewer = Reviewer.of([task.replaced(dev_results=results)])
    if reviewer is None or is_fold:  # the folds get one threshold, when all have been trained
        return scored
    if reviewer.threshold is None:
        log.warning(f"Every row will need review, because {reviewer.reason}")
    else:
        log.info(f"A row needs review if its confidence is below {reviewer.threshold:.4g}.")
    return {name: predicted.reviewed(task, reviewer) for name, predicted in scored.items()}


def _finish(
    task: AnyTask,
    scored: dict[str, Predicted],
    sizes: Mapping[str, int],
    splits: Splits,
    origin: Origin,
    *,
    is_new: bool,
    keep_predictions: bool,
) -> None:
    """Store the scores and mark the run as finished. A new run is first calibrated on dev.

    `sizes` has the number of rows of each split, of which only a sample may have been scored.
    """
    folder = RunFolder(task.config.output)
    with folder.writing():
        before = {} if is_new else folder.read_metrics()
        if is_new:
            task, scored = tune(task, scored)
            save_measurements(task, folder)
            scored = _with_review(task, scored, is_fold=splits.rows.is_fold)
        if keep_predictions or folder.predictions.exists():
            write_predictions(folder.predictions, scored.get("test") or scored["dev"], task.config.retrieval.k)
        metrics = before | {name: summarise(task, predicted) for name, predicted in scored.items()}
        for name, size in sizes.items():
            if len(scored[name].items) < size:
                metrics[name]["sampled_from"] = size
        if is_new or metrics != before:
            model_type = load_model_config(folder.path, task.config).model_type
            card = model_card(task, model_type, len(splits.rows.train), metrics, folder.index.exists())
            folder.save_metrics(metrics, card)
        folder.finish(origin)
    log.info(f"The run is in {folder.path}.")
