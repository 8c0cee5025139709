"""`gen`'s generation beside transformers and CTranslate2 called by hand. Loading is not timed.

python benchmarks/generation.py runs/reuters data/reuters/test.jsonl
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import Line, print_table, timed

from gen.datasets.reader import RowReader
from gen.inference.fitted import fitted_task
from gen.inference.predictor import Predictor
from gen.inference.run import load_predictor
from gen.inference.run_folder import RunFolder
from gen.models.devices import has_bf16
from gen.models.loading import copies
from gen.utils.extras import is_installed
from gen.utils.sequences import in_chunks

BATCH_SIZE = 32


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
        max_batch_size=BATCH_SIZE,
        beam_size=settings.num_beams,
        no_repeat_ngram_size=settings.no_repeat_ngram_size or 0,
        max_decoding_length=settings.max_new_tokens,
    )
    return tokenizer.batch_decode([list(map(int, each.hypotheses[0])) for each in results], skip_special_tokens=True)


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

        from gen.decoding.engines.conversion import converted

        folder = converted(own.model, RunFolder(run).weights_digest())
        translator = ctranslate2.Translator(str(folder), compute_type="float32")
        yield line("CTranslate2 by hand, fp32", *timed(by_ctranslate2, own, translator, texts))
        others.append("int8")
    for precision in others:
        by_gen(other := loaded(run, f"decoding.precision={precision}"), rows[:2])
        yield line(f"`decoding.precision={precision}`", *timed(by_gen, other, rows))


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
