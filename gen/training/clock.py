"""Decides when a training ends, and saves checkpoints at intervals and on SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil, inf
from time import monotonic
from typing import Any, NamedTuple

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from gen.models import processes
from gen.training.schedule import Pace
from gen.utils.console import log

_STABLE_FRACTION = 0.4  # the fraction of the steps that come before the decay
# Prediction is timed after this fraction of the steps, because a search is faster once the model is confident.
_TIME_PREDICTION_AFTER = 0.2
_REVISIONS = 20  # the number of steps is revised after every twentieth of the planned steps
_PRIOR_STEPS = 2  # the planned time of a step has the weight of this many measured steps
_FEWEST_EPOCHS = 2
_SIGTERM_EXIT_CODE = 128 + signal.SIGTERM


def warmup_stable_decay(step: int, warmup: int, steps: int) -> float:
    """Return the factor for the learning rate at a step (Hägele et al., 2024).

    Before the decay begins, the factor is the same for any number of `steps`.

    >>> [warmup_stable_decay(step, 2, 10) for step in (1, 2, 4, 7, 10)]
    [0.5, 1, 1, 0.5, 0.0]
    """
    rising = step / warmup if warmup else 1
    falling = (steps - step) / ((1 - _STABLE_FRACTION) * steps)
    return min(1, rising, 1 if step <= _STABLE_FRACTION * steps else falling)


class Deadline(NamedTuple):
    """Holds the planned number of steps and the time at which training must end.

    `store_steps` gets each revised number of steps. A training that is given the last one repeats the same updates.
    """

    steps: int
    most_steps: int
    step_seconds: float
    ends: float  # by `time.monotonic`
    measured_end: Callable[[], float]  # returns `ends`, corrected by how fast the model now predicts
    store_steps: Callable[[int], object]
    pace: Pace
    tolerance: float  # the seconds after `ends` at which training stops, even before its last step


class FitToClock(TrainerCallback):
    """Revises the number of steps by their measured time, until the learning rate starts to decay.

    Until then the rate does not depend on that number. So the weights are the same as if the final number had been
    given from the start, and the run's `config.yaml` repeats the training.

    If the machine becomes much slower after that, the training is stopped before its last step.
    """

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._interval = max(deadline.steps // _REVISIONS, 1)
        self._ends = deadline.ends
        self._is_measured = False

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        state.max_steps = self._deadline.steps

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        done = state.global_step
        deadline = self._deadline
        now = monotonic()
        if done == 1:
            self._start = now  # the first step is slow
        elif done % self._interval == 0 and done + 1 <= _STABLE_FRACTION * state.max_steps:
            total_seconds = now - self._start + _PRIOR_STEPS * deadline.step_seconds
            work = deadline.pace.work(done)
            step_seconds = total_seconds / (work - deadline.pace.work(1) + _PRIOR_STEPS)
            if done >= _TIME_PREDICTION_AFTER * state.max_steps and not self._is_measured:
                self._ends = deadline.measured_end()
                self._is_measured = True
                self._start += monotonic() - now
            affordable = int(deadline.pace.steps(work + (self._ends - monotonic()) / step_seconds))
            fewest = ceil((done + 1) / _STABLE_FRACTION)  # with fewer steps, the decay would have begun already
            steps = processes.broadcast(min(max(affordable, fewest), deadline.most_steps))
            if steps != state.max_steps:
                processes.only_on_main(lambda: deadline.store_steps(steps))
                state.max_steps = steps
        elif done < state.max_steps and processes.broadcast(now > self._ends + deadline.tolerance):
            log.warning(f"The time is up after {done:,} of {state.max_steps:,} steps. The machine has become slower.")
            stop(args, control)


class StopWhenFitted(TrainerCallback):
    """Ends the training once the logged loss is below a limit, from the end of the second epoch on."""

    def __init__(self, limit: float) -> None:
        self._limit = limit

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any) -> None:
        # Before that, a low loss may only mean that the last batches lacked a rare label.
        has_seen_all = (state.epoch or 0) >= _FEWEST_EPOCHS
        if has_seen_all and state.global_step < state.max_steps and given["logs"].get("loss", inf) < self._limit:
            log.info(f"Stopped early at step {state.global_step:,}: the model fits the training rows.")
            stop(args, control)


def stop(args: TrainingArguments, control: TrainerControl) -> None:
    """End the training after this step, with an evaluation if it has any, and a checkpoint."""
    control.should_training_stop = True
    control.should_evaluate = args.eval_strategy != "no"
    control.should_save = True


class SaveInTime(TrainerCallback):
    """Saves a checkpoint when the last one is `minutes` old. On SIGTERM it saves one and ends the process."""

    def __init__(self, minutes: float) -> None:
        self._seconds = 60 * minutes
        self._last_save = monotonic()
        self._is_signalled = False
        self._must_end = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Handle SIGTERM while the block runs."""
        if threading.current_thread() is not threading.main_thread():  # only the main thread gets signals
            yield
            return
        before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_signalled", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
        if self._is_signalled:  # the signal came while the last checkpoint was written
            self._end()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        votes = processes.gathered(lambda: (self._is_signalled, monotonic() - self._last_save >= self._seconds))
        self._must_end = any(is_signalled for is_signalled, _ in votes)
        control.should_save |= any(map(any, votes))

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._last_save = monotonic()
        if self._must_end:
            self._end()

    def _end(self) -> None:
        log.info("Stopped by SIGTERM, with a checkpoint. The same command goes on from it.")
        raise SystemExit(_SIGTERM_EXIT_CODE)
