"""The steps of training, in order. Nothing is written until the config, the data and the model have passed.

Of several processes, all take the steps, and the main one alone reads the data and writes the run.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random

from transformers import PreTrainedModel, PreTrainedTokenizerBase, set_seed

from gen.config.schema import Config
from gen.config.sources import ConfigSource, changed_keys
from gen.copying import CopyingModel
from gen.corpus.stored import save_corpus
from gen.datasets.reader import RowReader
from gen.datasets.splits import ScoredItems, Splits
from gen.inference.evaluation import Predicted, summarise, tune, write_predictions
from gen.inference.fitted import fitted_task, save_fitted
from gen.inference.predictor import Predictor
from gen.inference.run import Run, load
from gen.inference.run_folder import Origin, RunFolder, Stage, base_digest
from gen.io.objects import Rows, holds_rows
from gen.models import processes
from gen.models.devices import own_random_state, pick_device
from gen.models.loading import load_model, load_model_config, load_tokenizer, save_model
from gen.models.tokenization import whitespace_rules
from gen.models.vocabulary import missing_characters, whitespace_for
from gen.tasks.base import AnyTask, Extends, Fits
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.tasks.rows import Row
from gen.training.arguments import training_arguments, with_model_defaults
from gen.training.examples import Examples, store_examples
from gen.training.model_card import model_card
from gen.training.trainable import merged
from gen.training.trainer import GenTrainer
from gen.utils.console import Transcript, counted, log

_STANDARDISING_EXAMPLES = 64


def train(config: ConfigSource, overrides: Iterable[str] = ()) -> Run:
    """Train from a YAML file or a mapping, or resume. Overrides are as on the command line: `["retrieval.k=0"]`."""
    settings, given = _without_given_rows(config)
    checked = load_config(settings, overrides)
    with own_random_state():
        train_run(RunFolder(checked.output).splits(RowReader(task_for(checked), given=given)))
    return load(checked.output, [f"trust_remote_code={checked.trust_remote_code}"])


def train_run(splits: Splits, *, keep_predictions: bool = False) -> None:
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

        def start() -> None:
            folder.start(config, origin)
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
            model = _trained(task, tokenizer, splits, items, start)
            processes.only_on_main(lambda: _save(task, model, tokenizer, splits, folder))
        predictor = Predictor(task, model, tokenizer, None, folder.weights_digest)
        for each in items.values():
            predictor.check_readable(item.row for item in each)
        scored = {name: predictor.predict(each, f"Scoring {name}") for name, each in items.items()}
        processes.only_on_main(lambda: _finish(predictor.task, scored, splits, origin, stage, keep_predictions))


def resolved_config(splits: Splits) -> Config:
    """The config with what the rows and the model decide."""
    config = splits.task.resolved(splits.rows.train)
    if (earlier := RunFolder(config.model)).exists():
        earlier.check_finished()
    config = with_model_defaults(config, load_model_config(config.model, config))
    return _with_tokenization(config, splits.rows.train) if config.generates else config


def trainable_task(config: Config, splits: Splits) -> AnyTask:
    """The task, with what it fits to the training rows and to the others that it retrieves from."""
    if added := config.tokenizer.added_characters:
        log.info(
            f"The tokenizer of {config.model} gets {counted(len(added), 'new character[|s]')}: {reprlib.repr(added)}."
        )
    if isinstance(task := task_for(config), Fits):
        task.fitted = task.fit(splits.training_items())
        if isinstance(task, Extends) and splits.corpus and config.retrieval.corpus:
            task.fitted = task.extended(splits.corpus.documents)
    return task


def _with_tokenization(config: Config, rows: Sequence[Row]) -> Config:
    """The config with a `tokenizer` section under which the targets come back whole."""
    if config.tokenizer.whitespace is None:
        config = config.with_values("tokenizer", whitespace=whitespace_for(row.gold_text() for row in rows))
    if config.tokenizer.added_characters is not None:
        return config
    (as_source, as_target), tokenizer = whitespace_rules(config), load_tokenizer(config.model, config)
    sources = (as_source(text) for row in rows for text in row.input_texts().values())
    missing = missing_characters(tokenizer, sources, (as_target(row.gold_text()) for row in rows))
    return config.with_values("tokenizer", added_characters=missing)


def _without_given_rows(source: ConfigSource) -> tuple[ConfigSource, dict[Path, Rows]]:
    """A config in which a name stands for any rows that were given in place of files, and those rows."""
    if not (isinstance(source, Mapping) and isinstance(data := source.get("data"), Mapping)):
        return source, {}
    names = {key: f"<{key} rows>" for key in ("train", "dev", "test") if holds_rows(data.get(key))}
    return {**source, "data": {**data, **names}}, {Path(name): data[key] for key, name in names.items()}


def _origin(splits: Splits) -> Origin:
    base = base_digest(splits.task.config.model)
    return Origin(data_digest=splits.digest, base_digest=base, test_digest=splits.test_digest)


def _trained(
    task: AnyTask, tokenizer: PreTrainedTokenizerBase, splits: Splits, scored: ScoredItems, start: Callable[[], None]
) -> PreTrainedModel:
    """The trained model. `start` is called once every check has passed."""
    config, dev, folder = task.config, scored.get("dev", []), RunFolder(task.config.output)
    set_seed(config.seed)
    predictor = Predictor(task, load_model(config.model, tokenizer, config, config.training.dropout), tokenizer, None)
    objective = task.objective(predictor.generator)
    stored = processes.run_on_main(lambda: store_examples(splits, objective, predictor.generator, task))
    train = Examples(stored, objective)
    for items in scored.values():
        predictor.check_readable(item.row for item in items)
    dev_examples = processes.run_on_main(lambda: list(objective.examples(dev, "dev")) if dev else [])
    if isinstance(predictor.model, CopyingModel):
        predictor.model.extend_vocabulary(objective.written_tokens(train.all))
        if config.training.standardise_encoder:
            sample = Random(config.seed).sample(train.all, min(len(train.all), _STANDARDISING_EXAMPLES))
            predictor.model.fit_standardisation(map(objective.source_ids, sample))
    model_type = predictor.model.config.model_type
    arguments = training_arguments(config, model_type, folder.checkpoints, len(train.all), bool(dev_examples))

    processes.only_on_main(start)
    kept = None
    if arguments.max_steps:
        trainer = GenTrainer(predictor, objective, arguments, train, dev_examples, dev)
        kept = trainer.fit(processes.run_on_main(folder.last_checkpoint))
        trainer.accelerator.free_memory()
        del trainer  # and its optimiser's memory
    return _read_afresh(config, tokenizer, kept)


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
        if splits.corpus and splits.task.config.retrieval.k:
            save_corpus(splits.corpus, folder.index)


def _finish(
    task: AnyTask, scored: dict[str, Predicted], splits: Splits, origin: Origin, stage: Stage, keep_predictions: bool
) -> None:
    folder = RunFolder(splits.task.config.output)
    with folder.writing():
        before = folder.read_metrics() if stage == "trained" else None
        if before is None:
            given, (task, scored) = task.config, tune(task, scored)
            if tuned := changed_keys(given, task.config):
                log.info("Tuned on dev: " + ", ".join(f"{key}={value:.3g}" for key, value in tuned.items()))
                folder.save_tuned(tuned)
        if keep_predictions or folder.predictions.exists():
            write_predictions(folder.predictions, scored.get("test") or scored["dev"], task.config.retrieval.k)
        metrics = (before or {}) | {name: summarise(task, predicted) for name, predicted in scored.items()}
        if metrics != before:
            folder.save_metrics(metrics, model_card(task, len(splits.rows.train), metrics, folder.index.exists()))
        folder.finish(origin)
    log.info(f"The run is in {folder.path}.")
