"""What grounding does in the runs of a `gen compare --vary retrieval.k=0,3`, and what it costs.

python benchmarks/grounding.py runs/reuters-compare data/reuters/test.jsonl
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from generation import by_gen, loaded
from measuring import Line, print_table, timed

from gen.datasets.reader import RowReader
from gen.tasks.seq2seq.prompts import grounded, prompt
from retrieval.grounding.words import target_words

TIMED_ROWS, TURN = 256, 32


def invented_names(task: Any, run: Path) -> float:
    """The share of a run's predictions with a name that neither the source nor the true target has."""
    rows = map(json.loads, (run / "predictions.jsonl").read_bytes().splitlines())
    invented = (task.unsupported(row["prediction"], f"{row['source']}\n{row['target']}") for row in rows)
    return fmean(any(map(str.isalpha, words)) for words in invented)


def lines(folder: str, test_file: str) -> Iterator[Line]:
    without, with_neighbours = (sorted(Path(folder).glob(f"retrieval.k={k}/seed-*")) for k in (0, 3))
    own = loaded(str(with_neighbours[0]))
    task = own.task
    shares = [fmean(invented_names(task, run) for run in runs) for runs in (with_neighbours, without)]
    yield Line("predictions with an invented name", "k=0", f"{shares[0]:.1%} and {shares[1]:.1%}")

    rows = [row for _, row in RowReader(task).input(Path(test_file), gold=True)][:TIMED_ROWS]
    by_gen(own, rows[-TURN:])
    searching, items = timed(own.items, rows)
    target_words.cache_clear()
    choosing, shown = timed(lambda: [grounded(item, task.config, task.fitted).examples for item in items])
    with own.job() as job:
        prompts = (prompt(item.row, each, None, task.config) for item, each in zip(items, shown, strict=True))
        inputs, whole, bare = own.generator.encode(list(prompts), job), 0.0, 0.0
        for start in range(0, len(items), TURN):  # in turns, since the machine's speed drifts
            whole += timed(own.outcomes, items[start : start + TURN], job)[0]
            bare += timed(own.generator.generate, inputs[start : start + TURN], job)[0]
    parts = f"Preparing the neighbours takes {choosing / bare:.1%}, and finding them {searching / bare:.1%}"
    yield Line("grounded generation", "the bare search on the same inputs", f"{whole / bare:.2f} × the time. {parts}")
    passed = sum(map(len, shown)) / sum(len(each.neighbours) for each in items)
    yield Line("neighbours that the gate passes", "all", f"{passed:.0%}")


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
