"""Every training source as a query against all of them: our index beside bm25s with numba.

python benchmarks/self_retrieval.py configs/reuters.yaml
"""

import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

from gen.config.loading import load_config
from gen.reading.reader import Reader
from gen.tasks import task_for
from retrieval import Index, Retriever, SelfFilter

K, REPEATS = 5, 3
WARM_UP_ROWS = 50

Job = Callable[[list[str], list[str]], object]


def ours(sources: list[str], targets: list[str]) -> object:
    return Index.build(sources).search(sources, K)


def ours_self_filtered(sources: list[str], targets: list[str]) -> object:
    retriever = Retriever(Index.build(sources), sources, targets)
    return retriever.neighbours(sources, K, SelfFilter(sources, targets).gives_away)


def peer(sources: list[str], targets: list[str]) -> object:
    """At its best: tokenised once for both uses, on every core, and compiled beforehand."""
    import bm25s
    import Stemmer

    tokens = bm25s.tokenize(sources, stopwords="en", stemmer=Stemmer.Stemmer("porter"), show_progress=False)
    index = bm25s.BM25(k1=1.2, method="lucene", backend="numba")
    index.index(tokens, show_progress=False)
    return index.retrieve(tokens, k=K, n_threads=os.cpu_count(), show_progress=False)


def measure(job: Job, sources: list[str], targets: list[str]) -> tuple[float, float]:
    """Seconds, and the peak memory of the process in GB."""
    job(sources[:WARM_UP_ROWS], targets[:WARM_UP_ROWS])
    start = time.perf_counter()
    job(sources, targets)
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main(config: str) -> None:
    task = task_for(load_config(config))
    rows = list(map(task.document, Reader(task).split("train")))
    sources, targets = [row.source for row in rows], [row.target for row in rows]
    jobs: dict[str, Job] = {"bm25s with numba": peer, "gen": ours, "gen with the self-filter": ours_self_filtered}
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    # A fresh process each time, so that no cache carries over and the memory is the job's own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in list(jobs) * REPEATS:
            results[name].append(pool.submit(measure, jobs[name], sources, targets).result())

    seconds = {name: median(taken for taken, _ in runs) for name, runs in results.items()}
    print(f"{len(rows):,} rows, k={K}, {os.cpu_count()} cores, median of {REPEATS}\n")
    print("| | seconds | speed against bm25s | peak GB |\n| --- | --- | --- | --- |")
    for name, runs in results.items():
        ratio = seconds["bm25s with numba"] / seconds[name]
        print(f"| {name} | {seconds[name]:.2f} | {ratio:.2f} × | {max(memory for _, memory in runs):.2f} |")


if __name__ == "__main__":
    main(sys.argv[1])
