"""Writes messages and progress bars to stderr, which leaves stdout for results."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Self

from tqdm import tqdm

_CONSOLE_ONLY = "console_only"
_Note = tuple[int, str, str, str]


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


log = logging.getLogger("gen")
log.addHandler(_AboveProgressBar())
log.setLevel(logging.INFO)
log.propagate = False
logging.getLogger("retrieval").parent = log


def counted(count: int, words: str) -> str:
    """Return the count and the words that follow it, in which `[singular|plural]` agrees with the count.

    >>> counted(1, "row[|s] [is|are] empty"), counted(1200, "row[|s] [is|are] empty")
    ('1 row is empty', '1,200 rows are empty')
    """
    return f"{count:,} " + re.sub(r"\[([^][|]*)\|([^][|]*)]", r"\1" if count == 1 else r"\2", words)


def share_of(count: int, total: int, noun: str, words: str = "") -> str:
    """Return a phrase for a count out of a total, with singular and plural as in `counted`.

    >>> share_of(1, 5, "row[|s]", "[has|have] a link")
    '1 of 5 rows has a link'
    """
    return counted(count, f"of {counted(total, noun)} {words}").rstrip()


class Counts:
    """Adds up what a job has to say about its rows, so that each message is logged once with its count."""

    def __init__(self) -> None:
        self._counts: Counter[_Note] = Counter()
        self._totals: Counter[_Note] = Counter()

    def add(self, count: int, noun: str, words: str, *, of: int = 0, warns: bool = True, opening: str = "") -> None:
        """Add to the count of a message. It is worded by `counted` or, if `of` gives a total, by `share_of`."""
        note = (logging.WARNING if warns else logging.INFO, opening, noun, words)
        self._counts[note] += count
        self._totals[note] += of

    def inform(self, count: int, noun: str, words: str) -> None:
        self.add(count, noun, words, warns=False)

    def update(self, other: Self) -> None:
        self._counts.update(other._counts)
        self._totals.update(other._totals)

    def report(self) -> None:
        """Log each message whose count is above 0, and reset the counts."""
        for note, count in (+self._counts).items():
            level, opening, noun, words = note
            total = self._totals[note]
            if total == 1 and level == logging.INFO:  # a program that predicts row by row would get a line for each
                continue
            message = share_of(count, total, noun, words) if total else counted(count, f"{noun} {words}")
            log.log(level, opening + message)
        self._counts.clear()
        self._totals.clear()


def log_to_console(message: str) -> None:
    """Log a message to stderr only. Use it for words from the user's rows, because the log file stays in the run."""
    log.info(message, extra={_CONSOLE_ONLY: True})


@lru_cache
def say_once(message: str) -> None:
    """Log a message once, though its file is read several times."""
    log.info(message)


@lru_cache
def warn_once(message: str) -> None:
    """Log a warning once, though its file is read several times."""
    log.warning(message)


def progress(description: str | None, total: int | None, unit: str, done: int = 0) -> tqdm:
    """Return a progress bar. It is redrawn rarely when stderr is a file, and hidden without a description."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=done,
        mininterval=interval,
        maxinterval=60,
        smoothing=0.02,
        file=sys.stderr,
        disable=description is None or not log.isEnabledFor(logging.INFO),
    )


@contextmanager
def captured() -> Iterator[list[str]]:
    """Keep the block's messages off stderr, and put them into the given list when the block ends."""
    messages = list[str]()
    handlers = log.handlers
    transcript = Transcript()
    log.handlers = [transcript]
    try:
        yield messages
    finally:
        log.handlers = handlers
        messages += [record.getMessage() for record in transcript.buffer]


class Transcript(logging.Handler):
    """Keeps the messages from the start of a job, and appends them to a log file once there is a place for one.

    A log that cannot be written does not stop the job. The user is warned once, and the messages wait in `buffer`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self.buffer: list[logging.LogRecord] = []
        self._path: Path | None = None
        self._has_warned = False

    def __enter__(self) -> Self:
        log.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        log.removeHandler(self)

    def write_to(self, path: Path) -> None:
        """Append the messages so far, and all later ones, to this file."""
        self._path = path.absolute()
        self._write_buffer()

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, _CONSOLE_ONLY, False):
            self.buffer.append(record)
            self._write_buffer()

    def _write_buffer(self) -> None:
        if not self._path:
            return
        try:
            with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                while self.buffer:
                    file.write(self.format(self.buffer[0]) + "\n")
                    file.flush()
                    del self.buffer[0]
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    f"cannot write to {self._path}: {error.strerror or error}. Free some space now, because the "
                    "model is saved in the same folder. The job continues."
                )
