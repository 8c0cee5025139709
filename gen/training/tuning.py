"""What the dev rows settle, such as a threshold, put to use."""

from collections.abc import Sequence
from typing import Any

from gen.config.loading import load_config
from gen.console import captured, log
from gen.evaluation import Predicted
from gen.prediction import Predictor
from gen.run_folder import RunFolder
from gen.tasks import AnyTask, task_for
from gen.tasks.base import Item, Metrics


def tune(task: AnyTask, scored: dict[str, Predicted], folder: RunFolder) -> tuple[AnyTask, dict[str, Predicted]]:
    """The task with the settings that dev settles, and the predictions under those."""
    if not ((dev := scored.get("dev")) and (tuned := task.tuned(dev.rows, dev.evidence))):
        return task, scored
    log.info("Tuned on dev: " + ", ".join(f"{key}={value:.3g}" for key, value in tuned.items()))
    folder.save_tuned(tuned)
    task = task_for(folder.tuned_config())
    return task, {name: _decided(task, each) for name, each in scored.items()}


def score_checkpoint(predictor: Predictor, items: Sequence[Item[Any]]) -> Metrics:
    """Tuned as the finished run would be. Or else the best is the one that the default threshold happens to suit."""
    task, dev = predictor.task, predictor.predict(items)
    with captured():  # its warnings are for the finished run
        tuned = task.tuned(dev.rows, dev.evidence)
    if tuned:
        settings = task.config.model_dump(mode="json")
        task = task_for(load_config(settings, [f"{key}={value}" for key, value in tuned.items()]))
        dev = _decided(task, dev)
    return task.score(dev.rows, dev.predictions)


def _decided(task: AnyTask, predicted: Predicted) -> Predicted:
    return predicted._replace(predictions=list(map(task.decide, predicted.rows, predicted.evidence)))
