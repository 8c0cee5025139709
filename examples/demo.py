"""Teach t5-small to write the summary line of a docstring, and show what it wrote before and after."""

import json
import random
import sys
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from textwrap import shorten
from typing import Any

from docstrings import docstring_rows

from gen.cli import app

CONFIG, FOLDER = "examples/demo.yaml", Path("runs/demo")
TRAIN, TEST = FOLDER / "train.jsonl", FOLDER / "test.jsonl"
PACKAGES = ("numpy", "scipy", "scikit-learn", "nltk", "networkx")
TRAIN_ROWS, TEST_ROWS, SHOWN_ROWS = 3200, 100, 4
WITH_SCORES = "decoding.n_best=1"

Row = dict[str, Any]


def gen(*arguments: object) -> str:
    """Runs a command in this process, so that torch is imported only once."""
    words = list(map(str, arguments))
    print("\n$ gen", *words, file=sys.stderr)
    with redirect_stdout(TextIOWrapper(printed := BytesIO(), "utf-8")):
        app(words, standalone_mode=False)
        return printed.getvalue().decode()


def write_data() -> None:
    print(f"Reading the docstrings of {', '.join(PACKAGES)}.", file=sys.stderr)
    rows = docstring_rows(PACKAGES)
    random.Random(0).shuffle(rows)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for path, part in ((TEST, rows[:TEST_ROWS]), (TRAIN, rows[TEST_ROWS:][:TRAIN_ROWS])):
        path.write_text("".join(json.dumps(row) + "\n" for row in part), encoding="utf-8")


def train_and_test(name: str, *overrides: str) -> tuple[list[Row], Row]:
    run, predictions = FOLDER / name, FOLDER / f"{name}.jsonl"
    gen("train", "--config", CONFIG, f"output={run}", *overrides)
    gen("generate", "--run", run, "--input", TEST, "--output", predictions, "--explain", "--overwrite", WITH_SCORES)
    metrics = json.loads(gen("evaluate", "--run", run, "--predictions", predictions))
    return list(map(json.loads, predictions.read_bytes().splitlines())), metrics


def show_row(before: Row, after: Row) -> None:
    lines = [("input", after["body"]), *(("neighbour", neighbour["target"]) for neighbour in after["neighbours"])]
    lines += [("before", before["prediction"]), ("after", after["prediction"]), ("target", after["summary"])]
    print("", *(f"{label:>10}  {shorten(text, 105, placeholder=' ...')}" for label, text in lines), sep="\n")


def show_rows(before: list[Row], after: list[Row]) -> None:
    by_score = sorted(zip(before, after, strict=True), key=lambda pair: -pair[1]["alternatives"][0]["score"])
    own = [pair for pair in by_score if all(pair[1]["prediction"] != each["target"] for each in pair[1]["neighbours"])]
    print(f"\nThe model wrote {len(own)} new summaries, and took the others from a neighbour. The surest of the new:")
    for pair in own[:SHOWN_ROWS]:
        show_row(*pair)
    print("\nAnd one from the middle:")
    show_row(*own[len(own) // 2])


def show_scores(scores: dict[str, Row]) -> None:
    print(f"\n{f'{TEST_ROWS} unseen docstrings':<24}ROUGE-1  ROUGE-2  ROUGE-L")
    for name, score in scores.items():
        print(f"{name.replace('_', ' '):<22}{score['rouge1']:9.1f}{score['rouge2']:9.1f}{score['rougeL']:9.1f}")


def main() -> None:
    if not TRAIN.exists():
        write_data()
    rows_before, before = train_and_test(
        "untrained", "training.epochs=0", "decoding={engine: transformers, num_beams: 1, max_new_tokens: 24}"
    )
    rows_after, after = train_and_test("trained")
    show_rows(rows_before, rows_after)
    show_scores(after["baselines"] | {"before training": before, "after training": after})


if __name__ == "__main__":
    main()
