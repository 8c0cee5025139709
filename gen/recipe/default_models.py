"""Picks the model that `gen init` writes, from those that a task lists."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from gen.recipe.budget import Hardware
from retrieval.words import primary_language


class DefaultModel(NamedTuple):
    """A model that `gen init` may write. A task lists them from the smallest to the largest.

    Args:
        name: its name on the hub.
        weights: its number of weights, without the embeddings.
        least_examples: how many training examples the time must allow for it to beat the previous model in the list.
        least_rows: how many rows it needs for that.
        why: the reason that `gen init` gives, if it is more than the language.
        most_rows: with more rows than this, the previous model is better again.
        enough_epochs: for a small file, time for this many epochs is as good as time for `least_examples`.

    Example:
        >>> DefaultModel("google/flan-t5-base", 198e6, least_examples=50_000).name
        'google/flan-t5-base'
    """

    name: str
    weights: float
    least_examples: int = 0
    least_rows: int = 0
    why: str = ""
    most_rows: float = inf
    enough_epochs: float = inf


class FileSample(NamedTuple):
    """What the first rows of a file tell about the job."""

    language: str
    rows: int  # in the whole file, as far as it was counted
    tokens_per_row: float
    labels: int = 0
    is_translation: bool = False
    prefers_encoder: bool = False

    @property
    def is_english(self) -> bool:
        return primary_language(self.language) == "en"


FLAN_SMALL = DefaultModel("google/flan-t5-small", 44e6)
FLAN_BASE = DefaultModel("google/flan-t5-base", 198e6, least_examples=50_000)
ROBERTA = DefaultModel("FacebookAI/roberta-base", 85e6, least_examples=1000)
MINILM = DefaultModel("sentence-transformers/all-MiniLM-L12-v2", 21e6)
MULTILINGUAL_MINILM = DefaultModel("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 21e6)
MULTILINGUAL = (MULTILINGUAL_MINILM, DefaultModel("FacebookAI/xlm-roberta-base", 85e6, least_examples=500))
TRANSLATOR = DefaultModel("google/mt5-small", 44e6, why="it can write another language than it reads")


def pick_model(
    models: Sequence[DefaultModel], sample: FileSample, minutes: float, hardware: Hardware
) -> tuple[str, str]:
    """Return the name of the largest model that has enough rows and time, and the reason for it."""
    best = models[0]
    for model in models:
        examples = hardware.affordable_tokens(model.weights, minutes) / max(sample.tokens_per_row, 1)
        has_time = examples >= min(model.least_examples, model.enough_epochs * sample.rows)
        if has_time and model.least_rows <= sample.rows <= model.most_rows:
            best = model
    why = best.why or f"for {'English' if sample.is_english else 'many languages'}"
    time = f" in {minutes:g} minutes" if minutes < inf else ""
    return best.name, f"{why}, and small enough to train on {hardware.device}{time}"
