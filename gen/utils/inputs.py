"""The registry of a command's input files, which keeps the command from writing over one of them.

A reader calls `register_input` where it opens a file, so no command has to list its inputs. The registry is a context
variable: it ends with its block, and two calls in one process never share it.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any, TypeVar

from gen.errors import InputConflictError

STANDARD_STREAM = Path("-")

T = TypeVar("T")
FileId = tuple[int, int]
InputCheck = Callable[[Path, bool], None]  # takes the path, and whether the file is being opened


class Inputs:
    """Holds the files that were registered in one block. Every name of a file, such as a link, counts as that file."""

    def __init__(self, check: InputCheck | None = None) -> None:
        self._check = check
        self._paths: dict[FileId, Path] = {}
        self.conflict: InputConflictError | None = None

    def __contains__(self, path: Path) -> bool:
        identity = file_id(path)
        if identity is None or identity not in self._paths:
            return False
        # The system reuses the inode of a deleted file, so the registered name must still lead to it.
        return input_id(self._paths[identity]) == identity

    def paths(self) -> list[Path]:
        """Return one name for each registered file."""
        return list(self._paths.values())

    def add(self, path: Path, *, is_opened: bool) -> None:
        """Record a file, and raise if the block's check refuses it."""
        if identity := input_id(path):
            self._paths[identity] = path
        if not self._check:
            return
        try:
            self._check(path, is_opened)
        except InputConflictError as error:
            self.conflict = error
            raise


_active: ContextVar[tuple[Inputs, ...]] = ContextVar("inputs", default=())


@contextmanager
def recording_inputs(check: InputCheck | None = None) -> Iterator[Inputs]:
    """Record the files that are registered in the block, starting with those of any block around it.

    It can also decorate a command that opens a config or a run before it claims its outputs.

    Args:
        check: Called for each registered file. It may raise `InputConflictError` to refuse the file.

    Returns:
        A context manager that gives the registry.

    >>> with recording_inputs() as inputs:
    ...     register_input(Path(__file__))
    >>> Path(__file__) in inputs
    True
    """
    inputs = Inputs(check)
    outer = _active.get()
    for path in outer[-1].paths() if outer else []:
        inputs.add(path, is_opened=False)
    token = _active.set((*outer, inputs))
    try:
        yield inputs
    finally:
        _active.reset(token)


@contextmanager
def without_recording() -> Iterator[None]:
    """Register nothing in the block. This is for inspecting an output before it is replaced."""
    token = _active.set(())
    try:
        yield
    finally:
        _active.reset(token)


def register_input(path: Path) -> None:
    """Register a file that is about to be opened for reading. `-` is stdin.

    Raises:
        InputConflictError: The command also writes this file, or the file is an unfinished output.
    """
    for inputs in _active.get():
        inputs.add(path, is_opened=True)


def protect_input(path: Path) -> None:
    """Register a file that the command may never open, such as `data.test` or the model card of a run."""
    for inputs in _active.get():
        inputs.add(path, is_opened=False)


def raise_input_conflict() -> None:
    """Raise any earlier refusal of an input again. Writers call this, since a reader may have caught the error."""
    for inputs in _active.get():
        if inputs.conflict:
            raise inputs.conflict


def bound_to_inputs(values: Iterator[T]) -> Iterator[T]:
    """Return an iterator that registers its files with the caller's registry, whichever thread advances it."""
    context = copy_context()

    def advance() -> Iterator[T]:
        while True:
            try:
                value = context.run(values.__next__)
            except StopIteration:
                return
            yield value

    return advance()


def input_id(path: Path) -> FileId | None:
    """Return the identity of an input. For `-`, it is that of the file that stdin is redirected from."""
    return file_id(sys.stdin if path == STANDARD_STREAM else path)


def file_id(file: Path | IO[Any] | None) -> FileId | None:
    """Return the device and inode of a regular file, which are the same for all its names, or None for any other."""
    if file is None:  # a closed standard stream
        return None
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if S_ISREG(status.st_mode) else None
