"""The steps of training, in order. Nothing is written until the config, the data and the model have passed.

Of several processes, all take the steps, and the leader alone reads the data and writes the run.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, TokenizersBackend, set_seed

from gen import ranks
from gen.config.loading import ConfigSource, load_config, without_given_rows
from gen.config.schema import Config
from gen.console import Transcript, log
from gen.copying import CopyingModel
from gen.evaluation import Predicted, summarise, write_predictions
from gen.hardware import own_random_state, pick_device
from gen.model_card import model_card
from gen.models import load_model, load_model_config, load_tokenizer, save_model
from gen.prediction import Predictor
from gen.reading.reader import Reader
from gen.retrieving.stored import save_corpus
from gen.run_folder import Origin, RunFolder, Stage, base_digest
from gen.runs import Run, load
from gen.tasks import AnyTask, task_for
from gen.tasks.base import Item
from gen.training.arguments import training_arguments, with_model_defaults
from gen.training.examples import Examples, store_examples
from gen.training.lora import merged
from gen.training.splits import Splits
from gen.training.trainer import GenTrainer
from gen.training.tuning import score_checkpoint, tune


def train(config: ConfigSource, overrides: Iterable[str] = ()) -> Run:
    """Train from a YAML file or a mapping, or resume. Overrides are as on the command line: `["retrieval.k=0"]`."""
    settings, given = without_given_rows(config)
    checked = load_config(settings, overrides)
    with own_random_state():
        train_run(Splits(Reader(task_for(checked), given=given)))
    return load(checked.output, ["trust_remote_code=true"] * checked.trust_remote_code)


def train_run(splits: Splits, *, keep_predictions: bool = False) -> None:
    given = splits.task.config
    folder = RunFolder(given.output)
    with ranks.joined(given.device), Transcript() as transcript, ExitStack() as stack:
        config = ranks.by_leader(lambda: folder.as_begun(given, resolved_config(splits)))
        origin = ranks.by_leader(lambda: _origin(splits))
        claim = folder.claimed(config, origin, needs_predictions=keep_predictions)
        if (stage := ranks.by_leader(lambda: stack.enter_context(claim))) == "scored":
            log.info(f"{folder.path} already holds this run, finished.")
            return
        splits.task = task = task_for(config)
        items = ranks.by_leader(splits.scored_items)
        if stage == "trained":
            log.info(f"{folder.path} already holds this run, but no scores for these rows.")
            task = task_for(folder.tuned_config(["trust_remote_code=true"] * config.trust_remote_code))
            items = dict(list(items.items())[-1:])
            tokenizer = load_tokenizer(folder.path, task.config)
            model = load_model(folder.path, tokenizer, task.config, device=pick_device(config.device))
        else:
            tokenizer = load_tokenizer(config.model, config)
            model = _trained(task, tokenizer, splits, items, folder, origin, transcript)
            ranks.leader_alone(lambda: _save(model, tokenizer, splits, folder))
        predictor = Predictor(task, model, tokenizer, None, folder.weights_digest)
        for each in items.values():
            predictor.check_readable(item.row for item in each)
        scored = {name: predictor.predict(each, f"Scoring {name}") for name, each in items.items()}
        ranks.leader_alone(lambda: _finish(task, scored, splits, folder, origin, stage, keep_predictions))


def resolved_config(splits: Splits) -> Config:
    """With what the rows and the model decide."""
    config = splits.task.resolved(splits.rows.train)
    if (earlier := RunFolder(config.model)).exists():
        earlier.check_finished()
    return with_model_defaults(config, load_model_config(config.model, config))


def _origin(splits: Splits) -> Origin:
    base = base_digest(splits.task.config.model)
    return Origin(data_digest=splits.digest, base_digest=base, test_digest=splits.test_digest)


def _trained(
    task: AnyTask,
    tokenizer: TokenizersBackend,
    splits: Splits,
    scored: dict[str, list[Item[Any]]],
    folder: RunFolder,
    origin: Origin,
    transcript: Transcript,
) -> PreTrainedModel:
    config, dev = task.config, scored.get("dev", [])
    set_seed(config.seed)
    predictor = Predictor(task, load_model(config.model, tokenizer, config, config.training.dropout), tokenizer, None)
    objective = task.objective(predictor.generator)
    train = Examples(ranks.by_leader(lambda: store_examples(splits, objective, predictor.generator, config)), objective)
    for items in scored.values():
        predictor.check_readable(item.row for item in items)
    dev_examples = ranks.by_leader(lambda: list(objective.examples(dev, "dev")) if dev else [])
    if isinstance(predictor.model, CopyingModel):
        predictor.model.extend_vocabulary(objective.written_tokens(train.all))
    model_type = predictor.model.config.model_type
    arguments = training_arguments(config, model_type, folder.checkpoints, len(train.all), bool(dev_examples))

    ranks.leader_alone(lambda: folder.start(config, origin))
    if ranks.is_leader():
        transcript.write_to(folder.log)
    kept = None
    if arguments.max_steps:
        score_dev = partial(score_checkpoint, predictor, dev)
        trainer = GenTrainer(predictor, objective, arguments, train, dev_examples, score_dev)
        kept = trainer.fit(ranks.by_leader(folder.last_checkpoint))
        trainer.accelerator.free_memory()
        del trainer  # and its optimiser's memory
    return _read_afresh(config, tokenizer, kept)


def _read_afresh(config: Config, tokenizer: TokenizersBackend, checkpoint: Path | None) -> PreTrainedModel:
    """The trained object is wrapped for mixed precision, and may be past its best step."""
    device = pick_device(config.device)
    if checkpoint and config.training.lora.r:
        return merged(load_model(config.model, tokenizer, config, config.training.dropout, device), checkpoint)
    return load_model(checkpoint or config.model, tokenizer, config, device=device)


def _save(model: PreTrainedModel, tokenizer: TokenizersBackend, splits: Splits, folder: RunFolder) -> None:
    with folder.writing():
        save_model(model, tokenizer, folder.path)
        if splits.corpus and splits.task.config.retrieval.k:
            save_corpus(splits.corpus, folder.index)


def _finish(
    task: AnyTask,
    scored: dict[str, Predicted],
    splits: Splits,
    folder: RunFolder,
    origin: Origin,
    stage: Stage,
    keep_predictions: bool,
) -> None:
    with folder.writing():
        before = folder.read_metrics() if stage == "trained" else None
        if before is None:
            task, scored = tune(task, scored, folder)
        if keep_predictions or folder.predictions.exists():
            write_predictions(folder.predictions, scored.get("test") or scored["dev"], task.config.retrieval.k)
        metrics = (before or {}) | {name: summarise(task, predicted) for name, predicted in scored.items()}
        if metrics != before:
            folder.save_metrics(metrics, model_card(task, len(splits.rows.train), metrics, folder.index.exists()))
        folder.finish(origin)
    log.info(f"The run is in {folder.path}.")
