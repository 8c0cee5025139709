"""`gen`'s generation beside transformers and CTranslate2 called by hand. Then the time to start.

python benchmarks/generation.py runs/reuters data/reuters/test.jsonl
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from gen.inference.fitted import fitted_task
from measuring import Line, print_table, timed

from gen.datasets.reader import RowReader
from gen.inference.predictor import Predictor, load_predictor
from gen.inference.run_folder import RunFolder
from gen.models.devices import has_bf16
from gen.models.loading import copies
from gen.utils.extras import is_installed
from gen.utils.sequences import in_chunks

BATCH_SIZE, STARTS = 32, 5
LOADING = (
    "import sys, transformers as t; "
    "t.AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1]); t.AutoTokenizer.from_pretrained(sys.argv[1])"
)


def loaded(run: str, *overrides: str) -> Predictor:
    folder = RunFolder(run)
    return load_predictor(folder, fitted_task(folder, folder.read_config(overrides)))


def by_gen(predictor: Predictor, rows: list[Any]) -> list[str]:
    """With its retrieval, which the peers are spared."""
    return list(predictor.predict(predictor.items(rows)).predictions)


def by_generate(predictor: Predictor, texts: list[str], settings: dict[str, Any]) -> list[str]:
    model: Any = predictor.model
    tokenizer, written = predictor.tokenizer, list[str]()
    for batch in in_chunks(texts, BATCH_SIZE):
        ids = model.generate(**tokenizer(list(batch), padding=True, return_tensors="pt").to(model.device), **settings)
        written += tokenizer.batch_decode(ids, skip_special_tokens=True)
    return written


def by_ctranslate2(predictor: Predictor, translator: Any, texts: list[str]) -> list[str]:
    settings, tokenizer = predictor.model.generation_config, predictor.tokenizer
    results = translator.translate_batch(
        [list(map(str, ids)) for ids in tokenizer(texts)["input_ids"]],
        [[str(settings.decoder_start_token_id)]] * len(texts),
        end_token=str(settings.eos_token_id),
        max_batch_size=BATCH_SIZE,
        beam_size=settings.num_beams,
        no_repeat_ngram_size=settings.no_repeat_ngram_size or 0,
        max_decoding_length=settings.max_new_tokens,
    )
    return tokenizer.batch_decode([list(map(int, each.hypotheses[0])) for each in results], skip_special_tokens=True)


def seconds_to_speak(arguments: list[str], given: str = "") -> float:
    """From the start of Python to its first line of output."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-u", *arguments], text=True, encoding="utf-8", **pipes) as process:
        assert process.stdin and process.stdout
        process.stdin.write(given)
        process.stdin.close()
        assert process.stdout.readline()
        return time.perf_counter() - start


def starting(run: str, row: Any) -> Line:
    command = (
        ["-m", "gen", "generate", "--run", run, "--input", "-", "--output", "-"],
        json.dumps({"source": row.source}),
    )
    times = [(seconds_to_speak(*command), seconds_to_speak(["-c", f"{LOADING}; print()", run])) for _ in range(STARTS)]
    ours, theirs = map(median, zip(*times, strict=True))
    result = f"{ours / theirs:.2f} × its time ({ours:.2f} and {theirs:.2f} s)"
    return Line("from the command to the first prediction", "loading the model with transformers", result)


def lines(run: str, test_file: str) -> Iterator[Line]:
    own = loaded(run)
    rows = [row for _, row in RowReader(own.task).input(Path(test_file), gold=True)]
    by_gen(own, rows[:2])
    with own.job() as job:
        seconds, outcomes = timed(lambda: own.outcomes(own.items(rows), job))
    texts, ours = [each.model_input for each in outcomes], [each.prediction for each in outcomes]
    choice, device = own.generator.choice, own.model.device.type

    def line(against: str, taken: float, theirs: list[str]) -> Line:
        rouge = [own.task.metric().evaluate(rows, each)["rouge1"] for each in (ours, theirs)]
        same = sum(one == other.strip() for one, other in zip(ours, theirs, strict=True))
        return Line(
            f"generating, {choice.name} in {choice.precision}",
            against,
            f"{taken / seconds:.2f} × ({len(rows) / seconds:.1f} and {len(rows) / taken:.1f} rows/s); "
            f"ROUGE-1 {rouge[0]:.2f} and {rouge[1]:.2f}; {same:,} of {len(rows):,} the same",
        )

    yield line("`model.generate`, fp32", *timed(by_generate, own, texts, {}))
    by_gen(early := loaded(run, "decoding.early_stopping=true"), rows[:2])
    yield line("`decoding.early_stopping=true`", *timed(by_gen, early, rows))
    others = ["bf16"] if has_bf16(device) and choice.precision != "bf16" else []
    if is_installed("ctranslate2") and device == "cpu" and not copies(own.model.config):
        import ctranslate2

        from gen.decoding.engines.export import converted

        folder = converted(own.generator.backbone, own.task.config)
        translator = ctranslate2.Translator(str(folder), compute_type="float32")
        yield line("CTranslate2 by hand, fp32", *timed(by_ctranslate2, own, translator, texts))
        others.append("fp32" if choice.precision == "int8" else "int8")
    for precision in others:
        by_gen(other := loaded(run, f"decoding.precision={precision}"), rows[:2])
        yield line(f"`decoding.precision={precision}`", *timed(by_gen, other, rows))
    yield starting(run, rows[0])


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
