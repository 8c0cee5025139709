"""Keeps an object in a child process, and calls its methods there.

`multiprocessing` does not fit: its child imports the user's main script again, and with it whatever that imports.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock
from typing import Any

from gen.errors import GenError

# The child gets this process's search path as its arguments, so that it imports the same code.
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class InChildProcess:
    """Builds `factory(*arguments)` in a new Python process, which ends when this object is closed or collected.

    The factory, the arguments and the results must be picklable. An error in the child is raised here. If the child
    dies or a call is interrupted, the next call starts a new child. Threads may share the object.
    """

    def __init__(self, factory: Callable[..., Any], *arguments: Any) -> None:
        self._opening = (factory, arguments)
        self._lock = Lock()
        self._start()

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the object. An iterator comes back as a list."""
        with self._lock:
            if not self._stop.alive:
                self._start()
            return self._ask((method, arguments))

    def close(self) -> None:
        self._stop()

    def _start(self) -> None:
        command = [sys.executable, "-c", _SERVE, *map(str, sys.path)]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._stop = weakref.finalize(self, _end, self._child)
        try:
            self._ask(self._opening)
        except BaseException:
            self.close()
            raise

    def _ask(self, request: tuple[Any, tuple[Any, ...]]) -> Any:
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
            result, error = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as failure:
            self.close()
            raise GenError(
                f"the process that runs CTranslate2 has ended, with the status {self._child.returncode}. "
                "It may have run out of memory. Try again, or set decoding.engine=transformers."
            ) from failure
        except BaseException:  # such as Ctrl+C. The answer would otherwise be taken for that of the next call.
            self.close()
            raise
        if error:
            raise error
        return result


def _end(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    for pipe in filter(None, (child.stdin, child.stdout)):
        with suppress(OSError):
            pipe.close()
    child.wait()


def serve() -> None:
    """Answer the parent's requests until it closes the pipe. The first request builds the object."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl+C does
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # what a library prints is no answer
    served = None
    while True:
        try:
            action, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            if callable(action):
                served = action(*arguments)
                result = None
            else:
                result = getattr(served, action)(*arguments)
            answer = pickle.dumps((list(result) if isinstance(result, Iterator) else result, None))
        except Exception as error:
            answer = pickle.dumps((None, error))
        answers.write(answer)
        answers.flush()
