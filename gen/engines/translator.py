"""CTranslate2, set to make the search that transformers would."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import ctranslate2
import torch
from transformers import GenerationConfig

from gen.engines.conversion import as_tokens
from gen.hardware import Precision

_COMPUTE_TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}
_THREADS_PER_WORKER = 4  # a decoder's small steps do not keep more of them busy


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
        self._options = {
            "beam_size": settings.num_beams,
            "length_penalty": 1 if settings.length_penalty is None else settings.length_penalty,
            "no_repeat_ngram_size": settings.no_repeat_ngram_size or 0,
            "min_decoding_length": settings.min_new_tokens or 0,
            "max_decoding_length": settings.max_new_tokens,
            "suppress_sequences": [as_tokens([token]) for token in settings.suppress_tokens or []],
            "max_input_length": 0,
            "return_end_token": True,
        }

    def write(self, sources: Sequence[list[int]]) -> list[list[int]]:
        try:
            results = self._translator.translate_batch(
                list(map(as_tokens, sources)),
                [self._opening] * len(sources),
                max_batch_size=ceil(len(sources) / self.workers),
                **self._options,
            )
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise torch.OutOfMemoryError from error
            raise
        return [list(map(int, result.hypotheses[0])) for result in results]
