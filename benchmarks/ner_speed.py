"""Sentences per second of each way to find entities, beside a BERT tagger.

python benchmarks/ner_speed.py runs/conll2003 data/conll2003/test.conll
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from measuring import Line, print_table, timed
from tagger import CHECKPOINT, Tagger, read_rows
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from gen.inference.run_folder import RunFolder
from gen.models.devices import has_bf16
from templates import Recognizer

Find = Callable[[Sequence[str]], object]

ROWS, FAST = "one row per template", "fast search"
# The slow ways get fewer sentences.
SENTENCES = {ROWS: 3, "exhaustive search": 15, FAST: 600, CHECKPOINT: 600}


def ways(run: str, dtype: torch.dtype) -> dict[str, Find]:
    parts: Any = AutoModelForSeq2SeqLM.from_pretrained(run, dtype=dtype), AutoTokenizer.from_pretrained(run)
    settings = RunFolder(run).read_config().model_dump()["ner"]
    exhaustive = settings | {"search": "exhaustive"}
    return {
        ROWS: Recognizer(*parts, tree=False, **exhaustive).find,
        "exhaustive search": Recognizer(*parts, **exhaustive).find,
        FAST: Recognizer(*parts, **settings | {"search": "fast"}).find,
        CHECKPOINT: Tagger(dtype=dtype).find,
    }


def of_all_lengths(texts: Sequence[str], count: int) -> list[str]:
    """The middle one from each of `count` equal ranges of length."""
    ranked = sorted(texts, key=len)
    return [ranked[int((number + 0.5) * len(ranked) / count)] for number in range(count)]


def rate(find: Find, texts: Sequence[str]) -> float:
    find(texts[: max(len(texts) // 20, 1)])
    return len(texts) / timed(find, texts)[0]


def lines(run: str, test_file: str) -> Iterator[Line]:
    texts = [row.text for row in read_rows(test_file)]
    precisions = {"fp32": torch.float32} | ({"bf16": torch.bfloat16} if has_bf16("cpu") else {})
    for precision, dtype in precisions.items():
        rates = {name: rate(find, of_all_lengths(texts, SENTENCES[name])) for name, find in ways(run, dtype).items()}
        own = rates.pop(FAST)
        for name, other in rates.items():
            ratio = f"{other / own:.2f} × its time" if name == CHECKPOINT else f"{own / other:,.0f} ×"
            yield Line(f"NER, {precision}", name, f"{ratio} ({own:.1f} and {other:.3g} sentences/s)")


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
