"""Scores the tokens that may follow each of many prefixes. Subclasses decide how the model is run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from templates.scoring.device import limits, padded, to_device, unpadded
from templates.scoring.paths import Prefix, steps_of

_MOST_ROWS = 32


class PrefixDecoder(ABC):
    """Scores what follows prefixes, for one batch of sources. Gradients flow, so training uses it too."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._device = model.device
        self.paths_at_once = limits(self._device).paths_at_once
        head = model.get_output_embeddings()
        self._width = head.weight.shape[0] if head else model.config.vocab_size

    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Tensor:
        """Return the log-probability of each token after its prefix, normalised over the whole vocabulary."""
        return self._pick(prefixes, np.array(tokens)[:, None], vocabulary=None)[:, 0]

    def path_log_probs(self, paths: Sequence[Prefix]) -> Tensor:
        """Return the log-probability of every token after the decoder's start, one path after another."""
        return self.log_probs(*steps_of(paths))

    def logits(self, prefixes: Sequence[Prefix], options: Sequence[Sequence[int]]) -> Tensor:
        """Return (prefixes, options): the logits of each prefix's own options, padded with minus infinity."""
        tokens = padded(options, -1)
        vocabulary = np.unique(tokens[tokens >= 0])
        picks = self._pick(prefixes, np.searchsorted(vocabulary, tokens), self._tensor(vocabulary))
        return picks.masked_fill(self._tensor(tokens) < 0, -torch.inf)

    @abstractmethod
    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        """Yield (prefixes, vocabulary) logits for sorted, distinct prefixes, a bounded number at a time."""

    def _pick(self, prefixes: Sequence[Prefix], columns: np.ndarray, vocabulary: Tensor | None) -> Tensor:
        distinct = sorted(set(prefixes))
        rank_of = dict(zip(distinct, range(len(distinct)), strict=True))
        ranks = np.fromiter(map(rank_of.__getitem__, prefixes), np.int64)
        return self._gather(self._read(distinct, vocabulary), ranks, columns, normalises=vocabulary is None)

    def _gather(self, parts: Iterable[Tensor], rows: np.ndarray, columns: np.ndarray, normalises: bool) -> Tensor:
        """Return the values at `rows` and `columns` of a matrix of logits that comes in parts."""
        order = rows.argsort(kind="stable")
        sorted_rows = rows[order]
        wanted_rows = self._tensor(sorted_rows)
        wanted_columns = self._tensor(columns[order])
        picks = []
        done = 0
        for logits in parts:
            part = slice(*sorted_rows.searchsorted([done, done + len(logits)]).tolist())
            scores = logits.log_softmax(dim=1, dtype=torch.float32) if normalises else logits.float()
            picks.append(scores[wanted_rows[part, None] - done, wanted_columns[part]])
            done += len(logits)
        restored = np.empty_like(order)
        restored[order] = np.arange(len(order))
        return torch.cat(picks)[self._tensor(restored)]

    def _tensor(self, values: Sequence[Any] | np.ndarray) -> Tensor:
        return to_device(values, self._device)


class PlainDecoder(PrefixDecoder):
    """Runs the whole model again for each candidate. It works with any encoder-decoder."""

    def __init__(self, model: Any, sources: Sequence[Sequence[int]]) -> None:
        super().__init__(model)
        self._sources = self._tensor(padded(sources, getattr(model.config, "pad_token_id", None) or 0))
        self._is_token = self._tensor(unpadded(sources))
        self._lengths = list(map(len, sources))

    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        for rows in self._batches(prefixes):
            longest = [row[-1] for row in rows]
            sources = self._tensor([prefix[0] for prefix in longest])
            length = max(self._lengths[prefix[0]] for prefix in longest)
            logits = self._logits_of(
                input_ids=self._sources[sources, :length],
                attention_mask=self._is_token[sources, :length],
                # Padding comes last, where no earlier token sees it.
                decoder_input_ids=self._tensor(padded([prefix[1:] for prefix in longest], 0)),
            )
            cells = [(number, len(prefix) - 2) for number, row in enumerate(rows) for prefix in row]
            picked = logits[tuple(self._tensor(cells).T)]  # (prefixes, vocabulary)
            yield picked if vocabulary is None else picked[:, vocabulary]

    def _logits_of(self, **inputs: Tensor) -> Tensor:
        logits: Tensor = self._model(**inputs, use_cache=False).logits
        return logits

    def _batches(self, prefixes: list[Prefix]) -> Iterator[list[list[Prefix]]]:
        """Return batches of rows. In a row, each prefix is the start of the next, so one pass scores them all."""
        rows: list[list[Prefix]] = []
        for prefix in prefixes:
            if rows and prefix[: len(rows[-1][-1])] == rows[-1][-1]:
                rows[-1].append(prefix)
            else:
                rows.append([prefix])
        row_logits = max(map(len, prefixes)) * self._width
        size = max(min(4 * limits(self._device).logits // row_logits, _MOST_ROWS), 1)
        return (rows[start : start + size] for start in range(0, len(rows), size))


class PlainPointingDecoder(PlainDecoder):
    """Runs a model that implements `Points` in the way of `PlainDecoder`."""

    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Tensor:
        """Return the model's own log-probabilities. Normalising again would count a position and its token twice."""
        return self.logits(prefixes, [[token] for token in tokens])[:, 0]

    def _logits_of(self, **inputs: Tensor) -> Tensor:
        logits = self._model(**inputs, use_cache=False, places=True).logits
        return torch.nn.functional.pad(logits, (0, self._sources.shape[1] - inputs["input_ids"].shape[1]))
