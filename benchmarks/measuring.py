"""Clocks, memory, and the facts about the machine that go with every figure."""

import argparse
import os
import platform
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent


class Line(NamedTuple):
    """One line of the table that a speed benchmark prints."""

    work: str
    against: str
    result: str


def print_table(lines: Iterable[Line]) -> None:
    """Print each line as soon as it is measured."""
    print(f"{machine()}, {threads()} thread(s), {clock_name()} time, commit {commit()}\n")
    print("| work | against | result |\n| --- | --- | --- |")
    for line in lines:
        print(f"| {' | '.join(line)} |", flush=True)


def run_named(
    benchmarks: Mapping[str, Callable[..., Iterable[Line]]], arguments: Sequence[str], usage: str | None
) -> None:
    """Run the benchmark that the first argument names, with the other arguments, and print its table."""
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("arguments", nargs="+")
    given = parser.parse_args(arguments)
    print_table(benchmarks[given.benchmark](*given.arguments))


def threads() -> int:
    """Return the number of threads that a model may use."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdecimal() else os.cpu_count() or 1


def gpu_name() -> str | None:
    """Return the name of the GPU. A job that has not imported torch uses none."""
    torch = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_available() else None


def clock_name() -> str:
    """Return `cpu` for a job on one CPU thread, and otherwise `wall`. Other jobs hardly change CPU time."""
    return "cpu" if threads() == 1 and not gpu_name() else "wall"


def clock() -> Callable[[], float]:
    """Return the clock that `clock_name` names."""
    return time.process_time if clock_name() == "cpu" else time.perf_counter


def timed(work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """Call a function, and return the seconds that it took and its result."""
    now = clock()
    start = now()
    result = work(*arguments)
    return now() - start, result


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def in_fresh_process(work: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a new process, which inherits no cache. A spawned process would inherit our peak memory."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def machine() -> str:
    """Name the GPU, or else the CPU and whether it has bf16, which changes what fits into a time budget."""
    if name := gpu_name():
        return name
    info = Path("/proc/cpuinfo")
    text = info.read_text(encoding="utf-8") if info.exists() else ""
    if not (model := re.search(r"^model name\s*: (.*)", text, re.MULTILINE)):
        return platform.processor() or platform.machine()
    return f"{model[1]} {'with' if 'bf16' in text else 'without'} bf16"


def commit() -> str | None:
    """Return the current commit, with a `+` if code has been changed since. Outside git there is none."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()

    try:
        return git("rev-parse", "--short=7", "HEAD") + ("+" if git("status", "--porcelain", "--", "*.py") else "")
    except (OSError, subprocess.CalledProcessError):
        return None
