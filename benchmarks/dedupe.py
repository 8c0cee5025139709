"""`gen dedupe` on a table of the names in some labelled pairs. It is scored on the pairs of the first file.

python benchmarks/dedupe.py runs/names-ja data/names-ja/{test,dev,train}.jsonl
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from made_up import write_rows
from measuring import timed

from gen.cli import app
from gen.inference.run_folder import RunFolder
from gen.io.records import Record
from gen.metrics.labels import BinaryF1
from gen.tasks.base import ComparesEntries
from gen.tasks.registry import task_for
from gen.workflows.dedupe.table import Table

NAMES, CANDIDATES = 10_000, 5


def read(path: str | Path) -> list[dict[str, Any]]:
    return list(map(json.loads, Path(path).read_bytes().splitlines()))


def clusters(run: str, names: list[str]) -> dict[str, int]:
    with TemporaryDirectory() as folder:
        table, output = write_rows(Path(folder, "in.jsonl"), ({"name": name} for name in names)), f"{folder}/out.jsonl"
        files = ["--run", run, "--input", table, "--output", output]
        app(["dedupe", *files, "--candidates", str(CANDIDATES)], standalone_mode=False)
        return {row["name"]: row["cluster"] for row in read(output)}


def candidate_recall(run: str, names: list[str], matches: list[tuple[str, str]]) -> float:
    task = task_for(RunFolder(Path(run)).read_config([]))
    assert isinstance(task, ComparesEntries)
    table = Table((Record("", {"name": name}) for name in names), ["name"], task.other_spellings)
    entries = dict(zip(names, table.entries, strict=True))
    shown = {frozenset(pair) for pair in table.candidate_pairs(CANDIDATES)}
    pairs = [frozenset((entries[left], entries[right])) for left, right in matches]
    return 100 * sum(len(pair) == 1 or pair in shown for pair in pairs) / len(pairs)


def main(run: str, *files: str) -> None:
    names = list(dict.fromkeys(row[side] for file in files for row in read(file) for side in ("left", "right")))[:NAMES]
    seconds, found = timed(clusters, run, names)
    labelled = [row for row in read(files[0]) if row["left"] in found and row["right"] in found]
    together = [found[row["left"]] == found[row["right"]] for row in labelled]
    recall = candidate_recall(run, names, [(row["left"], row["right"]) for row in labelled if row["label"]])
    print(f"{len(names):,} names in {seconds:.0f} s. The candidates hold {recall:.1f}% of the labelled matches.")
    gold = [SimpleNamespace(label=bool(row["label"])) for row in labelled]
    print(json.dumps(BinaryF1().evaluate(gold, [SimpleNamespace(match=each) for each in together])))


if __name__ == "__main__":
    main(*sys.argv[1:])
