"""Decides which rows are trained on and which are evaluated on."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

from gen.config.schema import Config
from gen.corpus.corpus import Corpus
from gen.corpus.self_retrieval import TrainingRetrieval
from gen.datasets.empty_rows import EmptyRows
from gen.datasets.hold_out import held_out
from gen.datasets.items import to_evaluate
from gen.datasets.reader import RowReader, SplitName
from gen.io.files import file_digests
from gen.io.records import Record
from gen.tasks.base import Retrieves
from gen.tasks.rows import AS_TEXT
from gen.types import Item, Retrieved
from gen.utils.console import counted, log
from gen.utils.sequences import LazySequence, memory_mapped

ScoredItems = dict[str, list[Item[Any]]]  # by the name of the split


class SplitRows(NamedTuple):
    """Holds the rows of the files that a config names, before any are held out."""

    train: Sequence[Any]  # on disk
    files: Sequence[int]  # the index in `data.train` of each training row's file
    dev: Sequence[Any] = ()
    test: Sequence[Any] = ()
    blank: Collection[int] = ()  # the positions of the training rows that have no input, and are not trained on
    notes: Sequence[str] = ()  # about the training rows, for the user
    is_fold: bool = False

    def for_fold(self, fold: Collection[int]) -> "SplitRows":
        """Return the rows of one fold: the training rows at these positions take the place of test."""
        kept = [position for position in range(len(self.train)) if position not in fold]
        train = LazySequence(kept, self.train.__getitem__)
        test = [self.train[position] for position in sorted(fold)]
        files = [self.files[position] for position in kept]
        blank = {index for index, position in enumerate(kept) if position in self.blank}
        return self._replace(train=train, files=files, test=test, blank=blank, is_fold=True)


def read_training_rows(reader: RowReader[Any], keep: Callable[[Record], None] | None = None) -> SplitRows:
    """Read `data.train` alone. `keep` is called with the record of each row."""
    return _read(reader, keep, ())


def read_rows(reader: RowReader[Any], keep: Callable[[Record], None] | None = None) -> SplitRows:
    """Read train, dev and test at once, so that a bad test row is reported before the training."""
    return _read(reader, keep, ("dev", "test"))


def _read(reader: RowReader[Any], keep: Callable[[Record], None] | None, others: Sequence[SplitName]) -> SplitRows:
    """Read `data.train` and the other splits. A label gets the same spelling in all of them."""
    files = list[int]()
    label_counts = Counter[str]()
    empty = EmptyRows(has_text_targets=reader.task.config.generates)

    def rows() -> Iterator[Any]:
        for file, record, row in reader.numbered("train"):
            files.append(file)
            label_counts.update(row.gold_labels())
            empty.add(record.place, row)
            if keep:
                keep(record)
            yield row

    stored = memory_mapped(reader.task.row_type, rows())
    respelled = reader.task.respeller(label_counts)
    training = SplitRows(LazySequence(stored, respelled), files, blank=set(empty.blank), notes=empty.notes())
    scored: dict[str, Any] = {split: list(map(respelled, reader.split(split))) for split in others}
    return training._replace(**scored)


class Splits:
    """Provides the rows as a training uses them, with their hold-out and their neighbours.

    Args:
        reader: reads `retrieval.corpus`. Its task has the resolved config.
        rows: the rows of `data`.
        holds_out_groups: whether rows that would give each other away are held out together.
    """

    def __init__(self, reader: RowReader[Any], rows: SplitRows, *, holds_out_groups: bool = True) -> None:
        self.task = reader.task
        self.config: Config = reader.task.config
        self.rows = rows
        self._reader = reader
        self._holds_out_groups = holds_out_groups

    def read_corpus(self) -> None:
        """Read the rows to retrieve from now, so that their bad rows are reported with the others."""
        _ = self._retrieval

    @cached_property
    def digest(self) -> str:
        """Return a digest of every row and dictionary entry that training depends on."""
        if self._retrieval:
            return _digest(self._retrieval.fingerprint(), self.rows.train, self.rows.dev)
        stored_files = file_digests(self.task.config.files_to_store()) or None
        return _digest(stored_files, self.rows.train, self.rows.dev)

    @property
    def test_digest(self) -> str | None:
        return _digest(None, self.rows.test) if self.rows.test else None

    @property
    def identity(self) -> list[Any]:
        """Return everything that the training items depend on, apart from the config."""
        file_starts = [self.rows.files.index(file) for file in sorted(set(self.rows.files))]
        return [self.digest, file_starts, self._retrieval and self._retrieval.identity]

    @property
    def corpus(self) -> Corpus | None:
        return self._retrieval.corpus if self._retrieval else None

    @property
    def final_rows(self) -> Sequence[Any]:
        """Return the rows that a run is scored on last: test if there is one, and otherwise dev or the hold-out."""
        return self.rows.test or self.rows.dev or self.held_out_rows()

    def training_items(self) -> Sequence[Item[Any]]:
        """Return the items of one epoch, without the held-out and the blank rows, and repeated by `data.weights`."""
        rows = self.rows.train
        neighbours = self._learned_neighbours
        learned = [position for position in range(len(rows)) if position not in self._held_out]

        def item(index: int) -> Item[Any]:
            return Item(rows[learned[index]], neighbours[index] if neighbours else ())

        return LazySequence(self._weighted_indices(learned), item)

    def scored_items(self) -> ScoredItems:
        """Return the items of dev and test, leaving out an empty split. The hold-out is used as dev."""
        self._log_hold_out()
        dev, test = (to_evaluate(self.task, rows, self.corpus) for rows in (self.rows.dev, self.rows.test))
        if rows := self.held_out_rows():
            neighbours = self._retrieval.held_out_neighbours() if self._retrieval else [[] for _ in rows]
            dev = list(map(Item, rows, neighbours))
        return {name: items for name, items in (("dev", dev), ("test", test)) if items}

    def neighbours_of_training_rows(self) -> Iterator[Sequence[Retrieved]]:
        """Yield the neighbours that training shows to each row of `data.train`, held out or not."""
        assert self._retrieval
        of_learned = iter(self._learned_neighbours or ())
        of_held_out = iter(self._retrieval.held_out_neighbours())
        for position in range(len(self.rows.train)):
            yield next(of_held_out if position in self._held_out else of_learned)[: self.config.retrieval.k]

    @cached_property
    def _retrieval(self) -> TrainingRetrieval | None:
        if not isinstance(self.task, Retrieves):
            return None
        training_documents = map(self.task.document, self.rows.train)
        corpus = map(self.task.document, self._reader.split("corpus"))
        return TrainingRetrieval.of(self.config, training_documents, corpus, self._held_out)

    @cached_property
    def _learned_neighbours(self) -> Sequence[list[Retrieved]] | None:
        return self._retrieval.learned_neighbours() if self._retrieval else None

    def _weighted_indices(self, learned: list[int]) -> Sequence[int]:
        """Return indices into `learned`, each as many times as one epoch uses its row under `data.weights`."""
        config = self.task.config
        mixed = []
        usable = [index for index, position in enumerate(learned) if position not in self.rows.blank]
        if not config.data.weights:
            return usable
        for file, (path, weight) in enumerate(zip(config.data.train, config.data.weights, strict=True)):
            indices = [index for index in usable if self.rows.files[learned[index]] == file]
            repeats, fraction = divmod(weight, 1)
            sampled = Random(config.seed).sample(indices, round(fraction * len(indices)))
            used = indices * int(repeats) + sampled
            mixed += used
            available = counted(len(indices), "training row[|s]")
            log.info(f"{path} has {available}. Each epoch uses {len(used):,} of its rows.")
        return mixed

    @cached_property
    def _held_out(self) -> set[int]:
        """Return the positions of the training rows that are held out because there is no `data.dev`."""
        rows = self.rows.train
        if self.config.data.dev:
            return set()
        keys = (row.group_keys() if self._holds_out_groups else [[str(number)]] for number, row in enumerate(rows))
        return held_out(keys, len(rows), self.config.data.hold_out)

    def held_out_rows(self) -> list[Any]:
        """Return the training rows that take the place of `data.dev`."""
        return [self.rows.train[position] for position in sorted(self._held_out)]

    def _log_hold_out(self) -> None:
        rows = len(self.rows.train)
        count = len(self._held_out)
        if count:
            log.info(f"There is no data.dev, so {count:,} of the {rows:,} training rows are held out in its place.")
        elif rows and self.config.data.hold_out and not (self.rows.dev or self.rows.is_fold):
            log.warning("There are too few distinct rows for a hold-out, so there are no dev scores. Give a data.dev.")


def _digest(more: Any, *splits: Sequence[Any]) -> str:
    """Return a SHA-256 digest of some splits' rows, and of the JSON value `more`."""
    digest = hashlib.sha256(json.dumps(more).encode())
    for rows in splits:
        digest.update(f"{len(rows)}".encode())
        for row in rows:
            digest.update(row.model_dump_json(context=AS_TEXT).encode())
    return digest.hexdigest()
