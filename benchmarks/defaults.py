"""What the shipped configs give in their time, beside the hand-tuned ones and the usual way with the same model.

python benchmarks/defaults.py                        # all: about four and a half hours
python benchmarks/defaults.py reuters --sides gen    # further arguments are overrides; output= keeps the run

Each side is scored on the same sample of the test rows, after its time. The peer's time has no loading or scoring.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from measuring import in_fresh_process, timed
from peers import OnTheClock, by_letters, trained_peer

import gen
from gen.datasets.reader import RowReader
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for

TEST_ROWS, SAMPLES = 1000, 3
SIDES = {"gen": "the defaults", "tuned": "tuned by hand", "peer": "the usual way"}
ROBERTA = "FacebookAI/roberta-base"


class Job(NamedTuple):
    config: str
    sides: Sequence[str] = tuple(SIDES)
    overrides: Sequence[str] = ()  # other rows, with the model that `gen init` writes for them
    encoder: str | None = None  # the peer's, if the tuned config has a model that takes no head
    drawn: int = 0  # training rows in each of some samples


JOBS = {
    "reuters": Job("reuters"),
    "wikinews-ja": Job("wikinews-ja"),
    "conll2003": Job("conll2003", encoder=ROBERTA),
    "stockmark": Job("stockmark"),
    "tweets": Job("tweets"),
    "amazon-google": Job("amazon-google"),
    "conll2003-30": Job("conll2003", ["gen"], ["data.dev=null", "model=facebook/bart-base"], drawn=30),
    "mit-restaurant": Job("mit-restaurant", ["gen", "peer"], encoder=ROBERTA),
    "banking77": Job(
        "banking77",
        ["gen", "peer"],
        [
            "data.train=data/banking77/train-10shot.csv",
            "data.dev=null",
            "model=sentence-transformers/all-mpnet-base-v2",
        ],
    ),
}


def test_rows(name: str, split: str, overrides: Sequence[str]) -> list[Any]:
    """All pairs, since a sample would hold only a hundred matches."""
    (path,), config = Path("data", name).glob(f"{split}.*"), load_config(f"configs/{name}.yaml", overrides)
    rows = [row for _, row in RowReader(task_for(config)).file(path)]
    return rows if config.task == "match" else Random(0).sample(rows, min(len(rows), TEST_ROWS))


def scored(job: Job, side: str, split: str, overrides: list[str]) -> tuple[float, float]:
    """The main score, and the minutes of the training."""
    shipped, tuned = f"configs/{job.config}.yaml", f"benchmarks/tuned/{job.config}.yaml"
    own, test = load_config(shipped, overrides), test_rows(job.config, split, overrides)
    metric, minutes = task_for(own).metric(), own.training.minutes or 10
    if side == "peer" and own.task == "classify":
        seconds, predict = timed(by_letters, own)
        return metric.evaluate(test, predict(test))[metric.main], seconds / 60
    if side == "peer":
        config = load_config(tuned, overrides)
        rate = 1e-4 if job.encoder else config.training.learning_rate or 1e-4
        predictions = trained_peer(config, OnTheClock(minutes), job.encoder or own.model, rate)(test)
        return metric.evaluate(test, predictions)[metric.main], minutes
    timing = ["training.epochs=null", f"training.minutes={minutes}", "training.lr_scheduler_type=linear"]
    with TemporaryDirectory() as folder:
        path, more = (tuned, timing) if side == "tuned" else (shipped, [])
        seconds, run = timed(gen.train, path, [f"output={folder}/run", *overrides, *more])
        predicted = run._predictor.predict(run._predictor.items_to_evaluate(test))
    return metric.evaluate(test, predicted.predictions)[metric.main], seconds / 60


def samples(job: Job, folder: Path) -> Iterator[list[str]]:
    """The overrides of each training of a job."""
    if not job.drawn:
        yield [*job.overrides]
        return
    rows = list(RowReader(task_for(load_config(f"configs/{job.config}.yaml"))).split("train"))
    for seed in range(SAMPLES):
        lines = (row.model_dump_json() + "\n" for row in Random(seed).sample(rows, job.drawn))
        (path := folder / f"{seed}.jsonl").write_text("".join(lines), encoding="utf-8")
        yield [f"data.train={path}", *job.overrides]


def cell(job: Job, side: str, split: str, overrides: list[str]) -> str:
    if side not in job.sides:
        return ""
    with TemporaryDirectory() as folder:
        found = [in_fresh_process(scored, job, side, split, each + overrides) for each in samples(job, Path(folder))]
    score, minutes = map(fmean, zip(*found, strict=True))
    return f"{score:.1f} in {minutes:.1f} min"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of jobs, and overrides")
    parser.add_argument("--sides", default=",".join(SIDES))
    parser.add_argument("--split", default="test")
    given = parser.parse_intermixed_args()
    sides, overrides = given.sides.split(","), [each for each in given.names if "=" in each]
    print(f"| data | model | score | {' | '.join(SIDES[side] for side in sides)} |\n|{' --- |' * (3 + len(sides))}")
    for name in [each for each in given.names if each not in overrides] or JOBS:
        job = JOBS[name]
        config = load_config(f"configs/{job.config}.yaml", [*job.overrides, *overrides])
        cells = [cell(job, side, given.split, overrides) for side in sides]
        about = [name, Path(config.model).name, task_for(config).metric().main]
        print(f"| {' | '.join(about + cells)} |", flush=True)


if __name__ == "__main__":
    main()
