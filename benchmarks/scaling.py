"""Time and memory on ten times the rows. The model is tiny and random, so that it hides nothing of our own work.

python benchmarks/scaling.py
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from made_up import WORDS, save_model, texts, write_rows
from measuring import Line, in_fresh_process, peak_gigabytes, print_table, timed
from transformers import T5Config

import gen
from gen.cli import app

ROWS = 2000
JOBS: dict[str, tuple[str, dict[str, Any], list[dict[str, Any]]]] = {
    "generate": (
        "source",
        {"task": "seq2seq", "retrieval": {"k": 3}, "decoding": {"num_beams": 1, "max_new_tokens": 8}},
        [{"source": text, "target": text[:20]} for text in texts(500, 10, 30)],
    ),
    "NER": (
        "text",
        {"task": "ner", "ner": {"max_words": 2}},
        [{"text": f"{text} {WORDS[0]}", "entities": [[0, 6, "name"]]} for text in texts(500, 3, 6)],
    ),
    "dedupe": (
        "name",
        {"task": "match"},
        [{"left": text, "right": WORDS[row], "label": row % 20 == 0} for row, text in enumerate(texts(500, 2, 4))],
    ),
}


def measure(arguments: list[str]) -> tuple[float, float]:
    import gen.inference.run  # noqa: F401  (imports are not timed)

    return timed(lambda: app(arguments, standalone_mode=False))[0], peak_gigabytes()


def lines() -> Iterator[Line]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        model = save_model(T5Config(vocab_size=2200, d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4), folder)
        for job, (field, settings, rows) in JOBS.items():
            run = str(folder / job)
            training = {"max_steps": 60, "learning_rate": 1e-2}
            gen.train(settings | {"model": model, "output": run, "data": {"train": rows}, "training": training})
            measured = []
            for count in (ROWS, 10 * ROWS):
                file = write_rows(folder / "in.jsonl", ({field: text} for text in texts(count, 4, 7, seed=1)))
                command = "dedupe" if job == "dedupe" else "generate"
                arguments = [command, "--run", run, "--input", file, "--output", f"{run}-{count}.jsonl"]
                measured.append(in_fresh_process(measure, arguments))
            (few, small), (many, large) = measured
            result = f"{many / few:.1f} × the time ({many:.0f} s); {large:.2f} and {small:.2f} GB"
            yield Line(f"{job}, {10 * ROWS:,} rows", f"{ROWS:,} rows", result)


if __name__ == "__main__":
    print_table(lines())
