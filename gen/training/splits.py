"""Which rows are learned from and which are evaluated on."""

import hashlib
import json
import random
from functools import cached_property
from typing import Any

from gen.console import log
from gen.corpus import Corpus, with_neighbours
from gen.tasks import AnyTask
from gen.tasks.base import Item

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 5, 500


class Splits:
    """Reads all the files at once, so that a bad test row does not wait until training is over."""

    def __init__(self, task: AnyTask) -> None:
        self._task, self._config = task, task.config
        self.corpus = Corpus(task, task.read("train"))
        self._dev_rows, self._test_rows = task.read("dev"), task.read("test")

    @cached_property
    def digest(self) -> str:
        """Changes with any row or dictionary entry that training depends on."""
        digest = hashlib.sha256(json.dumps(self.corpus.user_dictionary).encode())
        for rows in (self.corpus.rows, self._dev_rows):
            digest.update(f"{len(rows)}".encode())
            for row in rows:
                digest.update(row.model_dump_json().encode())
        return digest.hexdigest()

    def items(self) -> tuple[list[Item[Any]], list[Item[Any]], list[Item[Any]]]:
        """Train, dev and test. The last two get a neighbour even at k=0, for the baseline."""
        corpus, k = self.corpus, self._config.retrieval.k
        held_out = set() if self._dev_rows else self._hold_out()
        train = corpus.items([row for row in range(len(corpus.rows)) if row not in held_out], k, held_out)
        dev, test = (
            with_neighbours(self._task, rows, corpus.retriever, max(k, 1)) for rows in (self._dev_rows, self._test_rows)
        )
        return train, dev or corpus.items(sorted(held_out), max(k, 1), held_out), test

    def _hold_out(self) -> set[int]:
        rows, share = len(self.corpus.rows), self._config.data.hold_out
        count = min(int(rows * share), _MOST_HELD_OUT)
        if count >= _FEWEST_HELD_OUT:
            log.info(f"There is no data.dev, so {count:,} of the {rows:,} training rows are held out in its place.")
            return set(random.Random(self._config.seed).sample(range(rows), count))
        if share:
            log.warning(f"{rows:,} rows are too few to hold some out, so training is not evaluated. Give a data.dev.")
        return set()
