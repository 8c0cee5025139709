"""Training by the clock: a number of steps that follows it, and checkpoints by time and on SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil
from time import monotonic
from typing import Any, NamedTuple

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from gen.models import processes
from gen.utils.console import log

_STABLE = 0.4  # of the steps come before the decay
_TRAINED_ENOUGH = 0.2  # of the steps. How long a search takes depends on how sure the model is
_REVISIONS, _PLANNED_STEPS = 20, 2  # in a whole training; the weight of the first plan beside the measured steps
_TERMINATED = 128 + signal.SIGTERM


def warmup_stable_decay(step: int, warmup: int, steps: int) -> float:
    """The share of the learning rate (Hägele et al., 2024). Before the decay, it is the same for any `steps`.

    >>> [warmup_stable_decay(step, 2, 10) for step in (1, 2, 4, 7, 10)]
    [0.5, 1, 1, 0.5, 0.0]
    """
    rising, falling = step / warmup if warmup else 1, (steps - step) / ((1 - _STABLE) * steps)
    return min(1, rising, 1 if step <= _STABLE * steps else falling)


class Deadline(NamedTuple):
    """`keep` stores a new number of steps. With the last, a training makes the very same updates again."""

    steps: int
    most_steps: int
    step_seconds: float
    ends: float  # by `time.monotonic`
    measured_end: Callable[[], float]  # the same, by how fast the model now predicts
    keep: Callable[[int], object]


class FitToClock(TrainerCallback):
    """Revises the number of steps by how long they really take, until the learning rate starts to decay."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline, self._every = deadline, max(deadline.steps // _REVISIONS, 1)
        self._ends, self._is_measured = deadline.ends, False

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        state.max_steps = self._deadline.steps

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        done, deadline, now = state.global_step, self._deadline, monotonic()
        if done == 1:
            self._start = now  # the first step is slow
        elif done % self._every == 0 and done + 1 <= _STABLE * state.max_steps:
            seconds = (now - self._start + _PLANNED_STEPS * deadline.step_seconds) / (done - 1 + _PLANNED_STEPS)
            if done >= _TRAINED_ENOUGH * state.max_steps and not self._is_measured:
                self._ends, self._is_measured = deadline.measured_end(), True
                self._start += monotonic() - now
            fitting = max(done + int((self._ends - monotonic()) / seconds), ceil((done + 1) / _STABLE))
            steps = processes.broadcast(min(fitting, deadline.most_steps))
            if steps != state.max_steps:
                processes.only_on_main(lambda: deadline.keep(steps))
                state.max_steps = steps


class SaveInTime(TrainerCallback):
    """Saves a checkpoint when the last is `minutes` old. On SIGTERM it saves one and ends the process."""

    def __init__(self, minutes: float) -> None:
        self._seconds, self._saved, self._is_signalled, self._must_end = 60 * minutes, monotonic(), False, False

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # which alone gets signals
            yield
            return
        before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_signalled", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
        if self._is_signalled:  # during the last checkpoint
            self._end()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        votes = processes.gathered(lambda: (self._is_signalled, monotonic() - self._saved >= self._seconds))
        self._must_end = any(is_signalled for is_signalled, _ in votes)
        control.should_save |= any(map(any, votes))

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._saved = monotonic()
        if self._must_end:
            self._end()

    def _end(self) -> None:
        log.info("Stopped by SIGTERM, with a checkpoint. The same command goes on from it.")
        raise SystemExit(_TERMINATED)
