"""The model for a new config, by the task, the language, the rows, the device and the time."""

from collections.abc import Sequence
from math import inf
from statistics import median
from typing import NamedTuple

from gen.training.recipe.situation import ENOUGH_ROWS, FEW_ROWS, MANY_CLASSES, affordable_tokens
from retrieval.words import primary_language


class _Model(NamedTuple):
    name: str
    weights: float  # beside the embeddings
    examples: int = 0  # that it must have time for, to be better than the one before
    rows: int = 0  # that it needs to be so


class FirstRows(NamedTuple):
    """What the start of a file tells."""

    seen: int
    tokens: float  # of an example
    per_label: Sequence[int] = ()  # if the file ends there


_FLAN = (_Model("google/flan-t5-small", 44e6), _Model("google/flan-t5-base", 198e6, 50_000))
ENGLISH_MODELS = {
    "seq2seq": (_Model("google-t5/t5-small", 44e6), _FLAN[1]),
    "classify": _FLAN,
    # BART's decoder knows the templates' words already. An encoder reads better, but its new decoder must learn them.
    "ner": (_Model("facebook/bart-base", 99e6), _Model("FacebookAI/roberta-base", 85e6, 1000, ENOUGH_ROWS)),
    "qa": (_FLAN[0], _Model("FacebookAI/roberta-base", 85e6, 1000)),
    "match": (_FLAN[0], _FLAN[1]._replace(examples=5000)),
}
_MULTILINGUAL = (
    _Model("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 21e6),
    _Model("FacebookAI/xlm-roberta-base", 85e6, 500),
)
_SENTENCE_ENCODERS = (
    _Model("sentence-transformers/all-MiniLM-L12-v2", 21e6),
    _Model("sentence-transformers/all-mpnet-base-v2", 85e6, 5000),
)


def first_model(
    task: str, language: str, translates: bool, rows: FirstRows, minutes: float, device: str
) -> tuple[str, str]:
    """The model that `gen init` writes, and why."""
    if translates:
        return "google/mt5-small", "writes another language than it reads"
    is_english = primary_language(language) == "en"
    models: Sequence[_Model] = ENGLISH_MODELS.get(task, _FLAN) if is_english else _MULTILINGUAL
    why = f"for {'English' if is_english else 'many languages'}"
    if len(rows.per_label) >= MANY_CLASSES and median(rows.per_label) < FEW_ROWS:
        models = _SENTENCE_ENCODERS if is_english else _MULTILINGUAL[:1]
        why = "a sentence encoder, which tells many labels apart from few rows"
    *_, best = (
        each
        for each in models
        if rows.seen >= each.rows and affordable_tokens(each.weights, minutes, device) >= each.examples * rows.tokens
    )
    time = f" in {minutes:g} minutes" if minutes < inf else ""
    return best.name, f"{why}, and of a size to train on {device}{time}"
