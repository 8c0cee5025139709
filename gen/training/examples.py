"""The training examples: tokenised once, kept in the cache, and mapped from there."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gen.cache import cached
from gen.config.schema import Config
from gen.console import Transcript, log
from gen.decoding import Generator
from gen.errors import GenError
from gen.spool import open_spool, write_spool
from gen.training.objective import Objective
from gen.training.splits import Splits

_NO_BEARING = {"output", "device", "training", "decoding"}


class Examples:
    def __init__(self, folder: Path, objective: Objective[Any]) -> None:
        if not folder.is_dir():
            raise GenError(f"this machine cannot see {folder}. Set GEN_CACHE to a folder that all machines share.")
        self.all = open_spool(folder / "examples.arrow", objective.example_type)
        self.lengths = np.load(folder / "lengths.npy")
        if not self.all:
            raise GenError("data.train has nothing to learn from: all its texts are empty. Check data.fields.")


def store_examples(splits: Splits, objective: Objective[Any], generator: Generator, config: Config) -> Path:
    """What was said about them is kept too, and is said again when they are used again."""
    lengths = list[int]()

    def measured() -> Iterator[Any]:
        for example in objective.examples(splits.training_items(), "train"):
            lengths.append(objective.length(example))
            yield example

    def fill(folder: Path) -> None:
        with Transcript() as transcript:
            write_spool(folder / "examples.arrow", objective.example_type, measured())
        np.save(folder / "lengths.npy", np.array(lengths, dtype=np.int32))
        (folder / "messages.json").write_text(json.dumps([[each.levelno, each.msg] for each in transcript.buffer]))

    model = [generator.model.config.to_json_string(), generator.tokenizer.backend_tokenizer.to_str()]
    settings = config.model_dump(mode="json", exclude=_NO_BEARING)
    folder, is_new = cached("examples", [settings, splits.identity, model], fill)
    if not is_new:
        log.info(f"The training examples are read from {folder}.")
        for level, message in json.loads((folder / "messages.json").read_bytes()):
            log.log(level, message)
    return folder
