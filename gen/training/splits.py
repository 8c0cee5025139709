"""Which rows are learned from and which are evaluated on."""

import hashlib
import json
import random
from functools import cached_property
from typing import Any

from gen.console import log
from gen.retrieving.corpus import Corpus
from gen.retrieving.items import to_evaluate
from gen.retrieving.learning import TrainingRetrieval
from gen.tasks import AnyTask
from gen.tasks.base import Item
from gen.training.mixing import weighted

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 5, 500


class Splits:
    """Reads all the files at once, so that a bad test row does not wait until training is over."""

    def __init__(self, task: AnyTask) -> None:
        self._task, self._share = task, task.config.data.hold_out
        files, self._dev_rows, self._test_rows = task.read_each("train"), task.read("dev"), task.read("test")
        self.rows = [row for rows in files for row in rows]
        self._files = [number for number, rows in enumerate(files) for _ in rows]  # of each row
        self._held_out = set() if self._dev_rows else self._hold_out()
        self._retrieval = TrainingRetrieval.of(task, self.rows, self._held_out) if task.retrieves() else None

    @cached_property
    def digest(self) -> str:
        """Changes with any row or dictionary entry that training depends on."""
        digest = hashlib.sha256(json.dumps(self._retrieval and self._retrieval.fingerprint()).encode())
        for rows in (self.rows, self._dev_rows):
            digest.update(f"{len(rows)}".encode())
            for row in rows:
                digest.update(row.model_dump_json().encode())
        return digest.hexdigest()

    @property
    def corpus(self) -> Corpus | None:
        return self._retrieval.corpus if self._retrieval else None

    @property
    def final_rows(self) -> list[Any]:
        """The last that a run is scored on: test, or else dev."""
        return self._test_rows or self._dev_rows or [self.rows[position] for position in sorted(self._held_out)]

    def items(self) -> tuple[list[Item[Any]], list[Item[Any]], list[Item[Any]]]:
        """Train, dev and test."""
        self._tell_of_hold_out()
        learned = [row for position, row in enumerate(self.rows) if position not in self._held_out]
        held_out = [self.rows[position] for position in sorted(self._held_out)]
        dev, test = (to_evaluate(self._task, rows, self.corpus) for rows in (self._dev_rows, self._test_rows))
        if not self._retrieval:
            return self._mixed(list(map(Item, learned))), dev or list(map(Item, held_out)), test
        train = self._mixed(list(map(Item, learned, self._retrieval.learned_neighbours())))
        return train, dev or list(map(Item, held_out, self._retrieval.held_out_neighbours())), test

    def _mixed(self, learned: list[Item[Any]]) -> list[Item[Any]]:
        config, mixed = self._task.config, []
        if not config.data.weights:
            return learned
        files = [file for position, file in enumerate(self._files) if position not in self._held_out]
        for number, (path, weight) in enumerate(zip(config.data.train, config.data.weights, strict=True)):
            own = [item for item, file in zip(learned, files, strict=True) if file == number]
            mixed += (seen := weighted(own, weight, config.seed))
            log.info(f"{path} has {len(own):,} rows to learn from, and gives {len(seen):,} to each epoch.")
        return mixed

    def _hold_out(self) -> set[int]:
        """The same rows for every seed, so that their scores can be compared."""
        count = min(int(len(self.rows) * self._share), _MOST_HELD_OUT)
        return set(random.Random(0).sample(range(len(self.rows)), count if count >= _FEWEST_HELD_OUT else 0))

    def _tell_of_hold_out(self) -> None:
        rows, count = len(self.rows), len(self._held_out)
        if count:
            log.info(f"There is no data.dev, so {count:,} of the {rows:,} training rows are held out in its place.")
        elif self._share and not self._dev_rows:
            log.warning(f"{rows:,} rows are too few to hold some out, so training is not evaluated. Give a data.dev.")
