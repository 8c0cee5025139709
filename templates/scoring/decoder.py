"""What a model expects after each of many prefixes. Subclasses say how the model is run."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from templates.scoring.trie import Prefix

LOGITS_AT_ONCE = 2**24
_MOST_ROWS = 32


class PrefixDecoder(ABC):
    """Scores what follows prefixes, for one batch of sources. Gradients flow, so training uses it too."""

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


class PlainDecoder(PrefixDecoder):
    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        for rows in self._batches(prefixes):
            longest = [row[-1] for row in rows]
            sources = self._tensor([prefix[0] for prefix in longest])
            is_token = self._is_token[sources]
            length = int(is_token.sum(dim=1).max())
            logits = self._logits_of(
                input_ids=self._sources[sources, :length],
                attention_mask=is_token[:, :length],
                # Padding comes last, where no earlier token sees it.
                decoder_input_ids=self._padded([prefix[1:] for prefix in longest], 0),
            )
            places = [(number, len(prefix) - 2) for number, row in enumerate(rows) for prefix in row]
            picked = logits[tuple(self._tensor(places).T)]  # (prefixes, vocabulary)
            yield picked if vocabulary is None else picked[:, vocabulary]

    def _logits_of(self, **inputs: Tensor) -> Tensor:
        logits: Tensor = self._model(**inputs, use_cache=False).logits
        return logits

    def _batches(self, prefixes: list[Prefix]) -> Iterator[list[list[Prefix]]]:
        """Batches of rows, each of which is a chain of prefixes that are the start of the next."""
        rows: list[list[Prefix]] = []
        for prefix in prefixes:
            if rows and prefix[: len(rows[-1][-1])] == rows[-1][-1]:
                rows[-1].append(prefix)
            else:
                rows.append([prefix])
        row_logits = max(map(len, prefixes)) * self._width
        size = max(min(4 * LOGITS_AT_ONCE // row_logits, _MOST_ROWS), 1)
        return (rows[start : start + size] for start in range(0, len(rows), size))


class PlainPointingDecoder(PlainDecoder):
    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Tensor:
        """As the model normalised them: a place and the token that stands there are one event."""
        return self.logits(prefixes, [[token] for token in tokens])[:, 0]

    def _logits_of(self, **inputs: Tensor) -> Tensor:
        logits = self._model(**inputs, use_cache=False, places=True).logits
        return torch.nn.functional.pad(logits, (0, self._sources.shape[1] - inputs["input_ids"].shape[1]))
