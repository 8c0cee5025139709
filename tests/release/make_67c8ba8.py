"""Stores what commit 67c8ba8 writes, from tiny models, for `test_67c8ba8.py` to open.

    mkdir released && git archive 67c8ba8 | tar -x -C released
    PYTHONPATH=released python tests/release/make_67c8ba8.py tests/release/67c8ba8.tar.xz

Only the release's own code runs, so the names below are those of that commit. It needs an x86 CPU, for int8.
"""

import json
import os
import shutil
import signal
import sys
import tarfile
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice, product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from gen.training.recipe.situation import Costs

import gen
import retrieval
from gen.cli import app
from gen.copying import CopyingConfig
from gen.inference.resumable import ResumableOutput
from gen.training import pipeline
from gen.training.trainer import GenTrainer
from tests import toy


def dated_rows(count, seed):
    """Return rows with the fields for `retrieval.same` and `retrieval.earlier`."""
    rows = toy.rows(count, seed)
    for number, row in enumerate(rows):
        row["outlet"] = toy.COLOURS[number % 2]
        row["day"] = f"2020-01-{number % 28 + 1:02}"
    return rows


def numbered_rows(count, seed):
    """Return rows whose targets have a number from the source, and a 9, which is house style."""
    rows = []
    for number, row in enumerate(toy.labelled_rows(count, seed)):
        topic = number % len(toy.PEOPLE)
        name = toy.PEOPLE[topic]
        rows.append({"source": f"{name} {row['text']} {topic}", "target": f"{name} {topic} red 9"})
    return rows


def twin_rows():
    """Return rows of which half have a twin. Only a twin is a useful neighbour, so the gate learns to hide others."""
    rng = Random(0)
    rows = [
        {"source": " ".join(rng.sample(toy.WORDS, 6)), "target": " ".join(rng.sample(toy.WORDS, 3))} for _ in range(120)
    ]
    return rows + [{"source": f"{row['source']} red", "target": f"{row['target'][:-4]} blue"} for row in rows[:60]]


def near_and_far_rows():
    near = [row | {"source": f"{row['source']} pink"} for row in twin_rows()[100:106]]
    far = [row | {"source": f"{row['source'][:3]} pink grey black white brown"} for row in near]
    return near + far


def japanese_rows(count, seed):
    """Return rows with two cities that the tokenizer has no characters for."""
    combinations = list(product([*toy.CITIES, "那覇", "仙台"], toy.WEATHER))
    rows = []
    for number, row in enumerate(toy.rows(count, seed)):
        city, weather = combinations[number * 5 % len(combinations)]
        rows.append({"source": f"{city}で{weather}です。{row['target'][:3]}", "target": f"{weather}「{city}」"})
    return rows


def record_pairs(count, seed):
    """Return pairs of records. The trees can settle a third by the cost, but only the model can learn the names."""
    rows = []
    for number, row in enumerate(toy.pair_rows(count, seed)):
        is_dearer = number % 3 == 0
        if number % 3 == 1:
            row = {"left": toy.PEOPLE[number % 8], "right": toy.PEOPLE[(number + 1 + number % 7) % 8], "label": True}
        left = {"name": row["left"], "cost": 2}
        right = {"name": row["right"], "cost": 9 if is_dearer else 2}
        rows.append({"left": left, "right": right, "label": row["label"] and not is_dearer})
    return rows


def with_missing_gold(rows, field):
    """Empty the gold field in every fifth row. Calibration needs both right and wrong predictions."""
    return [row | {field: []} if number % 5 == 0 else row for number, row in enumerate(rows)]


class Data(NamedTuple):
    task: str
    train: list
    dev: list
    new: list


DATA = {
    "headlines": Data("seq2seq", toy.rows(500), toy.rows(20, 1), toy.rows(12, 2)),
    "many-headlines": Data("seq2seq", toy.rows(1000), toy.rows(20, 1), toy.rows(12, 2)),
    "dated": Data("seq2seq", dated_rows(400, 0), dated_rows(20, 1), dated_rows(12, 2)),
    "twins": Data("seq2seq", twin_rows(), toy.rows(20, 1), near_and_far_rows()),
    "numbered": Data("seq2seq", numbered_rows(200, 0), numbered_rows(200, 1), numbered_rows(12, 2)),
    "japanese": Data("seq2seq", japanese_rows(200, 0), japanese_rows(20, 1), japanese_rows(12, 2)),
    "labels": Data("classify", toy.labelled_rows(300), toy.labelled_rows(30, 1), toy.labelled_rows(12, 2)),
    "entities": Data(
        "ner", toy.entity_rows(300), with_missing_gold(toy.entity_rows(200, 1), "entities"), toy.entity_rows(12, 2)
    ),
    "questions": Data(
        "qa", toy.question_rows(400), with_missing_gold(toy.question_rows(160, 1), "answer"), toy.question_rows(12, 2)
    ),
    "names": Data("match", toy.pair_rows(400), toy.pair_rows(120, 1), toy.pair_rows(24, 2)),
    "records": Data("match", record_pairs(400, 0), record_pairs(120, 1), record_pairs(18, 2)),
}


class Run(NamedTuple):
    model: str
    data: str
    steps: int
    settings: dict = {}  # noqa: RUF012
    overrides: tuple = ()  # lists of overrides, under each of which the predictions are stored too


ALL_HINTS = ["edit_distance", "shared_subwords", "abbreviation", "sound", "numbers"]
NER_UNCALIBRATED = ["ner.scale=1", "ner.bias=0"]
QA_OVERRIDES = (["qa.scale=1", "qa.bias=0"], ["qa.no_answer_threshold=1"])
NO_INT8 = "decoding.allow_int8=false"
RUNS = {
    "seq2seq-t5": Run("t5", "headlines", 600, {"decoding": {"num_beams": 3}}, (["decoding.num_beams=1"],)),
    "seq2seq-bart": Run("bart", "headlines", 300, {"retrieval": {"k": 2, "rerank": True}}, (["retrieval.k=0"],)),
    "seq2seq-mbart": Run(
        "mbart",
        "dated",
        300,
        {"retrieval": {"k": 1, "same": "outlet", "earlier": "day"}, "seq2seq": {"gate": False}},
        (["retrieval.k=1", "retrieval.same=null"],),
    ),
    "seq2seq-encoder": Run("xlm_roberta", "headlines", 200, {"retrieval": {"k": 1}, "decoding": {"num_beams": 2}}),
    "seq2seq-gate": Run("bart", "twins", 200, {"retrieval": {"k": 1}}, (["seq2seq.gate=false"],)),
    "seq2seq-japanese": Run(
        "mt5",
        "japanese",
        200,
        {"language": "ja", "retrieval": {"k": 1, "user_dictionary": "data/words.csv"}, "lengths": {"target": 16}},
    ),
    "seq2seq-japanese-encoder": Run("xlm_roberta", "japanese", 100, {"language": "ja", "lengths": {"target": 16}}),
    "seq2seq-int8": Run(
        "t5",
        "numbered",
        150,
        {
            "retrieval": {"k": 2},
            "seq2seq": {"length_hints": True},
            "lengths": {"target": 12},
            "decoding": {"engine": "ctranslate2"},
        },
        ([NO_INT8], [NO_INT8, "decoding.max_characters=9"], [NO_INT8, "seq2seq.grounded=false"]),
    ),
    "classify-t5": Run("t5", "labels", 100),
    "classify-bart": Run("bart", "labels", 150, {"retrieval": {"k": 2}}),
    "classify-untrained": Run("t5", "labels", 0, {"training": {"max_steps": None, "epochs": 0}}),
    "ner-t5": Run("t5", "entities", 250, {"ner": {"dictionary": "data/names.csv"}}, (NER_UNCALIBRATED,)),
    "ner-bart": Run("bart", "entities", 250, {}, (NER_UNCALIBRATED, ["ner.search=exhaustive"])),
    "ner-encoder": Run("xlm_roberta", "entities", 150, {}, (NER_UNCALIBRATED,)),
    "ner-int8": Run("ner-encoder/run", "entities", 1, {}, ([NO_INT8], [NO_INT8, *NER_UNCALIBRATED])),
    # A random encoder this small learns no labels, so this one starts from one that knows the names.
    "classify-encoder": Run(
        "ner-encoder/run",
        "labels",
        200,
        {"classify": {"labels": {"dark_blue": "blue"}}, "training": {"decoder_learning_rate": 4e-3}},
    ),
    "qa-t5": Run("t5", "questions", 300, {}, QA_OVERRIDES),
    "qa-bart": Run("bart", "questions", 300, {"qa": {"n_best": 2}}, QA_OVERRIDES),
    "qa-encoder": Run("xlm_roberta", "questions", 250, {}, QA_OVERRIDES),
    "match-t5": Run(
        "t5",
        "names",
        200,
        {"match": {"cascade": False}},
        (["match.threshold=1"], ["match.scale=1", "match.bias=0"]),
    ),
    "match-bart": Run("bart", "names", 200, {"retrieval": {"k": 1}}),
    "match-encoder": Run(
        "xlm_roberta",
        "records",
        200,
        {"match": {"hints": ALL_HINTS}},
        (["match.cascade=false"], ["match.band_low=0.5", "match.band_high=0.5"]),
    ),
}
TASK_SETTINGS = {
    "seq2seq": {"lengths": {"source": 32, "target": 8}, "decoding": {"num_beams": 1}},
    "classify": {"lengths": {"source": 32, "target": 8}},
    "ner": {"lengths": {"source": 32}},
    "qa": {"lengths": {"source": 48, "target": 8}},
    "match": {"lengths": {"source": 120}, "match": {"question": "red", "encoder": "none"}},
}


def command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def write_json(path, value):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")
    return Path(path)


def write_config(name, run):
    task = DATA[run.data].task
    config = {
        "task": task,
        "model": run.model if "/" in run.model else f"models/{run.model}",
        "output": f"{name}/run",
        "device": "cpu",
        "data": {"train": f"data/{run.data}-train.jsonl", "dev": f"data/{run.data}-dev.jsonl"},
        "training": {
            "max_steps": run.steps,
            "batch_size": 16,
            "learning_rate": 1e-2 if run.model.endswith("t5") else 4e-3,
            "dropout": 0,
            "eval_steps": 0,
            "bf16": False,
        },
    }
    if run.model == "xlm_roberta":  # the recipe's choices are for an encoder that has been pretrained
        config["training"] |= {"freeze_embeddings": False, "decoder_learning_rate": 4e-3}
    for settings in (TASK_SETTINGS[task], run.settings):
        for key, value in settings.items():
            merged = config.get(key, {}) | value if isinstance(value, dict) else value
            config[key] = merged
    config["training"] = {key: value for key, value in config["training"].items() if value is not None}
    return write_json(f"{name}/config.yaml", config)


def write_expected(name, rows, overrides=(), folder=None):
    """Store what the run predicts and scores: first as it is, and then under each list of overrides."""
    cases = []
    for given in [[], *overrides]:
        run = gen.load(folder or f"{name}/run", given)
        predictions = run.predict(rows, scores=True, explain=True)
        cases.append({"overrides": given, "predictions": predictions, "metrics": run.evaluate(rows)})
    write_json(f"{name}/expected.json", {"rows": rows, "cases": cases})


def rounded(model):
    """Round the weights to 8 significant bits, which halves the archive. They are still stored in fp32."""
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().float()
    return model


def store_inputs():
    def save(model_class, *arguments, save=toy._save, **options):
        return save(lambda config: rounded(model_class(config)), *arguments, **options)

    for model in ("t5", "mt5", "bart", "mbart", "xlm_roberta"):
        Path("models", model).mkdir(parents=True)
        with patch.object(toy, "_save", save):
            getattr(toy, f"save_{model}")(Path("models", model))
    Path("data").mkdir()
    for name, data in DATA.items():
        toy.write_jsonl(Path(f"data/{name}-train.jsonl"), data.train)
        toy.write_jsonl(Path(f"data/{name}-dev.jsonl"), data.dev)
    Path("data/words.csv").write_text("大雨,大 雨\n", encoding="utf-8")
    # The labels are the wrong ones, so that a prediction shows whether the dictionary was used.
    Path("data/names.csv").write_text("name,label\n" + "".join(f"{place},PER\n" for place in toy.PLACES[:4]))


def store_run(name):
    run = RUNS[name]
    with ExitStack() as stack:
        if name.endswith("int8"):  # a model this narrow gets no trial otherwise
            stack.enter_context(patch("gen.models.backbone.NARROWEST_WORTH_IT", 1))
            stack.enter_context(patch("gen.training.scoring._MOST_LOSS", 2))
        gen.train(write_config(name, run))
    write_expected(name, DATA[run.data].new, run.overrides)


def store_folds():
    data = {"dev": None, "test": "data/labels-dev.jsonl"}
    gen.train(write_config("folds", Run("t5", "labels", 80, {"data": data})), folds=2)
    write_expected("folds", DATA["labels"].new)


def store_comparison():
    config = write_config("compare", Run("t5", "labels", 40))
    write_json("compare/expected.json", gen.compare(config, "retrieval.k=0,1", seeds=2))


def store_interrupted_run():
    """Train for a minute by a clock on which a step takes a second, and send SIGTERM near the end."""
    now = 0.0

    def timed_step(*arguments, step=GenTrainer.training_step):
        nonlocal now
        now += 1
        if now == 44:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(*arguments)

    training = {"max_steps": None, "learning_rate": None, "eval_steps": None, "minutes": 1}
    config = write_config("interrupted", Run("seq2seq-t5/run", "many-headlines", 0, {"training": training}))
    with ExitStack() as stack, suppress(SystemExit):
        stack.enter_context(patch.object(GenTrainer, "training_step", timed_step))
        stack.enter_context(patch("gen.training.costs.Probe.costs", lambda *_: Costs(0.8, 0, 2, 4, 1, 1e9)))
        for module in ("clock", "plan", "recipe.choices"):
            stack.enter_context(patch(f"gen.training.{module}.monotonic", lambda: now))
        gen.train(config)
    shutil.copytree("interrupted/run", "resumed")
    gen.train(config, ["output=resumed"])
    write_expected("interrupted", DATA["many-headlines"].new, folder="resumed")
    shutil.rmtree("resumed")


def store_large_indexes():
    """Store one index alone and one in a run. Their texts are the same and regular, so they compress well."""
    words = toy.WORDS[26:]
    texts = [" ".join(three) for three in islice(product(words[:38], words[38:76], words[76:]), 50_000)]
    added = [{"source": text, "target": text[:3]} for text in texts]
    rows = [*DATA["headlines"].new[:6], *(row | {"source": f"bal {row['source']}"} for row in added[::9000])]

    shutil.copytree("seq2seq-encoder/run", "large/run")
    command("extend", "--run", "large/run", "--input", file := toy.write_jsonl(Path("added.jsonl"), added))
    file.unlink()
    write_expected("large", rows)

    index = retrieval.Index.build([row["source"] for row in DATA["headlines"].train] + texts)
    index.save("large-index")
    queries = [row["source"] for row in rows]
    write_json("large-index/expected.json", {"queries": queries, "hits": index.search(queries, 3)})


def store_generate_jobs():
    """Stop each job after its second chunk, and then cut the file within that chunk."""

    def append_twice(self, records, rows, append=ResumableOutput.append):
        append(self, records, rows)
        if self.rows == 8:
            raise InterruptedError

    Path("jobs").mkdir()
    for run in ("seq2seq-bart", "ner-bart"):
        rows = [row | {"price": 1.5, "note": "@bo left"} for row in DATA[RUNS[run].data].new]
        generate = ["generate", "--run", f"{run}/run", "--input", toy.write_jsonl(Path(f"jobs/{run}.jsonl"), rows)]
        for ending in ("jsonl", "csv", "xlsx"):
            command(*generate, "--output", f"jobs/{run}-whole.{ending}")
            killed = Path(f"jobs/{run}-killed.{ending}")
            with (
                patch("gen.datasets.input._MOST_ROWS", 4),
                patch.object(ResumableOutput, "append", append_twice),
                suppress(InterruptedError),
            ):
                command(*generate, "--output", killed)
            written = killed.with_name(f".{killed.name}.rows") if ending == "xlsx" else killed
            written.write_bytes(written.read_bytes()[:-20])


def store_dedupe_jobs():
    Path("dedupe").mkdir()
    people, _ = toy.people(90)
    rows = [{"id": f"p{number}"} | row for number, row in enumerate(people)]
    toy.write_jsonl(Path("dedupe/grown.jsonl"), rows[::-1])
    dedupe = ["dedupe", "--input", toy.write_jsonl(Path("dedupe/table.jsonl"), rows[:60]), "--output"]
    for ending in ("jsonl", "csv", "xlsx"):
        command(*dedupe, f"dedupe/clusters.{ending}")
    with patch("gen.workflows.dedupe.job.cluster_ids", side_effect=InterruptedError), suppress(InterruptedError):
        command(*dedupe, "dedupe/killed.jsonl")
    records = toy.write_jsonl(Path("dedupe/records.jsonl"), [{"name": name, "cost": 2} for name in toy.WORDS[4:12]])
    command("dedupe", "--run", "match-encoder/run", "--input", records, "--output", "dedupe/by-run.jsonl")


def store_manual():
    release = Path(gen.__file__).parent.parent
    Path("manual").mkdir()
    for page in [release / "README.md", *release.glob("docs/*.md")]:
        shutil.copyfile(page, Path("manual", page.name))


def write_archive(path):
    """Archive the working directory, and refuse any file that names a folder of this machine."""

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    cache = os.environ["GEN_CACHE"]
    for log in Path().rglob("train.log"):
        log.write_text(log.read_text(encoding="utf-8").replace(cache, "cache"), encoding="utf-8")
    folders = [cache, Path.cwd(), Path(gen.__file__).parent.parent, sys.prefix]
    for file, folder in product(filter(Path.is_file, Path().rglob("*")), folders):
        if os.fsencode(folder) in file.read_bytes():
            raise ValueError(f"{file} names {folder}.")
    with tarfile.open(path, "w:xz", preset=9) as archive:
        archive.add(".", filter=anonymous)


def small_models():
    """Return a context in which a new copying decoder is tiny, and trained weights are rounded."""
    stack = ExitStack()
    read = pipeline._read_afresh
    stack.enter_context(patch("gen.copying.model.CopyingConfig", partial(CopyingConfig, width=24, layers=1)))
    stack.enter_context(patch.object(pipeline, "_read_afresh", lambda *arguments: rounded(read(*arguments))))
    return stack


def main(archive):
    with TemporaryDirectory() as folder, TemporaryDirectory() as os.environ["GEN_CACHE"]:
        os.chdir(folder)  # so that every stored path is relative
        store_inputs()
        with small_models():
            for name in RUNS:
                store_run(name)
            store_folds()
            store_comparison()
        store_interrupted_run()
        store_large_indexes()
        store_generate_jobs()
        store_dedupe_jobs()
        store_manual()
        write_archive(archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
