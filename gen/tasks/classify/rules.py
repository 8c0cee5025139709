"""The recipe's rules for `classify`."""

from collections.abc import Iterator

from gen.config.choices import Caution, Choice
from gen.errors import GenError
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.label_rules import inherited_words, keep_scarce_rows, labels_without_rows
from gen.recipe.large_model_rules import few_shot
from gen.recipe.stats import MANY_LABELS
from gen.recipe.text_rules import retrieve_examples, source_length
from gen.tasks.classify.config import ClassifyConfig
from templates.ner.verbalizer import spelled

_MOST_LABELS = 1000
_MOST_LISTED = 20  # labels that the default question names
_QUESTION = "What is this text about?"

Context = RuleContext[ClassifyConfig]


def retrieve_for_many_labels(context: DataContext[ClassifyConfig]) -> Choices:
    """Retrieve similar rows if there are many labels."""
    if len(context.data.rows_per_label) >= MANY_LABELS and context.config.training.epochs:
        yield from retrieve_examples(context)


def label_words(context: Context) -> Iterator[Choice | Caution]:
    """Give every label a word."""
    given = context.config.classify.labels
    in_rows = {row.label for row in context.data.rows}
    inherited = inherited_words(context, "classify.labels", in_rows)
    labels = sorted({*given, *in_rows})
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise GenError(
            f"classify takes 2 to {_MOST_LABELS:,} labels, and there are {len(labels):,}. Check data.fields.label, "
            "or name more in classify.labels."
        )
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


def ngram_model(context: Context) -> Choices:
    """Add an n-gram model to a trained one."""
    if context.config.is_trained:
        yield Choice("classify.ngrams", True, "A model of character n-grams trains in seconds, and is blended in.")


DATA_RULES = (keep_scarce_rows, retrieve_for_many_labels)
RULES = (label_words, question, source_length, ngram_model, few_shot)
