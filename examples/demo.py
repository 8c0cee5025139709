"""Train t5-small to write the subject lines of made-up support tickets, and compare it with baselines.

No row is chosen by its target or by its prediction. The demo takes the first rows and shows the first rows.
"""

import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from textwrap import fill
from typing import Any

from tickets import TEST_PRODUCTS, TRAINING_PRODUCTS, tickets

from gen.cli import app

CONFIG = Path("examples/demo.yaml")
FOLDER = Path("runs/tickets")
TRAIN = FOLDER / "train.jsonl"
TEST = FOLDER / "test.jsonl"
TRAIN_ROWS = 1200
TEST_ROWS = 100
SHOWN_ROWS = 4
UNTRAINED = ("training.epochs=0", "retrieval.k=0", "decoding={engine: transformers, num_beams: 1, max_new_tokens: 24}")
COLUMNS = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "exact_match": "exact match"}

Row = dict[str, Any]


def gen(*arguments: object) -> str:
    """Run a command and return what it prints. It runs in this process, so that torch is imported only once."""
    words = list(map(str, arguments))
    print("\n$ gen", *words, file=sys.stderr)
    printed = BytesIO()
    with redirect_stdout(TextIOWrapper(printed, "utf-8")):
        app(words, standalone_mode=False)
        return printed.getvalue().decode()


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def write_data() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_rows(TRAIN, islice(tickets(TRAINING_PRODUCTS, seed=0), TRAIN_ROWS))
    write_rows(TEST, islice(tickets(TEST_PRODUCTS, seed=1), TEST_ROWS))


def train_and_test(name: str, *overrides: str) -> tuple[list[Row], Row]:
    """Train a run, and return the test rows with its predictions, and its metrics."""
    run = FOLDER / name
    predictions = FOLDER / f"{name}.jsonl"
    gen("train", "--config", CONFIG, f"output={run}", *overrides)
    gen("generate", "--run", run, "--input", TEST, "--output", predictions, "--explain", "--overwrite")
    metrics = json.loads(gen("evaluate", "--run", run, "--predictions", predictions))
    return list(map(json.loads, predictions.read_bytes().splitlines())), metrics


def show_rows(before: list[Row], after: list[Row]) -> None:
    print(f"\nThe first {SHOWN_ROWS} test tickets. They are made up, and their products are in no training ticket.")
    for untrained, trained in islice(zip(before, after, strict=True), SHOWN_ROWS):
        lines = {
            "ticket": trained["ticket"],
            "before": untrained["prediction"],
            "after": trained["prediction"],
            "target": trained["subject"],
        }
        print()
        for label, text in lines.items():
            print(fill(text or "(empty)", 110, initial_indent=f"{label:>8}  ", subsequent_indent=" " * 10))


def show_scores(scores: dict[str, Row]) -> None:
    print(f"\n{f'{TEST_ROWS} made-up tickets':<22}" + "".join(f"{title:>13}" for title in COLUMNS.values()))
    for name, metrics in scores.items():
        print(f"{name.replace('_', ' '):<22}" + "".join(f"{metrics[key]:13.1f}" for key in COLUMNS))
    print("\nReal text is harder than these tickets. docs/results.md has the scores on public data.")


def main() -> None:
    write_data()
    rows_before, before = train_and_test("untrained", *UNTRAINED)
    rows_after, after = train_and_test("trained")
    show_rows(rows_before, rows_after)
    show_scores(after["baselines"] | {"before training": before, "after training": after})


if __name__ == "__main__":
    main()
