"""Entities or answers beside the usual head, each trained for the same time with the same frozen layers and rows.

python benchmarks/spans.py configs/stockmark.yaml data/stockmark/test.jsonl 10

The third argument is the minutes, and further ones are overrides. `--side gen` and `--side head` can run side by side.
"""

import argparse
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from measuring import timed
from reader_head import ReaderHead
from tagger import WARM_UP, Tagger
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments, set_seed

import gen
from gen.config.schema import Config
from gen.datasets.reader import RowReader
from gen.models.devices import has_bf16
from gen.tasks.loading import load_config
from gen.tasks.ner.rows import EntitySpan
from gen.tasks.registry import task_for
from gen.training.trainable import freeze_lowest_layers
from templates.text.words import split_words

MORE_STEPS_THAN_FIT = 1_000_000
NEAR = (0.7, 0.9)  # the scores that count as near 0.8


class OnTheClock(TrainerCallback):
    """Warms up, decays and stops by the time that has passed, since the number of steps that fit is not known."""

    def __init__(self, minutes: float) -> None:
        self._seconds, self.steps = 60 * minutes, 0

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._start = time.monotonic()

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        used = min((time.monotonic() - self._start) / self._seconds, 1)
        for group in parts["optimizer"].param_groups:
            group["lr"] = group["initial_lr"] * min(used / WARM_UP, (1 - used) / (1 - WARM_UP))
        control.should_training_stop = control.should_save = used == 1
        self.steps += 1


def by_head(
    config: Config, test: Sequence[Any], clock: OnTheClock, encoder: str, rate: float
) -> tuple[float, list[Any]]:
    set_seed(config.seed)
    rows = list(RowReader(task_for(config)).split("train"))
    head = (
        Tagger(encoder, partial(split_words, language=config.language))
        if config.task == "ner"
        else ReaderHead(encoder, config)
    )
    for module in head.model.modules():
        if isinstance(module, torch.nn.Dropout) and config.training.dropout is not None:
            module.p = config.training.dropout
    if frozen := config.training.freeze_layers:
        freeze_lowest_layers(head.model.base_model, frozen)
    head.train(rows, MORE_STEPS_THAN_FIT, rate, clock)
    head.model.to(torch.bfloat16 if has_bf16("cpu") else torch.float32)  # as a run chooses
    if isinstance(head, ReaderHead):
        return timed(head.answers, test)
    seconds, found = timed(head.find, [row.text for row in test])
    return seconds, [list(map(EntitySpan.model_validate, each)) for each in found]


def by_gen(path: str, overrides: list[str], test: Sequence[Any], clock: OnTheClock) -> tuple[float, list[Any]]:
    """Dev is scored only at the end, where it calibrates the scores."""
    never = (f"training.{key}={MORE_STEPS_THAN_FIT}" for key in ("max_steps", "eval_steps", "save_steps"))
    with patch("gen.training.trainer.SaveWhenEvaluated", lambda: clock):
        predictor = gen.train(path, [*overrides, *never])._predictor
    seconds, predicted = timed(predictor.predict, predictor.items(test))
    return seconds, list(predicted.predictions)


def near_a_score(test: Sequence[Any], predictions: Sequence[list[EntitySpan]]) -> str:
    right = [
        each.stripped(row.text) in row.gold_spans()
        for row, own in zip(test, predictions, strict=True)
        for each in own
        if NEAR[0] <= (each.score or 0) <= NEAR[1]
    ]
    return (
        f"; {sum(right) / len(right):.0%} of the {len(right)} with a score of {NEAR[0]} to {NEAR[1]} are right"
        if right
        else ""
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "test", "minutes"):
        parser.add_argument(name)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--side", choices=["gen", "head"])
    parser.add_argument("--encoder", help="of the head; by default the config's model")
    parser.add_argument("--rate", type=float, default=1e-4, help="the head's learning rate")
    given = parser.parse_intermixed_args()
    task = task_for(config := load_config(given.config, given.overrides))
    test = [row for _, row in RowReader(task).file(Path(given.test))]
    for side in [given.side] if given.side else ["gen", "head"]:
        clock = OnTheClock(float(given.minutes))
        if side == "gen":
            seconds, predictions = by_gen(given.config, given.overrides, test, clock)
        else:
            seconds, predictions = by_head(config, test, clock, given.encoder or config.model, given.rate)
        f1, near = (
            task.metric().evaluate(test, predictions)["f1"],
            near_a_score(test, predictions) if config.task == "ner" else "",
        )
        print(f"{side}: F1 {f1:.1f} after {clock.steps:,} steps, at {len(test) / seconds:.1f} rows/s{near}", flush=True)


if __name__ == "__main__":
    main()
