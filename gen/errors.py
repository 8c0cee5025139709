"""The errors that users are shown, and helpers for their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class GenError(Exception):
    """An error that the user can fix, such as a bad file. The message names the place and the remedy."""


class BadRowError(GenError):
    """A fault of one row, which `--skip-bad-rows` would pass over."""


class AmbiguousFileError(GenError):
    """A file whose layout is recognised, but which cannot be read without a setting."""


class InputConflictError(GenError):
    """An input that must not be read: the command also writes it, or another job has not finished writing it."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Return a hint for a wrong name: the closest choice, or else all of them.

    >>> suggest("retreival", ["model", "retrieval"])
    'did you mean retrieval?'
    >>> suggest("x", ["model", "retrieval"])
    'choose from model, retrieval'
    """
    choices = list(choices)
    close = get_close_matches(wrong, choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"


@contextmanager
def writing(place: str | Path, remedy: str) -> Iterator[None]:
    """Turn a failure to write in the block, such as a full disk, into a `GenError` with the place and the remedy."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GenError(f"cannot write to {place}: {error.strerror or error}. {remedy}") from error
