"""Tokenises the training examples once, memory-maps them from the cache, and chooses their order."""

import json
import random
from collections.abc import Iterator, Sequence
from inspect import getfile
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from gen.datasets.splits import Splits
from gen.decoding.generator import Generator
from gen.errors import GenError
from gen.models.tokenization import tokenizer_state
from gen.tasks.base import AnyTask, Objective
from gen.types import Item
from gen.utils.cache import cached
from gen.utils.console import Transcript, log
from gen.utils.sequences import LazySequence, in_chunks, open_arrow, write_arrow

_EXCLUDED_FROM_CACHE_KEY = {"output", "device", "training", "decoding"}
_UPDATES_PER_POOL = 50  # the examples of this many updates are sorted by length together


class Examples:
    """Opens the tokenised training examples and their lengths in a cache folder."""

    def __init__(self, folder: Path, objective: Objective[Any]) -> None:
        if not folder.is_dir():
            raise GenError(f"this machine cannot see {folder}. Set GEN_CACHE to a folder that all machines share.")
        self.all = open_arrow(folder / "examples.arrow", objective.example_type)
        self.lengths = np.load(folder / "lengths.npy")
        if not self.all:
            raise GenError("data.train has nothing to learn from: all its texts are empty. Check data.fields.")


def trained_items(splits: Splits) -> Sequence[Item[Any]]:
    """Return the items that the weights are trained on: all training items, or a sample of `training.max_rows`."""
    items = splits.training_items()
    count = splits.config.training.max_rows
    if not count or count >= len(items):
        return items
    sample = random.Random(splits.config.seed).sample(range(len(items)), count)
    return LazySequence(sorted(sample), items.__getitem__)


def store_examples(splits: Splits, objective: Objective[Any], generator: Generator, task: AnyTask) -> Path:
    """Return the cache folder of the training examples, and tokenise them if it is new.

    The messages that were logged meanwhile are stored too, and are logged again when the folder is reused.
    """
    lengths = list[int]()

    def measured() -> Iterator[Any]:
        for example in objective.examples(trained_items(splits), "train"):
            lengths.append(objective.length(example))
            yield example

    def fill(folder: Path) -> None:
        with Transcript() as transcript:
            write_arrow(folder / "examples.arrow", objective.example_type, measured())
        np.save(folder / "lengths.npy", np.array(lengths, dtype=np.int32))
        messages = [[record.levelno, record.msg] for record in transcript.buffer]
        (folder / "messages.json").write_text(json.dumps(messages))

    model = [generator.backbone.model.config.to_json_string(), tokenizer_state(generator.backbone.tokenizer)]
    code = Path(getfile(type(splits.task))).read_text(encoding="utf-8")  # a task may come from another package
    settings = task.config.model_dump(mode="json", exclude=_EXCLUDED_FROM_CACHE_KEY)
    fitted = task.fitted and task.fitted.model_dump(mode="json")
    max_rows = task.config.training.max_rows
    folder, is_new = cached("examples", [settings, max_rows, fitted, splits.identity, model, code], fill)
    if not is_new:
        log.info(f"The training examples are read from {folder}.")
        for level, message in json.loads((folder / "messages.json").read_bytes()):
            log.log(level, message)
    return folder


def in_parts(batch: Sequence[Any], objective: Objective[Any], tokens: float) -> Iterator[Sequence[Any]]:
    """Split a batch into parts of at most `tokens` tokens, padding included. A part has at least one example."""
    longest = max(*map(objective.length, batch), 1)
    size = min(tokens / longest, len(batch))
    return in_chunks(batch, max(int(size), 1))


class LengthSampler(Sampler[int]):
    """Orders the examples into random batches of similar length.

    The order follows from the seed and the epoch alone, so a resumed run sees the same one. It is made for whole
    updates, so a batch of 8 holds the same examples as two accumulated batches of 4.
    """

    def __init__(self, lengths: Sequence[int], update_size: int, seed: int) -> None:
        self._lengths = lengths
        self._size = update_size
        self._seed = seed
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[int]:
        rng = random.Random(f"{self._seed}/{self._epoch}")
        order = rng.sample(range(len(self)), len(self))
        full_end = len(order) - len(order) % self._size
        chunks = in_chunks(order[:full_end], self._size * _UPDATES_PER_POOL)
        pools = (sorted(chunk, key=self._lengths.__getitem__) for chunk in chunks)
        updates = [update for pool in pools for update in in_chunks(pool, self._size)]
        rng.shuffle(updates)
        return (position for update in [*updates, order[full_end:]] for position in update)
