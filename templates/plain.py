"""One row per candidate, through the model's own forward pass. It works for any architecture, and checks the tree."""

from collections.abc import Iterator

from torch import Tensor

from templates.decoder import LOGITS_AT_ONCE, Decoder
from templates.forest import Prefix

_MOST_ROWS = 32


class PlainDecoder(Decoder):
    def _read(self, prefixes: list[Prefix], vocabulary: Tensor | None) -> Iterator[Tensor]:
        for rows in self._batches(prefixes):
            longest = [row[-1] for row in rows]
            sources = self._tensor([prefix[0] for prefix in longest])
            is_token = self._is_token[sources]
            length = int(is_token.sum(dim=1).max())
            logits = self._model(
                input_ids=self._sources[sources, :length],
                attention_mask=is_token[:, :length],
                # Padding comes last, where no earlier token sees it.
                decoder_input_ids=self._padded([prefix[1:] for prefix in longest], 0),
                use_cache=False,
            ).logits
            places = [(number, len(prefix) - 2) for number, row in enumerate(rows) for prefix in row]
            picked = logits[tuple(self._tensor(places).T)]  # (prefixes, vocabulary)
            yield picked if vocabulary is None else picked[:, vocabulary]

    def _batches(self, prefixes: list[Prefix]) -> Iterator[list[list[Prefix]]]:
        """A row is a chain of prefixes, each the start of the next."""
        rows: list[list[Prefix]] = []
        for prefix in prefixes:
            if rows and prefix[: len(rows[-1][-1])] == rows[-1][-1]:
                rows[-1].append(prefix)
            else:
                rows.append([prefix])
        row_logits = max(map(len, prefixes)) * self._width
        size = max(min(4 * LOGITS_AT_ONCE // row_logits, _MOST_ROWS), 1)
        return (rows[start : start + size] for start in range(0, len(rows), size))
