"""The steps of training, in order. Nothing is written until the config, the data and the model have passed."""

from collections.abc import Iterable
from pathlib import Path

from transformers import set_seed

from gen.config.loading import ConfigSource, load_config
from gen.config.schema import Config
from gen.console import Transcript, log
from gen.copying import CopyingModel
from gen.errors import GenError
from gen.evaluation import Predicted, summarise, write_predictions
from gen.models import load_model, load_model_config, load_tokenizer, save_model
from gen.prediction import Predictor
from gen.retrieving.stored import save_corpus
from gen.run_folder import RunFolder
from gen.runs import Run, load
from gen.tasks import AnyTask, task_for
from gen.training.arguments import training_arguments, with_model_defaults
from gen.training.splits import Splits
from gen.training.trainer import GenTrainer


def train(config: ConfigSource, overrides: Iterable[str] = ()) -> Run:
    """Train from a YAML file or a mapping, or resume. Overrides are as on the command line: `["retrieval.k=0"]`."""
    checked = load_config(config, overrides)
    train_run(checked)
    return load(checked.output)


def train_run(config: Config, *, keep_predictions: bool = False) -> None:
    splits = Splits(task_for(config))
    if (earlier := RunFolder(config.model)).exists():
        earlier.check_finished()
    config = with_model_defaults(task_for(config).resolved(splits.rows), load_model_config(config.model))
    folder = RunFolder(config.output)
    if folder.holds_finished(config, splits.digest):
        log.info(f"{folder.path} already holds this run, finished.")
        return
    with Transcript() as transcript:
        task = task_for(config)
        task, scored = _tune(task, _train(task, splits, folder, transcript), folder)
        if keep_predictions:
            write_predictions(folder.predictions, scored.get("test") or scored["dev"])
        folder.finish({name: summarise(task, predicted) for name, predicted in scored.items()})
        log.info(f"The run is in {folder.path}.")


def _train(task: AnyTask, splits: Splits, folder: RunFolder, transcript: Transcript) -> dict[str, Predicted]:
    """Gives the predictions for dev and test."""
    config = task.config
    tokenizer = load_tokenizer(config.model, config)
    train, dev, test = splits.items()
    corpus = splits.corpus
    set_seed(config.seed)
    predictor = Predictor(task, load_model(config.model, tokenizer, config.training.dropout), tokenizer, corpus)
    objective = task.objective(predictor.generator)
    examples = objective.examples(train, "train"), objective.examples(dev, "dev") if dev else []
    if not examples[0]:
        raise GenError("data.train has nothing to learn from: all its texts are empty. Check data.fields.")
    if isinstance(predictor.model, CopyingModel):
        predictor.model.extend_vocabulary(objective.written_tokens(examples[0]))
    model_type = predictor.model.config.model_type
    arguments = training_arguments(config, model_type, folder.checkpoints, len(examples[0]), bool(examples[1]))

    folder.start(config, splits.digest)
    transcript.write_to(folder.log)
    kept: str | Path = config.model
    if arguments.max_steps:
        trainer = GenTrainer(predictor, objective, arguments, *examples, lambda: predictor.evaluate(dev))
        kept = trainer.fit(folder.last_checkpoint())
        del trainer  # and its optimiser's memory

    # Read afresh: the trained object is wrapped for mixed precision, and may be past its best step.
    model = load_model(kept, tokenizer, device=arguments.device.type)
    predictor = Predictor(task, model, tokenizer, corpus, folder.weights_digest)
    save_model(predictor.model, tokenizer, folder.path)
    if corpus:
        save_corpus(corpus, folder.index)
    named = {name: items for name, items in (("dev", dev), ("test", test)) if items}
    return {name: predictor.predict(items, f"Scoring {name}") for name, items in named.items()}


def _tune(task: AnyTask, scored: dict[str, Predicted], folder: RunFolder) -> tuple[AnyTask, dict[str, Predicted]]:
    """The task with the settings that dev settles, and the predictions under those."""
    if not ((dev := scored.get("dev")) and (tuned := task.tuned(dev.rows, dev.evidence))):
        return task, scored
    log.info("Tuned on dev: " + ", ".join(f"{key}={value:.3g}" for key, value in tuned.items()))
    folder.save_tuned(tuned)
    task = task_for(folder.tuned_config())
    decided = {name: list(map(task.decide, each.rows, each.evidence)) for name, each in scored.items()}
    return task, {name: each._replace(predictions=decided[name]) for name, each in scored.items()}
