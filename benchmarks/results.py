"""Train gen with the config that `gen init` writes, and the task's baselines on the same rows. Print a table.

  python benchmarks/results.py                                   all named data sets, which takes many hours
  python benchmarks/results.py reuters --methods gen,lead-words  some cells
  python benchmarks/results.py --train train.csv --test test.csv your own files
  python benchmarks/results.py banking77 --picking 400           `gen pick` beside random rows

Each result is appended to a file, and a cell that is in the file is not run again. So the same command resumes.
Arguments of the form KEY=VALUE are given to `gen init`, such as task=classify or language=ja.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import score_tables
from internals import Corpus, Row, command, inputs_of, primary_language
from measuring import clock_name, commit, in_fresh_process, machine, threads, timed
from score_tables import BASELINES, GEN, DataSet, Result

import gen

TRIALS = Path("runs/results.jsonl")
DEV_ROWS = 500
WARM_UP_ROWS = 4
PICKING_ROUNDS = 4


@dataclass(frozen=True)
class Options:
    """How a cell is measured. Only results with these defaults go into the published tables."""

    minutes: float | None = None
    test_rows: int = 1000
    train_rows: int | None = None
    model: str | None = None
    learning_rate: float | None = None
    settings: tuple[str, ...] = ()
    usual_rate: bool = False
    baseline_minutes: float | None = None


class Trained(NamedTuple):
    predict: Callable[[Sequence[Row]], list[Any]]
    seconds: float
    model: str | None
    learning_rate: float | None = None


class Prepared(NamedTuple):
    """A config from `gen init` with its overrides, and the corpus that reads and scores the test file."""

    config: Path
    overrides: list[str]
    corpus: Corpus


def sample(rows: Sequence[Row], count: int, seed: int = 0) -> list[Row]:
    return Random(seed).sample(rows, min(len(rows), count))


def write_rows(path: Path, rows: Sequence[Row]) -> Path:
    path.write_text("".join(row.model_dump_json(exclude_unset=True) + "\n" for row in rows), encoding="utf-8")
    return path


def prepare(data: DataSet, options: Options, seed: int, folder: Path) -> Prepared:
    """Write a config with `gen init`. With a sample of the training rows, it is written for that sample."""
    config = folder / "config.yaml"
    settings = [f"training.minutes={options.minutes or data.minutes}", *([f"task={data.task}"] if data.task else [])]
    command("init", data.train, "--output", config, *settings, *options.settings)
    # `gen init` also finds a test file, whose scoring would use up training time.
    overrides = ["data.test=null", f"data.dev={json.dumps(data.dev and str(data.dev))}", f"seed={seed}"]
    overrides.append(f"output={folder / 'run'}")
    corpus = Corpus(config, overrides)
    count = options.train_rows or data.train_rows
    if count or data.last_rows:
        rows = corpus.split("train")
        rows = rows[: len(rows) - (data.last_rows or 0)]
        train = write_rows(folder / "sample.jsonl", sample(rows, count, seed) if count else rows)
        config = folder / "sample.yaml"
        settings = [settings[0], f"task={corpus.config.task}", f"language={corpus.config.language}"]
        command("init", train, "--output", config, *settings)
        if data.dev and count:
            dev = write_rows(folder / "sample-dev.jsonl", sample(corpus.split("dev"), count, seed))
            overrides.append(f"data.dev={dev}")
    return Prepared(config, overrides, corpus)


def train_gen(prepared: Prepared, options: Options) -> Trained:
    """Train gen. Its time is that of the whole command, with loading, scoring dev and saving."""
    overrides = list(prepared.overrides)
    if options.model:
        overrides.append(f"model={options.model}")
    if options.learning_rate:
        overrides.append(f"training.learning_rate={options.learning_rate}")
    seconds, run = timed(gen.train, prepared.config, overrides)
    model = Corpus(prepared.config, overrides).config.model
    return Trained(lambda rows: run.predict(inputs_of(rows)), seconds, model)


def train_baseline(method: str, prepared: Prepared, options: Options, seed: int, metric: str = "") -> Trained:
    """Train a baseline once for each of its learning rates, each for the whole time, and keep the best on dev."""
    from simple_baselines import Problem
    from transformers import set_seed

    baseline = BASELINES[method]
    module, _, name = baseline.function.partition(".")
    fit = getattr(import_module(module), name)
    corpus = Corpus(prepared.config, prepared.overrides)
    language = corpus.config.language
    minutes = options.baseline_minutes or corpus.config.training.minutes
    assert minutes
    model = None
    if baseline.models:
        english, multilingual = baseline.models
        model = options.model or (english if primary_language(language) == "en" else multilingual)
    problem = Problem(
        corpus.split("train"), corpus.split("dev"), language, model or "", minutes, seed=seed, metric=metric
    )

    def train(rate: float | None) -> Trained:
        set_seed(seed)
        seconds, predict = timed(fit, replace(problem, learning_rate=rate) if rate else problem)
        return Trained(predict, seconds, model, rate)

    if not baseline.learning_rates:
        return train(None)
    if options.learning_rate or options.usual_rate or not problem.dev:
        return train(options.learning_rate or baseline.learning_rates[0])
    dev = problem.dev if corpus.config.task == "match" else sample(problem.dev, DEV_ROWS)
    return max(map(train, baseline.learning_rates), key=lambda trained: corpus.score(dev, trained.predict(dev)))


def measure_run(data: DataSet, method: str, options: Options, seed: int, keep: Path | None = None) -> Result:
    """Train one method once, and score it on the test rows. gen's first run is saved in the folder `keep`."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    import_module("transformers.trainer")  # so that no method's time has the import of torch
    with TemporaryDirectory() as folder:
        prepared = prepare(data, options, seed, Path(folder))
        corpus = prepared.corpus
        test = corpus.read(data.test) if data.test else corpus.read(data.train)[-(data.last_rows or 0) :]
        if not test:
            raise gen.GenError(f"{data.test} has no rows to score. Name a file with data.")
        # A sample would hold too few matches or rare labels, so all rows are scored unless a number is asked for.
        if not (corpus.config.task == "match" or data.whole_test) or options.test_rows != Options.test_rows:
            test = sample(test, options.test_rows)
        if method == GEN:
            if keep and seed == data.seeds[0]:
                prepared.overrides.append(f"output={keep}")
            trained = train_gen(prepared, options)
        else:
            own = replace(options, model=options.model or data.baseline_models.get(method))
            trained = train_baseline(method, prepared, own, seed, data.metric or corpus.metric)
        trained.predict(test[:WARM_UP_ROWS])
        seconds, predictions = timed(trained.predict, test)
    is_timed = method == GEN or BASELINES[method].learning_rates
    shortened = options.baseline_minutes if is_timed and method != GEN else None
    notes = [
        options.usual_rate and trained.learning_rate and "no other rate was tried",
        shortened and "less time than gen",
    ]
    return Result(
        data=data.title,
        task=corpus.config.task,
        method=method,
        metric=data.metric or corpus.metric,
        scores=[corpus.score(test, predictions, data.metric)],
        model=trained.model,
        learning_rate=trained.learning_rate,
        minutes=(shortened or options.minutes or data.minutes) if is_timed else None,
        test_rows=len(test),
        training_seconds=trained.seconds,
        rows_per_second=len(test) / max(seconds, 1e-6),
        clock="cpu" if clock_name() == "cpu" else "wall",
        machine=machine(),
        cores=threads(),
        commit=commit(),
        date=datetime.now(UTC).date().isoformat(),
        note=", ".join(note for note in notes if isinstance(note, str)) or None,
    )


def measure(name: str, data: DataSet, method: str, options: Options, keep: Path | None = None) -> Result:
    """Measure one cell. Each of its runs has a process of its own, and the times are their means."""
    runs = [in_fresh_process(measure_run, data, method, options, seed, keep) for seed in data.seeds]
    combined: dict[str, Any] = {"data": name, "scores": [run.score for run in runs]}
    for key in ("training_seconds", "rows_per_second"):
        combined[key] = round(fmean(getattr(run, key) for run in runs), 2)
    rates = [run.learning_rate for run in runs]
    if len(set(rates)) > 1:
        combined |= {"learning_rate": None, "note": f"learning rates {rates}"}
    return runs[0].model_copy(update=combined)


def compare_picking(data: DataSet, options: Options, count: int) -> dict[str, float]:
    """Return gen's score with `count` rows that `gen pick` chose in four rounds, and with as many random rows.

    The training file is the pool, and its labels stand for a person's. `gen pick` does not read them.
    """
    with TemporaryDirectory() as name:
        folder = Path(name)
        corpus = prepare(data, options, 0, folder).corpus
        rows = corpus.split("train")
        pool = write_rows(folder / "pool.jsonl", sample(rows, options.train_rows or len(rows)))
        test = sample(corpus.read(data.test or data.train), options.test_rows)

        def train(title: str, labelled: Sequence[Row]) -> Trained:
            own = data.model_copy(update={"train": write_rows(folder / f"{title}.jsonl", labelled), "dev": None})
            (folder / title).mkdir()
            return train_gen(prepare(own, replace(options, train_rows=None), 0, folder / title), options)

        picked = list[Row]()
        run = list[object]()
        for number in range(PICKING_ROUNDS):
            output = folder / f"picked-{number}.jsonl"
            command("pick", "--input", pool, "--count", count // PICKING_ROUNDS, "--output", output, *run)
            picked += corpus.read(output)
            trained = train(f"round-{number}", picked)
            run = ["--run", folder / f"round-{number}/run"]
        at_random = train("random", sample(corpus.read(pool), count, seed=1))
        return {
            "picked": corpus.score(test, trained.predict(test)),
            "random": corpus.score(test, at_random.predict(test)),
        }


def task_of(data: DataSet, options: Options) -> str:
    if data.task:
        return data.task
    with TemporaryDirectory() as folder:
        return prepare(data, options, 0, Path(folder)).corpus.config.task


def is_done(result: Result | None, again: bool) -> bool:
    """Tell whether a cell may be skipped. `--again` keeps the results of this commit, so that it resumes too."""
    return bool(result and (not again or result.commit == commit()))


def chosen_data_sets(given: argparse.Namespace, names: Sequence[str], options: Options) -> dict[str, DataSet]:
    """Return the data sets under their names in the results file. Other files or options give another name."""
    known = score_tables.named_data_sets()
    if unknown := [name for name in names if name not in known]:
        raise gen.GenError(f"there is no data set {unknown[0]!r}. Choose from {', '.join(known)}, or give --train.")
    if any([given.train, given.dev, given.test]) and not (given.train and given.test):
        raise gen.GenError("your own data needs both --train and --test.")
    chosen = {name: known[name] for name in names or ([] if given.train else known)}
    own = []
    if given.train:
        own.append(DataSet(title=str(given.train), train=given.train, dev=given.dev, test=given.test))
    for data in [*chosen.values(), *own]:
        if missing := [path for path in (data.train, data.dev, data.test) if path and not path.is_file()]:
            raise gen.GenError(f"{missing[0]} does not exist. docs/data.md says where the named data sets come from.")
    for data in own:
        digests = [sha256(path.read_bytes()).digest() for path in (data.train, data.dev, data.test) if path]
        chosen[f"{data.title} ({sha256(b''.join(digests)).hexdigest()[:8]})"] = data
    given_options = vars(replace(options, usual_rate=False, baseline_minutes=None))  # which a result's note records
    changed = [f"{key}={value}" for key, value in given_options.items() if value != getattr(Options, key)]
    return {", ".join([name, *changed]): data for name, data in chosen.items()}


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="data sets of benchmarks/datasets.yaml, and settings for gen init")
    for split in ("train", "dev", "test"):
        parser.add_argument(f"--{split}", type=Path, help=f"your own {split} file")
    parser.add_argument("--methods", help=f"some of {', '.join([GEN, *BASELINES])}, separated by commas")
    parser.add_argument("--minutes", type=positive(float), help="the time of each training")
    parser.add_argument("--test-rows", type=positive(int), default=Options.test_rows, help="score a random sample")
    parser.add_argument("--train-rows", type=positive(int), help="take random samples of train and dev")
    parser.add_argument("--model", help="a checkpoint in place of each method's own")
    parser.add_argument("--learning-rate", type=positive(float), help="one rate in place of each method's own")
    parser.add_argument("--usual-rate", action="store_true", help="train each baseline once, at its usual rate")
    parser.add_argument("--baseline-minutes", type=positive(float), help="less time for each baseline, with a note")
    parser.add_argument("--picking", type=positive(int), metavar="ROWS", help="compare `gen pick` with random rows")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep gen's runs there, for other benchmarks")
    parser.add_argument("--again", action="store_true", help="run the cells again that another commit measured")
    return parser.parse_intermixed_args(arguments)


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments)
    settings = tuple(word for word in given.names if "=" in word)
    options = Options(
        given.minutes,
        given.test_rows,
        given.train_rows,
        given.model,
        given.learning_rate,
        settings,
        given.usual_rate,
        given.baseline_minutes,
    )
    data_sets = chosen_data_sets(given, [word for word in given.names if word not in settings], options)
    if given.picking:
        for name, data in data_sets.items():
            print(name, json.dumps(compare_picking(data, options, given.picking)))
        return
    methods = {name: score_tables.methods_of(task_of(data, options), data) for name, data in data_sets.items()}
    possible = list(dict.fromkeys(method for names in methods.values() for method in names))
    wanted = given.methods.split(",") if given.methods else possible
    if unknown := [method for method in wanted if method not in possible]:
        raise gen.GenError(f"--methods: this data has no method {unknown[0]!r}. Choose from {', '.join(possible)}.")
    published = score_tables.named_data_sets()
    results: dict[tuple[str, str], Result] = {}
    failures = []
    for name, data in data_sets.items():
        file = score_tables.PUBLISHED if name in published else TRIALS
        for method in filter(wanted.__contains__, methods[name]):
            if is_done(score_tables.read_results(file).get((name, method)), given.again):
                continue
            print(f"\nMeasuring {method} on {name}, into {file}.", file=sys.stderr)
            try:
                score_tables.append_result(file, measure(name, data, method, options, given.keep and given.keep / name))
            except (gen.GenError, OSError, ImportError) as error:  # such as a checkpoint that does not download
                failures.append(f"{method} on {name}: {error}")
                continue
            if name in published:
                score_tables.write_pages()
        results |= score_tables.read_results(file)
    print(score_tables.full_table(results, {name: name for name in data_sets}))
    if failures:
        raise gen.GenError("\n  ".join(["these cells failed, and the same command tries them again:", *failures]))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except gen.GenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
