"""The steps of training, in order. Nothing is written until the config, the data and the model have passed.

Of several processes, all take the steps, and the main one alone reads the data and writes the run.
"""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from gen.config.schema import Config
from gen.config.sources import changed_keys
from gen.corpus.stored import save_corpus
from gen.datasets.splits import Splits
from gen.inference.evaluation import Predicted, summarise, tune, write_predictions
from gen.inference.fitted import fitted_task, save_fitted
from gen.inference.predictor import Predictor
from gen.inference.run_folder import Origin, RunFolder, Stage, base_digest
from gen.models import processes
from gen.models.backbone import Backbone, Saved
from gen.models.devices import pick_device
from gen.models.loading import load_model, load_model_config, load_tokenizer, save_model
from gen.models.memory import release_freed_memory, reusing_freed_memory
from gen.tasks.base import AnyTask, Fits
from gen.training.arguments import training_arguments
from gen.training.model_card import model_card
from gen.training.plan import Plan, resolved_config, trainable_task
from gen.training.recipe.choices import PlannedSplits
from gen.training.scoring import predicted, with_int8_tried
from gen.training.trainable import merged
from gen.training.trainer import GenTrainer
from gen.utils.console import Transcript, log


def train_run(splits: PlannedSplits, *, keep_predictions: bool = False) -> None:
    """Train, save and score a run, from wherever its folder says that an earlier job stopped."""
    given = splits.task.config
    folder = RunFolder(given.output)
    with processes.joined(given.device), Transcript() as transcript, ExitStack() as stack:
        config = processes.run_on_main(lambda: folder.as_begun(given, resolved_config(splits)))
        origin = processes.run_on_main(lambda: _origin(splits))
        claim = folder.claimed(config, origin, needs_predictions=keep_predictions)
        if (stage := processes.run_on_main(lambda: stack.enter_context(claim))) == "scored":
            log.info(f"{folder.path} already holds this run, finished.")
            return
        items = processes.run_on_main(splits.scored_items)
        stack.enter_context(reusing_freed_memory(pick_device(config.device)))

        def start() -> None:
            folder.start(task.config, origin, splits.recipe.reasons())
            transcript.write_to(folder.log)

        if stage == "trained":
            log.info(f"{folder.path} already holds this run, but no scores for these rows.")
            config = folder.tuned_config([f"trust_remote_code={config.trust_remote_code}"])
            task = fitted_task(folder, config)
            items, tokenizer = dict(list(items.items())[-1:]), load_tokenizer(folder.path, config)
            model = load_model(folder.path, tokenizer, config, device=pick_device(config.device))
        else:
            tokenizer = load_tokenizer(config.model, config)
            task = processes.run_on_main(lambda: trainable_task(config, splits))
            model = _trained(Plan(task, tokenizer, splits, items), splits, start)
            gc.collect()  # the trainer lies in cycles, with the optimiser and the model that it trained
            release_freed_memory()
            processes.only_on_main(lambda: _save(task, model, tokenizer, splits, folder))
        predictor = Predictor(task, Backbone(model, tokenizer, Saved(folder.path, folder.weights_digest)), None)
        for each in items.values():
            predictor.check_readable(item.row for item in each)
        # Converts the model even if nothing is scored, so that its first job starts fast.
        _ = predictor.generator.choice
        if stage == "trained":
            scored = predicted(predictor, items)
        else:
            predictor, scored = with_int8_tried(predictor, items)
        processes.only_on_main(
            lambda: _finish(predictor.task, scored, splits, origin, stage, keep_predictions, task.config)
        )


def _origin(splits: Splits) -> Origin:
    base = base_digest(splits.task.config.model)
    return Origin(data_digest=splits.digest, base_digest=base, test_digest=splits.test_digest)


def _trained(plan: Plan, splits: PlannedSplits, start: Callable[[], None]) -> PreTrainedModel:
    """The trained model. `start` is called once every check has passed."""
    folder, tokenizer, kept = RunFolder(plan.config.output), plan.predictor.tokenizer, None
    checkpoint = processes.run_on_main(folder.last_checkpoint)
    plan.settle(done=int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0)
    deadline, model_type = plan.deadline(folder.save_config), plan.predictor.model.config.model_type
    arguments = training_arguments(plan.config, model_type, folder.checkpoints, len(plan.examples.all), bool(plan.dev))
    processes.only_on_main(start)
    processes.only_on_main(lambda: splits.recipe.tell(plan.config))
    if plan.estimate:
        log.info(f"Estimate: {plan.estimate.minutes:g} minutes in all, and {plan.estimate.memory_gb:g} GB of memory.")
    if arguments.max_steps:
        trainer = GenTrainer(plan, arguments, deadline)
        kept = trainer.fit(checkpoint)
        if deadline:
            plan.predictor.task.config = plan.config.with_values("training", max_steps=trainer.state.max_steps)
        trainer.accelerator.free_memory()
        del trainer  # and its optimiser's memory
    return _read_afresh(plan.config, tokenizer, kept)


def _read_afresh(config: Config, tokenizer: PreTrainedTokenizerBase, checkpoint: Path | None) -> PreTrainedModel:
    """The model from its checkpoint. The trained object is wrapped for mixed precision, and past its best."""
    device = pick_device(config.device)
    if checkpoint and config.training.lora.r:
        return merged(load_model(config.model, tokenizer, config, config.training.dropout, device), checkpoint)
    return load_model(checkpoint or config.model, tokenizer, config, device=device)


def _save(
    task: AnyTask, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, splits: Splits, folder: RunFolder
) -> None:
    with folder.writing():
        save_model(model, tokenizer, folder.path)
        if isinstance(task, Fits):
            save_fitted(task.fitted, folder.fitted)
        if splits.corpus and task.config.retrieval.k:
            save_corpus(splits.corpus, folder.index)


def _finish(
    task: AnyTask,
    scored: dict[str, Predicted],
    splits: Splits,
    origin: Origin,
    stage: Stage,
    keep_predictions: bool,
    given: Config,
) -> None:
    folder = RunFolder(splits.task.config.output)
    with folder.writing():
        before = folder.read_metrics() if stage == "trained" else None
        if before is None:
            task, scored = tune(task, scored)
            if tuned := changed_keys(given, task.config):
                shown = (f"{key}={'true' if value is True else format(value, '.3g')}" for key, value in tuned.items())
                log.info(f"Tuned on dev: {', '.join(shown)}")
                folder.save_tuned(tuned)
        if keep_predictions or folder.predictions.exists():
            write_predictions(folder.predictions, scored.get("test") or scored["dev"], task.config.retrieval.k)
        metrics = (before or {}) | {name: summarise(task, predicted) for name, predicted in scored.items()}
        if metrics != before:
            folder.save_metrics(
                metrics,
                model_card(
                    task,
                    load_model_config(folder.path, task.config).model_type,
                    len(splits.rows.train),
                    metrics,
                    folder.index.exists(),
                ),
            )
        folder.finish(origin)
    log.info(f"The run is in {folder.path}.")
