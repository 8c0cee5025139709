"""Schedules the predictions of the server.

Requests that arrive together are predicted in one batch. Work is sorted by its tokens into lanes, each with threads of
its own, so that a short request never waits for a long one. At its yield points, a batch pauses for the lanes of
shorter work, and stops if its clients have gone.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from threading import Event, Lock
from time import monotonic
from typing import Any

from templates.scoring.yielding import on_yield

MAX_BATCH_ROWS = 128
# A size is a number of tokens. Even the shortest row takes some work, so each row counts as `_ROW_OVERHEAD` more.
_ROW_OVERHEAD = 32
_SHORT_PART_SIZE = 2**10
_SHORT_BATCH_SIZE = 2**12
_MAX_BATCH_SIZE = 2**14  # a single row may be larger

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
        workers: How many batches a lane may predict at once. The lane of the longest rows has one, to save memory.
    """

    def __init__(self, predict: Predict, workers: int = 1) -> None:
        short = _Lane(predict, _SHORT_PART_SIZE, _SHORT_BATCH_SIZE, workers, shorter=[])
        medium = _Lane(predict, _MAX_BATCH_SIZE, _MAX_BATCH_SIZE, workers, shorter=[short])
        long = _Lane(predict, inf, _MAX_BATCH_SIZE, 1, shorter=[short, medium])
        self._lanes = [short, medium, long]
        self._workers = workers
        self._unfinished: set[_Part] = set()
        self._is_stopped = False

    async def results(self, predictor: Hashable, rows: Sequence[Any], tokens: Sequence[int]) -> list[Any]:
        """Return a result for each row. Cancelling the call stops the work on them.

        A large request has only one part for each worker in the queue, so it takes turns with the others in its lane.

        Args:
            predictor: What predicts the rows. Only requests with the same one share a batch.
            rows: The rows.
            tokens: The number of tokens in each row.
        """
        results = []
        queued: deque[_Part] = deque()
        try:
            for part_rows, size in _split(rows, tokens):
                if len(queued) == self._workers:
                    results += await self._oldest_results(queued)
                queued.append(self._enqueue(predictor, part_rows, size))
            while queued:
                results += await self._oldest_results(queued)
        finally:
            for part in queued:
                part.results.cancel()
                self._unfinished.remove(part)
                self._lane_for(part).discard(part)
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

    def _enqueue(self, predictor: Hashable, rows: Sequence[Any], size: int) -> _Part:
        if self._is_stopped:
            raise ServerStopping
        part = _Part(predictor, rows, size, asyncio.get_running_loop().create_future())
        self._lane_for(part).add(part)
        self._unfinished.add(part)
        return part

    async def _oldest_results(self, queued: deque[_Part]) -> list[Any]:
        """Wait for the first of a request's parts, remove it, and return its results."""
        results = await queued[0].results
        self._unfinished.remove(queued.popleft())
        return results

    def _lane_for(self, part: _Part) -> "_Lane":
        return next(lane for lane in self._lanes if part.size <= lane.part_size)


def _split(rows: Sequence[Any], tokens: Sequence[int]) -> Iterator[tuple[list[Any], int]]:
    """Yield consecutive rows that fit in one batch, with their size."""
    part: list[Any] = []
    size = 0
    for row, row_tokens in zip(rows, tokens, strict=True):
        row_size = row_tokens + _ROW_OVERHEAD
        if part and (len(part) == MAX_BATCH_ROWS or size + row_size > _MAX_BATCH_SIZE):
            yield part, size
            part = []
            size = 0
        part.append(row)
        size += row_size
    if part:
        yield part, size


class _Lane:
    """Predicts parts of up to `part_size`, in batches of up to `batch_size`. Each worker has one batch at a time."""

    def __init__(
        self, predict: Predict, part_size: float, batch_size: int, workers: int, shorter: Sequence["_Lane"]
    ) -> None:
        self.part_size = part_size
        self.idle = Event()
        self.idle.set()
        self._predict = predict
        self._batch_size = batch_size
        self._workers = workers
        self._shorter = shorter
        self._queue: deque[_Part] = deque()
        self._arrived = asyncio.Event()
        self._threads = ThreadPoolExecutor(workers, "predict")
        self._running_batches = 0
        self._running_lock = Lock()

    def add(self, part: _Part) -> None:
        self._queue.append(part)
        self._arrived.set()

    def discard(self, part: _Part) -> None:
        with suppress(ValueError):
            self._queue.remove(part)

    async def work(self) -> None:
        """Predict batches until the call is cancelled."""
        try:
            await asyncio.gather(*(self._worker() for _ in range(self._workers)))
        finally:
            self._threads.shutdown(wait=False)

    async def _worker(self) -> None:
        """Predict batches. It waits a little for as many clients as it has just seen, so a lone one never waits."""
        clients = 1
        seconds = 0.0
        while True:
            await self._gather(1)
            if clients > 1:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(_GATHER_FRACTION * seconds, _MAX_GATHER_SECONDS)):
                        await self._gather(clients)
            if batch := self._take_batch():
                start = monotonic()
                await self._answer(batch)
                seconds = monotonic() - start
                clients = len(batch) + len(self._queue)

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
            fits = rows + len(part.rows) <= MAX_BATCH_ROWS and size + part.size <= self._batch_size
            if not batch or (fits and part.predictor == batch[0].predictor):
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
            results = await asyncio.get_running_loop().run_in_executor(self._threads, self._predict_batch, batch)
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
        """Predict a batch, in one of the lane's threads."""
        size = sum(part.size for part in batch)
        next_pause = 0.0

        def at_yield_point() -> None:
            nonlocal next_pause
            if monotonic() >= next_pause:
                paused = self._pause_for_shorter_lanes()
                next_pause = monotonic() + _RUN_FRACTION * paused
            # Starting again without the clients that left is worth it once they had over half of the batch.
            if 2 * sum(part.size for part in batch if part.results.done()) > size:
                raise _Abandoned

        with self._running(), on_yield(at_yield_point):
            return self._predict(batch[0].predictor, [row for part in batch for row in part.rows])

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Keep `idle` clear while any of the lane's threads is inside."""
        with self._running_lock:
            self._running_batches += 1
            self.idle.clear()
        try:
            yield
        finally:
            with self._running_lock:
                self._running_batches -= 1
                if not self._running_batches:
                    self.idle.set()

    def _pause_for_shorter_lanes(self) -> float:
        """Leave the processor to the lanes of shorter work while they are predicting. Return the seconds paused."""
        if all(lane.idle.is_set() for lane in self._shorter):
            return 0
        start = monotonic()
        _wait_until_idle(self._shorter, _MAX_PAUSE_SECONDS)
        return monotonic() - start


def _wait_until_idle(lanes: Sequence[_Lane], seconds: float) -> bool:
    deadline = monotonic() + seconds
    return all(lane.idle.wait(deadline - monotonic()) for lane in lanes)
