"""Every training source as a query against all of them: our index beside bm25s with numba.

python benchmarks/self_retrieval.py configs/reuters.yaml
"""

import os
import sys
from collections.abc import Callable, Iterator
from random import Random
from statistics import median

from measuring import Line, in_fresh_process, peak_gigabytes, print_table, timed

from gen.datasets.reader import RowReader
from gen.tasks.base import Retrieves
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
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
    return timed(job, sources, targets)[0], peak_gigabytes()


def measure_many(sources: list[str], targets: list[str], count: int) -> tuple[float, float]:
    """Each article is made of the halves of two real ones."""
    rng = Random(0)
    pairs = (rng.sample(sources, 2) for _ in range(count))
    made = [one[: len(one) // 2] + other[len(other) // 2 :] for one, other in pairs]
    return measure(ours_self_filtered, made, rng.choices(targets, k=count))


def lines(config: str, many: str = "200000") -> Iterator[Line]:
    task = task_for(load_config(config))
    assert isinstance(task, Retrieves)
    rows = list(map(task.document, RowReader(task).split("train")))
    texts = [row.source for row in rows], [row.target for row in rows]
    runs = [
        [in_fresh_process(measure, job, *texts) for job in (peer, ours, ours_self_filtered)] for _ in range(REPEATS)
    ]
    theirs, *own = (median(seconds for seconds, _ in each) for each in zip(*runs, strict=True))
    for work, seconds in zip((f"self-retrieval, {len(rows):,} articles", "the same, self-filtered"), own, strict=True):
        yield Line(work, "bm25s with numba", f"{theirs / seconds:.2f} × ({seconds:.1f} and {theirs:.1f} s)")
    if count := int(many):
        seconds, memory = in_fresh_process(measure_many, *texts, count)
        yield Line(f"the same, {count:,} articles", "", f"{seconds:.0f} s, {memory:.2f} GB")


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
