"""Schedules the predictions of the server.

Requests that arrive together are predicted in one batch. Work is sorted by size into lanes, each with a thread of its
own, so that a short request never waits for a long one. At its yield points, a batch pauses for the lanes of shorter
work, and stops if its clients have gone.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from threading import Event
from time import monotonic
from typing import Any

from templates.scoring.yielding import on_yield

MAX_BATCH_ROWS = 128
# Sizes estimate work, in characters. Even the shortest row takes some, so each counts as `_ROW_OVERHEAD` more.
_ROW_OVERHEAD = 500
_MAX_BATCH_SIZE = 2**18  # a single row may be larger
_LANE_LIMITS = (2**14, _MAX_BATCH_SIZE, inf)

_GATHER_FRACTION = 0.2  # of the last batch's time
_MAX_GATHER_SECONDS = 0.05
# A pause is limited, and a time without pauses follows it, so a long batch finishes while shorter work keeps coming.
_MAX_PAUSE_SECONDS = 1.0
_RUN_FRACTION = 0.25  # of the pause

Predict = Callable[[Any, Sequence[Any]], list[Any]]


class ServerStopping(Exception):
    """The server is shutting down, and will not finish the request."""


class _Abandoned(Exception):
    """Nobody waits for most of a batch any more."""


@dataclass(eq=False)
class _Part:
    """Rows of one request that fit in one batch."""

    predictor: Hashable
    rows: Sequence[Any]
    size: int
    results: asyncio.Future[list[Any]]

    def settle(self, outcome: list[Any] | Exception) -> None:
        if self.results.done():
            return
        if isinstance(outcome, Exception):
            self.results.set_exception(outcome)
        else:
            self.results.set_result(outcome)


class RequestBatcher:
    """Predicts the rows of many requests, in batches.

    Args:
        predict: Takes a predictor and rows, and returns a result for each row. Several threads call it at once.
        length: Returns the number of characters in a row.
    """

    def __init__(self, predict: Predict, length: Callable[[Any], int]) -> None:
        self._length = length
        self._lanes: list[_Lane] = []
        for limit in _LANE_LIMITS:
            self._lanes.append(_Lane(predict, limit, shorter=list(self._lanes)))
        self._unfinished: set[_Part] = set()
        self._is_stopped = False

    async def results(self, predictor: Hashable, rows: Sequence[Any]) -> list[Any]:
        """Return a result for each row. Cancelling the call stops the work on them.

        A large request is queued one part at a time, so it takes turns with the others in its lane.
        """
        results = []
        for part_rows, size in self._split(rows):
            if self._is_stopped:
                raise ServerStopping
            part = _Part(predictor, part_rows, size, asyncio.get_running_loop().create_future())
            lane = next(lane for lane in self._lanes if size <= lane.limit)
            lane.add(part)
            self._unfinished.add(part)
            try:
                results += await part.results
            finally:
                self._unfinished.remove(part)
                lane.discard(part)
        return results

    async def work(self) -> None:
        """Predict batches until the call is cancelled."""
        await asyncio.gather(*(lane.work() for lane in self._lanes))

    def stop(self) -> None:
        """Fail every unfinished request, and every later one, with `ServerStopping`."""
        self._is_stopped = True
        for part in self._unfinished:
            part.settle(ServerStopping())

    def wait_until_idle(self, seconds: float) -> bool:
        """Block until no thread is predicting, and return whether that happened within the time."""
        return _wait_until_idle(self._lanes, seconds)

    def _split(self, rows: Sequence[Any]) -> Iterator[tuple[list[Any], int]]:
        """Yield consecutive rows that fit in one batch, with their size."""
        part: list[Any] = []
        size = 0
        for row in rows:
            row_size = self._length(row) + _ROW_OVERHEAD
            if part and not _fits(len(part) + 1, size + row_size):
                yield part, size
                part = []
                size = 0
            part.append(row)
            size += row_size
        if part:
            yield part, size


def _fits(rows: int, size: int) -> bool:
    return rows <= MAX_BATCH_ROWS and size <= _MAX_BATCH_SIZE


class _Lane:
    """Predicts the parts of up to `limit` in size, one batch at a time."""

    def __init__(self, predict: Predict, limit: float, shorter: Sequence["_Lane"]) -> None:
        self.limit = limit
        self.idle = Event()
        self.idle.set()
        self._predict = predict
        self._shorter = shorter
        self._queue: deque[_Part] = deque()
        self._arrived = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "predict")
        self._next_pause = 0.0

    def add(self, part: _Part) -> None:
        self._queue.append(part)
        self._arrived.set()

    def discard(self, part: _Part) -> None:
        with suppress(ValueError):
            self._queue.remove(part)

    async def work(self) -> None:
        """Predict batches. It waits a little for as many clients as it has just seen, so a lone one never waits."""
        clients = 1
        seconds = 0.0
        try:
            while True:
                await self._gather(1)
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(_GATHER_FRACTION * seconds, _MAX_GATHER_SECONDS)):
                        await self._gather(clients)
                if batch := self._take_batch():
                    start = monotonic()
                    await self._answer(batch)
                    seconds = monotonic() - start
                    clients = len(batch) + len(self._queue)
        finally:
            self._thread.shutdown(wait=False)

    async def _gather(self, parts: int) -> None:
        """Wait until the queue has so many parts, or a full batch."""
        while len(self._queue) < parts and sum(len(part.rows) for part in self._queue) < MAX_BATCH_ROWS:
            self._arrived.clear()
            await self._arrived.wait()

    def _take_batch(self) -> list[_Part]:
        """Remove the oldest part from the queue, and all others that can share its batch."""
        batch: list[_Part] = []
        rows = 0
        size = 0
        for part in list(self._queue):
            if not batch or (part.predictor == batch[0].predictor and _fits(rows + len(part.rows), size + part.size)):
                self._queue.remove(part)
                batch.append(part)
                rows += len(part.rows)
                size += part.size
        return batch

    async def _answer(self, parts: Sequence[_Part]) -> None:
        """Predict the parts that a client still waits for, and settle them."""
        batch = [part for part in parts if not part.results.done()]
        if not batch:
            return
        try:
            results = await asyncio.get_running_loop().run_in_executor(self._thread, self._predict_batch, batch)
        except _Abandoned:
            await self._answer(batch)
        except Exception as error:
            if len(batch) == 1:
                batch[0].settle(error)
                return
            # Each is predicted alone, so that the fault of one request fails no other.
            for part in batch:
                await self._answer([part])
        else:
            start = 0
            for part in batch:
                part.settle(results[start : start + len(part.rows)])
                start += len(part.rows)

    def _predict_batch(self, batch: Sequence[_Part]) -> list[Any]:
        """Predict a batch, in the lane's thread."""

        def at_yield_point() -> None:
            self._pause_for_shorter_lanes()
            # Starting again without the clients that left is worth it once they had over half of the batch.
            if 2 * sum(part.size for part in batch if part.results.done()) > size:
                raise _Abandoned

        size = sum(part.size for part in batch)
        self.idle.clear()
        try:
            with on_yield(at_yield_point):
                return self._predict(batch[0].predictor, [row for part in batch for row in part.rows])
        finally:
            self.idle.set()

    def _pause_for_shorter_lanes(self) -> None:
        """Leave the processor to the lanes of shorter work while they are predicting."""
        start = monotonic()
        if start < self._next_pause or all(lane.idle.is_set() for lane in self._shorter):
            return
        _wait_until_idle(self._shorter, _MAX_PAUSE_SECONDS)
        paused = monotonic() - start
        self._next_pause = monotonic() + _RUN_FRACTION * paused


def _wait_until_idle(lanes: Sequence[_Lane], seconds: float) -> bool:
    deadline = monotonic() + seconds
    return all(lane.idle.wait(deadline - monotonic()) for lane in lanes)
