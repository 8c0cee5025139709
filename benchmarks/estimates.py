"""What `gen train` says that it will take, against what it takes, with the random models of full_size.py.

python benchmarks/estimates.py [NAMES]

Each task is trained twice, in a process of its own: for some steps, and for some time. Without a GPU the models are
narrow, and say little of real ones.
"""

import re
import sys
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from full_size import HAS_GPU, JOBS, MODELS
from made_up import save_model, task_rows
from measuring import Line, in_fresh_process, peak_gigabytes, print_table, timed

import gen
from gen.inference.run_folder import RunFolder

ROWS, DEV_ROWS = 10_000, 500
LENGTHS = {"300 steps": {"max_steps": 300}, "0.6 minutes": {"minutes": 0.6}}


def said_and_taken(task: str, model: str, training: dict[str, Any], output: Path) -> str:
    data = {"train": task_rows(task, ROWS), "dev": task_rows(task, DEV_ROWS, seed=1)}
    config = {"task": task, "model": model, "output": str(output), "data": data, "training": training}
    seconds, _ = timed(gen.train, config)
    log = RunFolder(output).log.read_text(encoding="utf-8")
    ((minutes, gigabytes),) = re.findall(r"Estimate: (\S+) minutes in all, and (\S+) GB", log)
    peak = torch.cuda.max_memory_reserved() / 1e9 if HAS_GPU else peak_gigabytes()
    return f"said {minutes} min and {gigabytes} GB, took {seconds / 60:.2f} min and {peak:.1f} GB"


def lines(*names: str) -> Iterator[Line]:
    for name in names or JOBS:
        task, kind, _, _ = JOBS[name]
        with TemporaryDirectory() as folder:
            model = save_model(deepcopy(MODELS[kind]), Path(folder, "model"))
            for length, training in LENGTHS.items():
                yield Line(name, length, in_fresh_process(said_and_taken, task, model, training, Path(folder, length)))


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
