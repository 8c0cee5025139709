"""Stores what commit 3701067 writes, from tiny random models, for `test_3701067.py` to open.

    mkdir /tmp/release && git archive 3701067 | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python tests/release/make_3701067.py tests/release/3701067.tar.xz

Only the release's own code runs, so the names below are those of that commit.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import gen
import retrieval
from gen.cli import app
from gen.copying import CopyingConfig
from tests import toy

LEARNING = [*toy.QUICK_LEARNING, "training.max_steps=600", "training.learning_rate=4e-3", "data.hold_out=0.2"]
HEADLINES, ENTITIES, QUESTIONS = toy.rows(600), toy.entity_rows(300), toy.question_rows(400)
RECORDS = [
    row | {side: {"name": row[side], "cost": len(row[side]) + number % 3} for side in ("left", "right")}
    for number, row in enumerate(toy.pair_rows(424))
]
NEW = {
    "seq2seq": toy.rows(12, seed=1),
    "ner": toy.entity_rows(12, seed=1),
    "qa": toy.question_rows(12, seed=1),
    "match": RECORDS[400:],
}
RUNS = {
    "seq2seq": ("seq2seq", "bart", HEADLINES, ["retrieval.k=2", "decoding.num_beams=3"]),
    "plain": ("seq2seq", "t5", HEADLINES, []),
    "reranked": ("seq2seq", "bart", HEADLINES, ["retrieval={k: 2, rerank: true}"]),
    "copying": ("seq2seq", "xlm_roberta", HEADLINES, ["retrieval.k=1", "decoding.num_beams=2"]),
    "ner": ("ner", "bart", ENTITIES, ["decoding=null"]),
    "qa": ("qa", "xlm_roberta", QUESTIONS, ["lengths.source=48"]),
    "match": (
        "match",
        "bart",
        RECORDS[:400],
        ["lengths={source: 100, target: 8}", "match.question=red", "retrieval.k=1", "match.hints=[numbers]"],
    ),
}


def command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def write_config(name, task, model, rows):
    Path(name).mkdir()
    config = toy.settings(f"models/{model}", Path(name), rows) | {"task": task}
    Path(name, "config.yaml").write_text(json.dumps(config))
    return Path(name, "config.yaml")


def store_runs():
    for name, (task, model, rows, overrides) in RUNS.items():
        run = gen.train(write_config(name, task, model, rows), [*LEARNING, *overrides])
        expected = {"overrides": [*LEARNING, *overrides], "rows": NEW[task], "predictions": run.predict(NEW[task])}
        Path(name, "expected.json").write_text(json.dumps(expected | {"metrics": run.evaluate(NEW[task])}))


def store_interrupted_run():
    def stop(self, args, state, control, **_):
        if state.global_step == 3:
            raise InterruptedError

    config = write_config("interrupted", "seq2seq", "t5", HEADLINES[:40] * 2)
    overrides = ["data.hold_out=0.2", "training={max_steps: 4, save_steps: 2, optim: sgd, bf16: false}"]
    with patch("gen.training.callbacks.Progress.on_step_end", stop), suppress(InterruptedError):
        gen.train(config, overrides)
    Path("interrupted/expected.json").write_text(json.dumps({"overrides": overrides}))


def store_jobs():
    """Each is stopped after its second chunk, and then cut within it."""
    from gen.writing.resumable import ResumableOutput

    def append_twice(self, records, rows, append=ResumableOutput.append):
        append(self, records, rows)
        if self.rows == 8:
            raise InterruptedError

    Path("jobs").mkdir()
    rows = [row | {"price": 1.5, "note": "@bo left"} for row in NEW["seq2seq"]]
    generate = ["generate", "--run", "seq2seq/run", "--input", toy.write_jsonl(Path("jobs/in.jsonl"), rows), "--output"]
    for ending in ("jsonl", "csv"):
        command(*generate, f"jobs/whole.{ending}")
        with (
            patch("gen.reading.input._MOST_ROWS", 4),
            patch.object(ResumableOutput, "append", append_twice),
            suppress(InterruptedError),
        ):
            command(*generate, killed := Path(f"jobs/killed.{ending}"))
        killed.write_bytes(killed.read_bytes()[:-20])


def store_tables():
    Path("tables").mkdir()
    for name in ("ner", "qa", "match"):
        rows = toy.write_jsonl(Path(f"tables/{name}.jsonl"), NEW[name])
        command("generate", "--run", f"{name}/run", "--input", rows, "--output", f"tables/{name}.csv", "--explain")


def store_index():
    texts, queries = [row["source"] for row in HEADLINES[:50]], [row["source"] for row in NEW["seq2seq"]]
    index = retrieval.Index.build(texts, scopes=[retrieval.Scope(str(row % 2), row) for row in range(50)])
    index.save("index")
    hits = index.search(queries, 3, [retrieval.Scope("1", 40)] * len(queries))
    Path("index/expected.json").write_text(json.dumps({"queries": queries, "hits": hits}))


def main(archive):
    release = Path(gen.__file__).parent.parent
    with TemporaryDirectory() as folder, TemporaryDirectory() as os.environ["GEN_CACHE"]:
        os.chdir(folder)  # so that every stored path is relative
        for model in ("t5", "bart", "xlm_roberta"):
            Path("models", model).mkdir(parents=True)
            getattr(toy, f"save_{model}")(Path("models", model))
        with patch("gen.copying.model.CopyingConfig", partial(CopyingConfig, width=24, layers=1)):
            store_runs()
        store_interrupted_run()
        store_jobs()
        store_tables()
        store_index()
        shutil.copytree(release / "docs", "manual")
        shutil.copy(release / "README.md", "manual")
        for log in Path().rglob("train.log"):  # it names the cache
            log.write_text(log.read_text().replace(os.environ["GEN_CACHE"], "cache"))
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
