"""What the shipped configs give in their time, beside the hand-tuned ones and the usual way with the same model.

python benchmarks/defaults.py                        # all: about five hours
python benchmarks/defaults.py reuters --sides gen    # further arguments are overrides; output= keeps the run

Each side is scored on the same sample of the test rows, after its time. The peer's time has no loading or scoring.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from measuring import in_fresh_process, timed
from peers import OnTheClock, trained_peer

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for

TEST_ROWS, FEW_SENTENCES, SAMPLES = 1000, 30, 3
SETS = {  # with the peer's encoder, where the config's model takes no head
    "reuters": None,
    "wikinews-ja": None,
    "conll2003": "FacebookAI/roberta-base",
    "stockmark": None,
    "tweets": None,
    "amazon-google": None,
    "conll2003-30": "FacebookAI/roberta-base",
    "mit-restaurant": "FacebookAI/roberta-base",
    "banking77": None,
}
WHOLE = ("amazon-google",)  # a sample would hold only a hundred matches
ALSO_TUNED = list(SETS)[:6]
FEW = {  # with the model that `gen init` writes for these rows
    "conll2003-30": ["data.dev=null", "model=facebook/bart-base"],
    "banking77": [
        "data.train=data/banking77/train-10shot.csv",
        "data.dev=null",
        "model=sentence-transformers/all-mpnet-base-v2",
    ],
}


def test_rows(name: str, split: str, overrides: Sequence[str]) -> list[Any]:
    (path,) = Path("data", name).glob(f"{split}.*")
    rows = [row for _, row in RowReader(task_for(load_config(f"configs/{name}.yaml", overrides))).file(path)]
    return rows if name in WHOLE else Random(0).sample(rows, min(len(rows), TEST_ROWS))


def scored(name: str, side: str, encoder: str | None, split: str, overrides: list[str]) -> tuple[float, float]:
    """The main score, and the minutes of the training."""
    own, test = load_config(f"configs/{name}.yaml", overrides), test_rows(name, split, overrides)
    tuned, metric, minutes = f"benchmarks/tuned/{name}.yaml", task_for(own).metric(), own.training.minutes or 10
    if side == "peer":
        config = load_config(tuned, overrides)
        rate = 1e-4 if encoder else config.training.learning_rate or 1e-4
        predictions = trained_peer(config, OnTheClock(minutes), encoder or own.model, rate)(test)
        return metric.evaluate(test, predictions)[metric.main], minutes
    timing = ["training.epochs=null", f"training.minutes={minutes}", "training.lr_scheduler_type=linear"]
    with TemporaryDirectory() as folder:
        path, more = (tuned, timing) if side == "tuned" else (f"configs/{name}.yaml", [])
        seconds, run = timed(gen.train, path, [f"output={folder}/run", *overrides, *more])
        predicted = run._predictor.predict(run._predictor.items_to_evaluate(test))
    return metric.evaluate(test, predicted.predictions)[metric.main], seconds / 60


def samples(name: str, folder: Path) -> Iterator[list[str]]:
    """The overrides of each training of a set."""
    if name != "conll2003-30":
        yield FEW.get(name, [])
        return
    rows = list(RowReader(task_for(load_config("configs/conll2003.yaml"))).split("train"))
    for seed in range(SAMPLES):
        lines = (row.model_dump_json() + "\n" for row in Random(seed).sample(rows, FEW_SENTENCES))
        (path := folder / f"{seed}.jsonl").write_text("".join(lines), encoding="utf-8")
        yield [f"data.train={path}", *FEW[name]]


def cell(name: str, side: str, split: str, overrides: list[str]) -> str:
    if side == "tuned" and name not in ALSO_TUNED:
        return ""
    with TemporaryDirectory() as folder:
        given = (name.removesuffix("-30"), side, SETS[name], split)
        found = [in_fresh_process(scored, *given, [*each, *overrides]) for each in samples(name, Path(folder))]
    score, minutes = map(fmean, zip(*found, strict=True))
    return f"{score:.1f} in {minutes:.1f} min"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of sets, and overrides")
    parser.add_argument("--sides", default="gen,tuned,peer")
    parser.add_argument("--split", default="test")
    given = parser.parse_intermixed_args()
    sides, overrides = given.sides.split(","), [each for each in given.names if "=" in each]
    print(f"| | {' | '.join(sides)} |\n| --- |{' --- |' * len(sides)}")
    for name in [each for each in given.names if each not in overrides] or SETS:
        print(f"| {name} | {' | '.join(cell(name, side, given.split, overrides) for side in sides)} |", flush=True)


if __name__ == "__main__":
    main()
