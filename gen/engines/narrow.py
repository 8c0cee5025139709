"""transformers' `generate` for a copying model, over the tokens of a batch's sources and the model's own."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from transformers import TokenizersBackend

from gen.copying import CopyingModel
from gen.copying.narrowed import Narrowed

_TOKEN_SETTINGS = ("bos_token_id", "decoder_start_token_id", "eos_token_id", "forced_bos_token_id", "pad_token_id")


class NarrowEngine:
    """Any other token is less likely than each of these, so the search is the same."""

    workers = 1

    def __init__(self, model: CopyingModel, tokenizer: TokenizersBackend) -> None:
        self._model, self._tokenizer = model, tokenizer

    def write(self, sources: Sequence[list[int]]) -> list[list[int]]:
        model, settings = self._model, deepcopy(self._model.generation_config)
        named = {key: token for key in _TOKEN_SETTINGS if (token := getattr(settings, key)) is not None}
        batch = self._tokenizer.pad({"input_ids": list(sources)}, return_tensors="pt").to(model.device)
        tokens = sorted({*model.config.own_vocabulary, *named.values(), *batch["input_ids"].unique().tolist()})
        renormalises = settings.renormalize_logits

        def without_the_rest(_: Tensor, scores: Tensor) -> Tensor:
            scores = scores.log_softmax(dim=1) if renormalises else scores
            scores[:, -1] = -torch.inf
            return scores

        settings.update(renormalize_logits=False, **{key: tokens.index(token) for key, token in named.items()})
        narrowed: Any = Narrowed(model, torch.tensor(tokens, device=model.device))
        narrowed.generation_config = settings
        places = narrowed.eval().generate(**batch, logits_processor=[without_the_rest])[:, 1:].tolist()
        return [[tokens[place] for place in row] for row in places]
