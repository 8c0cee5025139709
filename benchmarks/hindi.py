"""Hindi questions, with and without a stage on English and Japanese, and the two runs together. Then long contexts.

python benchmarks/hindi.py runs/hindi    # further arguments are overrides
"""

import csv
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measuring import timed

import gen
from gen.cli import app

HINDI, LONG_CONTEXTS = "data/xquad/hi.json", "data/chaii/unlabelled.csv"
OTHERS = ["data/squad2/dev-half.json", "data/jsquad/valid.json"]
# It has a quarter of xlm-roberta-base's work per token, so a CPU gets through the whole stage.
MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SETTINGS = {"task": "qa", "model": MODEL, "language": "hi"}
TRAINING = {"batch_size": 8, "freeze_layers": 4, "learning_rate": 1e-4, "dropout": 0}


def articles(path: str) -> list[dict[str, Any]]:
    return list(json.loads(Path(path).read_bytes())["data"])


def split_by_article(folder: Path) -> dict[str, str]:
    """XQuAD translates SQuAD and keeps its titles, so the articles that the stage holds go to training."""
    staged = {article["title"] for path in OTHERS for article in articles(path)}
    hindi = articles(HINDI)
    seen = [article for article in hindi if article["title"] in staged]
    unseen = [article for article in hindi if article["title"] not in staged]
    parts = {"train": seen + unseen[1::4], "dev": unseen[3::4], "test": unseen[::2]}
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        (folder / f"{name}.json").write_text(json.dumps({"data": part}), encoding="utf-8")
    return {name: str(folder / f"{name}.json") for name in parts}


def train(output: Path, data: dict[str, Any], overrides: Sequence[str], **training: float) -> gen.Run:
    return gen.train(SETTINGS | {"output": str(output), "data": data, "training": TRAINING | training}, overrides)


def answer_long_contexts(run: gen.Run) -> None:
    with Path(LONG_CONTEXTS).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            seconds, (answer,) = timed(run.predict, [row])
            is_slice = row["context"][answer["start"] : answer["end"]] == answer["text"]
            said = "no answer" if answer["start"] is None else f"{answer['text']} (a slice: {is_slice})"
            print(f"{len(row['context']):,} characters, {seconds:.1f} s: {said}")


def main(output: str, *overrides: str) -> None:
    folder = Path(output)
    data = split_by_article(folder / "data")
    test = data.pop("test")
    train(folder / "alone", data, overrides, epochs=2)
    train(folder / "stage", {"train": OTHERS, "hold_out": 0}, overrides, epochs=0.7)
    staged = train(folder / "staged", data, [*overrides, f"model={folder / 'stage'}"], epochs=2)
    for names in (["alone"], ["staged"], ["alone", "staged"]):
        print(" and ".join(names), flush=True)
        app(["evaluate", *(f"--run={folder / name}" for name in names), "--input", test], standalone_mode=False)
    answer_long_contexts(staged)


if __name__ == "__main__":
    main(*sys.argv[1:])
