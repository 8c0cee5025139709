"""Hindi questions after stages in Japanese and English, beside the usual head after the same. Then long contexts.

python benchmarks/hindi.py runs/jsquad    # a run of spans.py, with its head beside it; further arguments are overrides

The English stage is scored on the Hindi dev questions, and the last on the test questions.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

from measuring import in_fresh_process, timed
from spans import SIDES, train_and_score

import gen

HINDI, ENGLISH, LONG_CONTEXTS = "data/xquad/hi.json", "data/squad2/dev-half.json", "data/chaii/unlabelled.csv"
FOLDER = Path("runs/hindi")
MINUTES = {"en": 8, "hi": 7}
TRAINING = {"batch_size": 8, "freeze_layers": 6, "learning_rate": 5e-5, "dropout": 0}


def articles(path: str) -> list[dict[str, Any]]:
    return list(json.loads(Path(path).read_bytes())["data"])


def write_splits() -> dict[str, str]:
    """XQuAD translates SQuAD and keeps its titles, so the articles that the English stage holds go to training."""
    english, hindi = articles(ENGLISH), articles(HINDI)
    for paragraph in (paragraph for article in english for paragraph in article["paragraphs"]):
        paragraph["qas"] = [each for each in paragraph["qas"] if each["answers"]]  # as every Hindi question has one
    staged = {article["title"] for article in english}
    seen = [article for article in hindi if article["title"] in staged]
    unseen = [article for article in hindi if article["title"] not in staged]
    parts = {"en": english, "hi": seen + unseen[1::4], "dev": unseen[3::4], "test": unseen[::2]}
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        (FOLDER / f"{name}.json").write_text(json.dumps({"data": part}), encoding="utf-8")
    return {name: str(FOLDER / f"{name}.json") for name in parts}


def answer_long_contexts(run: gen.Run) -> None:
    with Path(LONG_CONTEXTS).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            seconds, (answer,) = timed(run.predict, [row])
            is_slice = row["context"][answer["start"] : answer["end"]] == answer["text"]
            said = "no answer" if answer["start"] is None else f"{answer['text']} (a slice: {is_slice})"
            print(f"{len(row['context']):,} characters, {seconds:.1f} s: {said}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_stage")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--side", choices=SIDES)
    parser.add_argument("--rate", type=float, default=TRAINING["learning_rate"], help="the head's learning rate")
    given, files = parser.parse_intermixed_args(), write_splits()
    for side in [given.side] if given.side else SIDES:
        earlier = given.first_stage
        for (language, minutes), scored in zip(MINUTES.items(), ("dev", "test"), strict=True):
            output, data = str(FOLDER / language), {"train": files[language], "hold_out": 0}
            # The language is that of the scores too.
            settings = {"task": "qa", "model": earlier, "language": "hi", "output": output, "data": data}
            stage = (settings | {"training": TRAINING}, given.overrides, files[scored], minutes)
            in_fresh_process(train_and_score, side, *stage, f"{earlier}-head", given.rate)
            earlier = output
        if side == "gen":
            answer_long_contexts(gen.load(earlier))


if __name__ == "__main__":
    main()
