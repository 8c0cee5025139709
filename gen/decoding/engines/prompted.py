"""Generates with a decoder-only model in transformers."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from transformers import (
    DynamicCache,
    EncoderNoRepeatNGramLogitsProcessor,
    EncoderRepetitionPenaltyLogitsProcessor,
    GenerationConfig,
    NoRepeatNGramLogitsProcessor,
)

from gen.decoding.engines.base import Beam
from gen.decoding.engines.constraints import Allows
from gen.decoding.engines.plain import PlainEngine, search_beams
from templates.scoring.decoder_only import read_into
from templates.scoring.device import padded, to_device, unpadded
from templates.scoring.families import cache_argument

_OWN_PROCESSORS = ("encoder_no_repeat_ngram_size", "encoder_repetition_penalty", "no_repeat_ngram_size")


class PromptedEngine(PlainEngine):
    """Reads each prompt into a cache, and gives `generate` only the prompt's last token.

    So a prompt is read once and not once for each beam. The `decoding` keys also keep the meaning that they have for an
    encoder-decoder: `no_repeat_ngram_size`, for one, would otherwise forbid copying from the prompt.
    """

    def _search(self, sources: Sequence[list[int]], count: int, allows: Allows | None = None) -> list[list[Beam]]:
        model = self.model.eval()
        settings = deepcopy(self._settings)
        # Padding comes first, so that all prompts end at the same position.
        backwards = [source[::-1] for source in sources]
        ids = to_device(padded(backwards, settings.pad_token_id), model.device).flip(1)
        mask = to_device(unpadded(backwards), model.device).flip(1)
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)
        cache = DynamicCache(config=model.config)
        with torch.no_grad():
            read_into(cache, model, input_ids=ids[:, :-1], attention_mask=mask[:, :-1], position_ids=positions[:, :-1])
        beam_sources: Any = torch.arange(len(sources), device=model.device).repeat_interleave(settings.num_beams)
        cache.reorder_cache(beam_sources)
        batch = {"input_ids": ids[:, -1:], "attention_mask": mask, cache_argument(model): cache}
        # Padding may be the end token, which must not count as a token of the prompt.
        processors = _processors(settings, ids.where(mask.bool(), ids[:, -1:]))
        settings.update(use_cache=True, **dict.fromkeys(_OWN_PROCESSORS))
        return search_beams(model, batch, settings, count, allows, before=processors)


def _processors(settings: GenerationConfig, prompts: Any) -> list[Any]:
    """Return the logits processors for `_OWN_PROCESSORS`, which must tell the prompt from the output."""
    processors: list[Any] = []
    if penalty := settings.encoder_repetition_penalty:
        by_beam = prompts.repeat_interleave(settings.num_beams, dim=0)
        processors.append(EncoderRepetitionPenaltyLogitsProcessor(float(penalty), by_beam))
    if size := settings.encoder_no_repeat_ngram_size:
        processors.append(EncoderNoRepeatNGramLogitsProcessor(size, prompts))
    if size := settings.no_repeat_ngram_size:
        ban_repeats = NoRepeatNGramLogitsProcessor(size)
        processors.append(lambda ids, scores: ban_repeats(ids[:, 1:], scores))
    return processors
