"""Measures the work of a request in tokens, and decides how many batches are predicted at once."""

from collections.abc import Sequence
from itertools import islice
from math import ceil
from typing import Any

from gen.decoding.engines.selection import REFERENCE
from gen.inference.predictor import Predictor
from gen.models.cores import usable_cores
from templates.text.tokens import one_line

_SAMPLE_CHARACTERS = 1000
_SAMPLE_PARTS = 4
# About a quarter of a batch's time is spent in Python, where only one thread can run. More workers would only wait.
_MAX_WORKERS = 4


def count_tokens(predictor: Predictor, rows: Sequence[Any]) -> list[int]:
    """Return the number of tokens that the model will read in each row. That of a long text is estimated."""
    by_row = [list(row.input_texts().values()) for row in rows]
    texts = [text for row_texts in by_row for text in row_texts]
    samples = list(map(_sample, texts))
    encodings = predictor.generator.encoder.literal.encode(map(one_line, samples))
    counts = (
        ceil(len(encoding.ids) * len(text) / max(len(sample), 1))
        for text, sample, encoding in zip(texts, samples, encodings, strict=True)
    )
    tokens = [sum(islice(counts, len(row_texts))) for row_texts in by_row]
    config = predictor.task.config
    if config.generates:  # the source is truncated, while other tasks may read a text in windows
        return [min(count, config.lengths.source) for count in tokens]
    return tokens


def worker_count(predictor: Predictor) -> int:
    """Return how many batches should be predicted at once, so that no core is idle while Python prepares one."""
    # torch would start a full set of threads for each batch, and the sets would compete for the cores.
    if predictor.generator.choice.name == REFERENCE.name:
        return 1
    return min(usable_cores(), _MAX_WORKERS)


def _sample(text: str) -> str:
    """Return a short text whole, and evenly spaced parts of a long one."""
    if len(text) <= _SAMPLE_CHARACTERS:
        return text
    step = len(text) // _SAMPLE_PARTS
    length = _SAMPLE_CHARACTERS // _SAMPLE_PARTS
    return "".join(text[part * step : part * step + length] for part in range(_SAMPLE_PARTS))
