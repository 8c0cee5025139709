"""CTranslate2, set to make the search that transformers would."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
from transformers import GenerationConfig

from gen.engines.conversion import as_tokens
from gen.engines.stopping import FullSearch
from gen.hardware import Precision

_COMPUTE_TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}
_THREADS_PER_WORKER = 4  # a decoder's small steps do not keep more of them busy
_FIRST_STEPS, _ENOUGH_AT_FIRST = 20, 0.8  # the second is a share of the rows; the others are searched again


class TranslatorEngine:
    def __init__(self, folder: Path, settings: GenerationConfig, device: torch.device, precision: Precision) -> None:
        threads = torch.get_num_threads()
        self.workers = max(threads // _THREADS_PER_WORKER, min(threads, 2)) if device.type == "cpu" else 1
        self._translator = ctranslate2.Translator(
            str(folder),
            device=device.type,
            device_index=device.index or 0,
            compute_type=_COMPUTE_TYPES[precision],
            inter_threads=self.workers,
            intra_threads=threads // self.workers,
        )
        opening = [settings.decoder_start_token_id, settings.forced_bos_token_id]
        self._opening = as_tokens(token for token in opening if token is not None)
        self._options: dict[str, Any] = {
            "beam_size": settings.num_beams,
            "length_penalty": 1 if settings.length_penalty is None else settings.length_penalty,
            "no_repeat_ngram_size": settings.no_repeat_ngram_size or 0,
            "min_decoding_length": settings.min_new_tokens or 0,
            "max_decoding_length": settings.max_new_tokens,
            "suppress_sequences": [as_tokens([token]) for token in settings.suppress_tokens or []],
            "max_input_length": 0,
            "return_end_token": True,
            "return_scores": True,
        }
        self._stops_early, self._end = settings.num_beams == 1 or settings.early_stopping, settings.eos_token_id
        self._usual_steps = _FIRST_STEPS  # bears only on the speed

    def write(self, sources: Sequence[list[int]]) -> list[list[int]]:
        try:
            if self._stops_early:
                return [list(map(int, each.result().hypotheses[0])) for each in self._submit(sources)]
            return self._search_in_full(sources)
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise torch.OutOfMemoryError from error
            raise

    def _search_in_full(self, sources: Sequence[list[int]]) -> list[list[int]]:
        beams, penalty, limit = (self._options[key] for key in ("beam_size", "length_penalty", "max_decoding_length"))
        searches = [FullSearch(beams, penalty, self._end, limit, self._usual_steps) for _ in sources]
        while wanted := {each.wanted for each in searches if each.wanted}:
            submitted: list[tuple[int, Any]] = []
            for steps in sorted(wanted, reverse=True):
                rows = [row for row, each in enumerate(searches) if each.wanted == steps]
                # With so much patience the search takes all its steps, and with no penalty its scores are plain sums.
                unstopped = {"patience": steps + 1, "num_hypotheses": beams * (steps + 1), "length_penalty": 0}
                results = self._submit([sources[row] for row in rows], max_decoding_length=steps, **unstopped)
                submitted += zip(rows, results, strict=True)
            for row, pending in submitted:
                result = pending.result()
                searches[row].add(zip((list(map(int, each)) for each in result.hypotheses), result.scores, strict=True))
        longest = [max(len(tokens) for tokens, _ in each.best) for each in searches]
        self._usual_steps = ceil(np.quantile(longest, _ENOUGH_AT_FIRST)) + 1
        return [each.best[0][0] for each in searches]

    def _submit(self, sources: Sequence[list[int]], **options: Any) -> Any:
        return self._translator.translate_batch(
            list(map(as_tokens, sources)),
            [self._opening] * len(sources),
            max_batch_size=ceil(len(sources) / self.workers),
            asynchronous=True,
            **self._options | options,
        )
