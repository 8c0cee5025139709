"""A run on an encoder beside a tagger with the same encoder, frozen layers, learning rate, rows and words.

python benchmarks/ner_encoder.py configs/stockmark.yaml data/stockmark/test.jsonl 56

The third argument is the minutes that the tagger trains for: as many as the run took. Further ones are overrides.
"""

import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from ner_speed import rate
from tagger import WARM_UP, Tagger
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments, set_seed

import gen
from gen.datasets.reader import RowReader
from gen.metrics.labels import SpanF1
from gen.models.devices import has_bf16
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.training.trainable import freeze_lowest_layers
from templates.text.words import split_words

LEARNING_RATE, MORE_STEPS_THAN_FIT = 5e-5, 1_000_000


class OnTheClock(TrainerCallback):
    """Warms up, decays and stops by the time that has passed, since the number of steps that fit is not known."""

    def __init__(self, minutes: float) -> None:
        self._start, self._seconds = time.monotonic(), 60 * minutes
        self.steps = 0

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        used = min((time.monotonic() - self._start) / self._seconds, 1)
        for group in parts["optimizer"].param_groups:
            group["lr"] = args.learning_rate * min(used / WARM_UP, (1 - used) / (1 - WARM_UP))
        control.should_training_stop = used == 1
        self.steps += 1


def predict(run: gen.Run, texts: Sequence[str]) -> object:
    return run.predict([{"text": text} for text in texts])


def main(config_file: str, test_file: str, minutes: str, *overrides: str) -> None:
    set_seed(0)
    config = load_config(config_file, overrides)
    reader = RowReader(task_for(config))
    test = [row for _, row in reader.file(Path(test_file))]
    texts = [row.text for row in test]

    tagger = Tagger(config.model, partial(split_words, language=config.language))
    if frozen := config.training.freeze_layers:
        freeze_lowest_layers(tagger.model.base_model, frozen)
    learning_rate = config.training.learning_rate or LEARNING_RATE
    rows = list(reader.split("train"))
    clock = OnTheClock(float(minutes))
    tagger.train(rows, MORE_STEPS_THAN_FIT, learning_rate, clock)
    tagger.model.to(torch.bfloat16 if has_bf16("cpu") else torch.float32)  # as the run chooses
    tagger_f1 = SpanF1().evaluate([row.gold_spans() for row in test], tagger.find(texts))["f1"]
    print("| | F1 | texts/s |\n| --- | --- | --- |")
    print(f"| tagger, after {clock.steps:,} steps | {tagger_f1:.1f} | {rate(tagger.find, texts):.1f} |", flush=True)

    run = gen.load(config.output)
    own_f1 = run.evaluate(row.model_dump() for row in test)["f1"]
    print(f"| `gen` | {own_f1:.1f} | {rate(partial(predict, run), texts):.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
