"""Predictions within a limit of characters, against free ones that are cut there.

python benchmarks/limits.py runs/wikinews-ja data/wikinews-ja/test.jsonl 20
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from generation import by_gen, loaded
from measuring import Line, print_table, timed

from gen.datasets.reader import RowReader


def lines(run: str, test_file: str, characters: str, *overrides: str) -> Iterator[Line]:
    own, limit = loaded(run, *overrides), int(characters)
    rows = [row for _, row in RowReader(own.task).input(Path(test_file), gold=True)]
    seconds, free = timed(by_gen, own, rows)
    taken, limited = timed(by_gen, own, [row.model_copy(update={"max_characters": limit}) for row in rows])
    rouge = [
        own.task.metric().evaluate(rows, each)["rouge1"] for each in (limited, [text[:limit] for text in free], free)
    ]
    fit = [fmean(len(text) <= limit for text in each) for each in (limited, free)]
    work = f"`max_characters` of {limit}"
    yield Line(work, "the free prediction, cut", f"ROUGE-1 {rouge[0]:.1f} and {rouge[1]:.1f}")
    yield Line(
        work,
        "no limit",
        f"{fit[0]:.0%} and {fit[1]:.0%} fit; ROUGE-1 {rouge[2]:.1f} with none; {taken / seconds:.1f} × the time",
    )


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
