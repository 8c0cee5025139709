"""Restricts a search to the texts that meet a constraint, such as a limit of characters.

The probability of forbidden tokens is not redistributed, so a text still scores badly if it ends where the model would
continue. A text that ends where the end token is unlikely is incomplete, and is returned only as a last resort.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from gen.decoding.settings import LAST_RESORT, LEAST_END, TRIED_TOKENS

Allows = Callable[[int, list[int]], bool]  # given the position of the source, and the tokens so far

_TRIED_IN_SAMPLING = 50


def constrained(settings: GenerationConfig, allows: Allows | None) -> list[Callable[[Tensor, Tensor], Tensor]]:
    """Return the logits processors that apply a constraint. They must run after the scores are normalised."""
    if allows is None:
        return []
    ends = np.ravel(settings.eos_token_id).tolist()
    tried = _TRIED_IN_SAMPLING if settings.do_sample else TRIED_TOKENS

    def process(input_ids: Tensor, scores: Tensor) -> Tensor:
        likeliest = scores.topk(min(tried, scores.shape[1])).indices.tolist()
        kept = torch.full_like(scores, -torch.inf)
        allowed = [
            (row, token)
            for row, (_, *written) in enumerate(input_ids.tolist())
            for token in likeliest[row]
            if allows(row // settings.num_beams, [*written, token])
        ]
        rows, tokens = torch.tensor(allowed, dtype=torch.long, device=scores.device).reshape(-1, 2).T
        kept[rows, tokens] = scores[rows, tokens]
        ending = scores[:, ends].clamp(min=LAST_RESORT)  # whatever `min_new_tokens` says
        kept[:, ends] = ending.where(ending >= LEAST_END, ending + LAST_RESORT)
        return kept

    return [process]
