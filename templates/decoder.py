"""What a model expects after each of many prefixes. Subclasses say how the model is run."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from templates.forest import Prefix

LOGITS_AT_ONCE = 2**24


class Decoder(ABC):
    """Made for one batch of sources. Gradients flow, so training uses it too."""

    def __init__(self, model: Any, sources: Sequence[Sequence[int]]) -> None:
        self._model, self._device = model, model.device
        head = model.get_output_embeddings()
        self._width = head.weight.shape[0] if head else model.config.vocab_size
        self._sources = self._padded(sources, model.config.pad_token_id or 0)  # (sources, tokens)
        self._is_token = self._padded([[1] * len(source) for source in sources], 0)

    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Tensor:
        """The log-probability of each token after its prefix, out of the whole vocabulary."""
        picks = self._pick(prefixes, self._tensor(tokens)[:, None], vocabulary=None)
        return picks[:, 0]

    def logits(self, prefixes: Sequence[Prefix], options: Sequence[Sequence[int]]) -> Tensor:
        """(prefixes, options): the logits of each prefix's own options, padded with minus infinity."""
        tokens, vocabulary = self._padded(options, -1), self._tensor(sorted(set(chain.from_iterable(options))))
        picks = self._pick(prefixes, torch.searchsorted(vocabulary, tokens), vocabulary)
        return picks.masked_fill(tokens < 0, -torch.inf)

    @abstractmethod
    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        """(prefixes, vocabulary) logits for sorted, distinct prefixes, a bounded number at a time."""

    def _pick(self, prefixes: Sequence[Prefix], columns: Tensor, vocabulary: Tensor | None) -> Tensor:
        distinct = sorted(set(prefixes))
        ranks = dict(zip(distinct, range(len(distinct)), strict=True))
        ranked = sorted((ranks[prefix], position) for position, prefix in enumerate(prefixes))
        rows, order = self._tensor(ranked).T
        columns, picks, done = columns[order], [], 0
        for logits in self._read(distinct, vocabulary):
            part = slice(bisect_left(ranked, (done,)), bisect_left(ranked, (done + len(logits),)))
            scores = logits.float().log_softmax(dim=1) if vocabulary is None else logits.float()
            picks.append(scores[rows[part, None] - done, columns[part]])
            done += len(logits)
        return torch.cat(picks)[order.argsort()]

    def _padded(self, rows: Sequence[Sequence[int]], padding: int) -> Tensor:
        width = max(map(len, rows))
        return self._tensor([[*row, *[padding] * (width - len(row))] for row in rows])

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self._device)
