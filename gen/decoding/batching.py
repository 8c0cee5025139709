"""Groups sources into batches of similar length, as large as the device's memory allows."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from typing import TypeVar

from gen.config.schema import Decoding
from gen.errors import GenError
from gen.models.memory import free_memory, is_out_of_memory, last_resort
from gen.types import Hypothesis
from gen.utils.console import log

T = TypeVar("T")
# Rows, and source tokens. On a CPU larger batches gain nothing, and wait longer for their last row.
LIMITS = {"cpu": (32, 4096), "mps": (32, 8192), "cuda": (512, 98304)}
Search = Callable[[list[list[int]], list[int]], list[list[Hypothesis]]]  # given a batch's sources, and their positions

# A beam keeps a key and a value in fp32 for each source token in each decoder layer, and a copy while beams are
# reordered. Models have up to about one layer for every 64 of their width.
_BYTES_PER_WIDTH_AND_LAYER = 2 * 4 * 2
_WIDTH_PER_LAYER = 64
_LEAST_FILLED = 0.9  # of the longest source of a batch
_FEWEST_TOKENS = 256  # with fewer, a matrix product waits for its weights
_USABLE = 0.8  # of the free memory


def bytes_per_token(model_width: int, beams: int) -> int:
    """Estimate the memory that a search needs for each source token of a batch."""
    layers = max(model_width // _WIDTH_PER_LAYER, 1)
    return _BYTES_PER_WIDTH_AND_LAYER * model_width * layers * beams


class Batcher:
    """Runs a search on batches, and halves them if an allocation fails.

    Args:
        workers: how many batches the engine searches at once.
        decoding: the user's `batch_size` and `batch_tokens`, which replace the limits that are chosen here.
        device: where the model runs.
        token_bytes: the memory for each source token. Batches are sized to the free memory beforehand, because a
            process that exceeds a container's limit is killed and gets no error.
        width: how many times the usual memory a row takes.
    """

    def __init__(self, workers: int, decoding: Decoding, device: str, token_bytes: int, width: int = 1) -> None:
        rows, tokens = (limit // width for limit in LIMITS[device])
        if device != "mps":
            tokens = min(tokens, int(_USABLE * free_memory(device) / token_bytes / workers))
        self._workers = workers
        self._device = device
        self._rows = decoding.batch_size or rows
        self._tokens = decoding.batch_tokens or tokens

    def generate(
        self,
        sources: Sequence[list[int]],
        search: Callable[[list[list[int]], list[int]], Iterable[T]],
        on_progress: Callable[[int], object],
        *,
        is_one_pass: bool = False,
    ) -> list[T]:
        """Return the result of `search` for each source, in order.

        With `is_one_pass`, a CPU gets batches with little padding. It costs as much as a token, and nothing else does.
        """
        # Longest first: if memory runs out, it does so at once.
        order = sorted(range(len(sources)), key=lambda position: -len(sources[position]))
        written: dict[int, T] = {}
        while len(written) < len(order):
            longest = len(sources[order[len(written)]])
            size = max(min(self._rows, self._tokens // longest), 1) * self._workers
            batch = order[len(written) : len(written) + size]
            if is_one_pass and self._device == "cpu":
                fewest = ceil(_FEWEST_TOKENS / longest)
                batch[fewest:] = [at for at in batch[fewest:] if len(sources[at]) >= _LEAST_FILLED * longest]
            try:
                written.update(zip(batch, search([sources[at] for at in batch], batch), strict=True))
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                self._halve(len(batch), longest)
            else:
                on_progress(len(batch))
        return [written[position] for position in range(len(sources))]

    def _halve(self, rows: int, longest: int) -> None:
        if rows <= self._workers:
            raise GenError(
                f"one row of {longest:,} tokens does not fit in the device's memory. Lower lengths.source or "
                f"decoding.num_beams, or {last_resort(self._device)}."
            )
        self._tokens = rows // self._workers // 2 * longest
        log.warning(f"Out of memory with {rows} rows. Going on with decoding.batch_tokens={self._tokens}.")
