"""The recipe's rules for `classify`."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from gen.config.choices import Caution, Choice
from gen.errors import GenError
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.label_rules import inherited_words, keep_scarce_rows, labels_without_rows
from gen.recipe.large_model_rules import few_shot
from gen.recipe.stats import MANY_LABELS
from gen.recipe.text_rules import NEARLY_ALL, retrieve_examples, source_length
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.guessing import looks_joined
from templates.ner.verbalizer import spelled

_MOST_LABELS = 1000
_MOST_LISTED = 20  # labels that the default question names
_FEWEST_WINDOWS = 8
_MOST_WINDOWS = 32
_SPARE_FRACTION = 0.9  # of a window that its text fills
_FIRST_FIT_EXAMPLES = 5000
_QUESTION = "What is this text about?"

Context = RuleContext[ClassifyConfig]


def second_text(context: DataContext[ClassifyConfig]) -> Choices:
    """Read pairs of texts if the config names `text_pair`, or the rows have it."""
    if context.config.has_pairs or any(row.text_pair for row in context.data.sample):
        yield Choice("classify.pairs", True, "The rows have a second text, so every row to predict needs one too.")


def retrieve_for_many_labels(context: DataContext[ClassifyConfig]) -> Choices:
    """Retrieve similar rows if there are many labels, and each row has one text and one label."""
    config = context.config
    is_simple = not (config.classify.multi_label or config.has_pairs)
    if is_simple and len(context.data.rows_per_label) >= MANY_LABELS and config.training.epochs:
        yield from retrieve_examples(context)


def label_words(context: Context) -> Iterator[Choice | Caution]:
    """Give every label a word."""
    settings = context.config.classify
    given = settings.labels
    in_rows = {label for row in context.data.rows for label in row.gold_labels()}
    inherited = inherited_words(context, "classify.labels", in_rows)
    labels = sorted({*given, *in_rows})
    fewest = 1 if settings.multi_label else 2
    if not fewest <= len(labels) <= _MOST_LABELS:
        raise GenError(
            f"classify takes {fewest} to {_MOST_LABELS:,} labels, and there are {len(labels):,}. Check "
            "data.fields.label, or name more in classify.labels."
        )
    if not settings.multi_label and looks_joined(in_rows):
        yield Caution("Some labels look like several in one cell. If they are, set classify.multi_label: true.")
    words = {label: given.get(label) or inherited.get(label) or spelled(label) for label in labels}
    if context.config.is_trained:
        yield from labels_without_rows(inherited, in_rows)
    first_with = dict[str, str]()
    for label, word in words.items():
        if (other := first_with.setdefault(word, label)) != label:
            yield Caution(f"{other} and {label} are two labels with the same words. If they are one, spell them alike.")
    why = "These are the labels of the training rows and the config, each with the words that stand for it."
    yield Choice("classify.labels", words, why, completes=True)


def question(context: Context) -> Choices:
    """Ask a question if the model will not be trained, and can follow an instruction."""
    config = context.config
    if config.is_trained:
        yield Choice("classify.question", "", "A trained model needs no instruction.")
    elif config.classify.multi_label:
        raise GenError("classify.multi_label needs training, to learn when a label applies. Remove training.epochs: 0.")
    elif config.has_pairs and context.model.family.has_head:
        raise GenError(
            "training.epochs: without training, an encoder cannot relate two texts. Train it, or use "
            "google/flan-t5-small with a classify.question."
        )
    elif not context.model.family.can_predict_untrained(config, context.model.architecture):
        raise GenError(
            f"training.epochs: without training, {config.model} would choose labels at random. Train it, or use a "
            "sentence encoder such as sentence-transformers/all-MiniLM-L12-v2, or google/flan-t5-small."
        )
    elif context.model.family.has_head:
        yield Choice("classify.question", "", "A sentence encoder compares each text with the labels' words.")
    else:
        words = config.classify.labels.values()
        options = f" Options: {', '.join(words)}." if len(words) <= _MOST_LISTED else ""
        yield Choice("classify.question", _QUESTION + options, "The model is not trained, so it needs an instruction.")


def windows(context: Context) -> Choices:
    """Read a long text in as many windows as nearly all training texts need."""
    tokens = np.quantile(list(map(len, context.tokens.sources)) or [0], NEARLY_ALL)
    needed = ceil(tokens / (_SPARE_FRACTION * context.config.lengths.source))
    why = "A text that is longer than lengths.source is read in up to this many windows."
    yield Choice("classify.max_windows", min(max(needed, _FEWEST_WINDOWS), _MOST_WINDOWS), why)


def short_first_fit(context: Context) -> Choices:
    """Leave most of the time to fine-tuning, where a frozen encoder is a weak start."""
    config = context.config
    if context.model.family.has_head and config.is_trained and (config.classify.multi_label or config.has_pairs):
        why = "The label vectors are first fitted to up to this many rows, on frozen states."
        yield Choice("training.head_examples", _FIRST_FIT_EXAMPLES, why)


def ngram_model(context: Context) -> Choices:
    """Add an n-gram model to a trained one."""
    if context.config.is_trained:
        yield Choice("classify.ngrams", True, "A model of character n-grams trains in seconds, and is blended in.")


DATA_RULES = (second_text, keep_scarce_rows, retrieve_for_many_labels)
RULES = (label_words, question, source_length, windows, short_first_fit, ngram_model, few_shot)
