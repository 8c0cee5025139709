"""Runs CTranslate2, set to make the search that transformers would."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gen.decoding.engines.base import Beam, Count, Engine
from gen.decoding.engines.native import Batch, Translation, Translator
from gen.decoding.engines.stopping import FullSearch
from gen.models.backbone import Backbone, Precision
from gen.models.cores import usable_cores
from gen.models.memory import LOADING_REMEDY, within_memory

_COMPUTE_TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}
_THREADS_PER_WORKER = 4  # a decoder's small steps do not keep more of them busy
_FIRST_STEPS = 20
_ENOUGH_AT_FIRST = 0.8  # the fraction of the rows that the first search should finish; the others are searched again

_LOADED = WeakValueDictionary[object, Translator]()  # engines that differ only in their settings share the weights


class TranslatorEngine(Engine):
    """Generates text with a model that has been converted for CTranslate2."""

    def __init__(self, folder: Path, backbone: Backbone, settings: Mapping[str, Any], precision: Precision) -> None:
        super().__init__(backbone.codec, settings)
        device = backbone.device
        threads = usable_cores()
        self.workers = max(threads // _THREADS_PER_WORKER, min(threads, 2)) if device == "cpu" else 1
        options = {
            "device": device,
            "device_index": 0 if device == "cpu" else backbone.model.device.index or 0,
            "compute_type": _COMPUTE_TYPES[precision],
            "inter_threads": self.workers,
            "intra_threads": threads // self.workers,
        }
        key = (folder, *options.values())
        with within_memory(LOADING_REMEDY):
            self._translator = _LOADED.get(key) or _LOADED.setdefault(key, Translator(str(folder), options))
        opening = [settings["decoder_start_token_id"], self._forced]
        self._opening = as_tokens(token for token in opening if token is not None)
        self._limit = settings["max_new_tokens"]
        self._options = {
            "beam_size": self._width,
            "no_repeat_ngram_size": settings.get("no_repeat_ngram_size", 0),
            "min_decoding_length": settings.get("min_new_tokens", 0),
            "suppress_sequences": [as_tokens([token]) for token in settings["suppress_tokens"] or []],
            "max_input_length": 0,
            "end_token": as_tokens(self._ends),  # a converted model has none of its own
            "return_end_token": True,
            "return_scores": True,
        }
        self._is_in_full = self._width > 1 and not settings["early_stopping"]
        self._usual_steps = _FIRST_STEPS  # bears only on the speed

    def _search(self, sources: Sequence[list[int]], count: int) -> list[list[Beam]]:
        if self._is_in_full:
            return self._search_in_full(sources, lambda *_: count)
        batch = self._batch(sources, self._limit, count, self._penalty)
        return [_beams(translation, self._penalty) for translation in self._translator.translate([batch])]

    def _search_for(self, sources: Sequence[list[int]], count: Count) -> list[list[Beam]]:
        """Find only as many hypotheses as `count` asks for, because each further one may cost another search."""
        return self._search_in_full(sources, count) if self._is_in_full else super()._search_for(sources, count)

    def _search_in_full(self, sources: Sequence[list[int]], count: Count) -> list[list[Beam]]:
        """Repeat the searches with other numbers of steps, until each has the result of transformers' search."""
        searches = [
            FullSearch(self._width, partial(count, row), self._penalty, self._ends[0], self._limit, self._usual_steps)
            for row in range(len(sources))
        ]
        while wanted := {search.wanted for search in searches if search.wanted}:
            batches = []
            order = []
            for steps in sorted(wanted, reverse=True):
                rows = [row for row, search in enumerate(searches) if search.wanted == steps]
                order += rows
                # With so much patience the search takes all its steps.
                hypotheses = self._width * (steps + 1)
                batches.append(self._batch([sources[row] for row in rows], steps, hypotheses, 0, patience=steps + 1))
            for row, translation in zip(order, self._translator.translate(batches), strict=True):
                searches[row].add(_beams(translation, 0))
        self._usual_steps = ceil(np.quantile([search.longest for search in searches], _ENOUGH_AT_FIRST)) + 1
        return [search.best for search in searches]

    def _batch(
        self, sources: Sequence[list[int]], steps: int, count: int, penalty: float, patience: float = 1
    ) -> Batch:
        options = {
            "max_decoding_length": steps,
            "num_hypotheses": count,
            "length_penalty": penalty,
            "patience": patience,
            "max_batch_size": ceil(len(sources) / self.workers),
        }
        return Batch(list(map(as_tokens, sources)), [self._opening] * len(sources), self._options | options)


def _beams(translation: Translation, penalty: float) -> list[Beam]:
    """Return the hypotheses as token ids, each with its score before the length penalty."""
    found = zip(translation.hypotheses, translation.scores, strict=True)
    return [(list(map(int, tokens)), score * len(tokens) ** penalty) for tokens, score in found]


def as_tokens(ids: Iterable[int]) -> list[str]:
    """Return ids as the tokens of a converted model, whose vocabulary is the ids written as text."""
    return list(map(str, ids))
