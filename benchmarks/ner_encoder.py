"""A run on an encoder beside a tagger with the same encoder, frozen layers, learning rate, rows and words.

python benchmarks/ner_encoder.py configs/stockmark.yaml data/stockmark/test.jsonl 1400

The last argument is the tagger's steps. Choose as many as take the time that the run took.
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from measuring import timed
from ner_speed import rate
from tagger import Tagger
from transformers import set_seed

import gen
from gen.config.loading import load_config
from gen.hardware import has_bf16
from gen.metrics.spans import span_scores
from gen.reading.reader import Reader
from gen.tasks import task_for
from gen.training.freezing import freeze_lowest_layers
from templates.words import split_words

LEARNING_RATE = 5e-5


def predict(run: gen.Run, texts: Sequence[str]) -> object:
    return run.predict([{"text": text} for text in texts])


def main(config_file: str, test_file: str, steps: str) -> None:
    set_seed(0)
    config = load_config(config_file)
    reader = Reader(task_for(config))
    test = [row for _, row in reader.file(Path(test_file))]
    texts = [row.text for row in test]

    tagger = Tagger(config.model, partial(split_words, language=config.language))
    if frozen := config.training.freeze_layers:
        freeze_lowest_layers(tagger.model.base_model, frozen)
    learning_rate = config.training.learning_rate or LEARNING_RATE
    seconds, _ = timed(tagger.train, list(reader.split("train")), int(steps), learning_rate)
    tagger.model.to(torch.bfloat16 if has_bf16("cpu") else torch.float32)  # as the run chooses
    tagger_f1 = span_scores([row.marks() for row in test], tagger.find(texts))["f1"]

    run = gen.load(config.output)
    own_f1 = run.evaluate(row.model_dump() for row in test)["f1"]
    print("| | F1 | texts/s |\n| --- | --- | --- |")
    print(f"| `gen` | {own_f1:.1f} | {rate(partial(predict, run), texts):.1f} |")
    print(f"| tagger, trained for {seconds / 60:.0f} min | {tagger_f1:.1f} | {rate(tagger.find, texts):.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
