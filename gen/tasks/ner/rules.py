"""Defines the rules that choose the settings of `ner` from the training rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from math import ceil

from gen.config.choices import Caution, Choice
from gen.config.schema import Decoding
from gen.errors import GenError
from gen.recipe.context import Choices, RuleContext
from gen.recipe.label_rules import inherited_words, labels_without_rows
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.rows import NerRow, as_lines
from templates.ner.settings import MOST_WORDS
from templates.ner.spans import count_overlaps
from templates.text.words import sentence_ends, split_words

_OUTLIERS = 0.01  # of the gold entities
_HEAD_THRESHOLD = 0.3
_SEVERAL_SENTENCES = 0.05  # of the rows

Context = RuleContext[NerConfig]


def unused_keys(context: Context) -> Iterator[Caution]:
    """Warn of keys that are set, but have no effect on this task."""
    config = context.config
    are_set = {
        "decoding": config.decoding != Decoding(precision=config.decoding.precision),
        "training.label_smoothing_factor": config.training.label_smoothing_factor,
        "ner.unmarked": config.ner.unmarked and config.ner.loss == "paper",
    }
    return (Caution(f"{key} has no effect on this training.") for key, is_set in are_set.items() if is_set)


def labels_and_templates(context: Context) -> Iterator[Choice | Caution]:
    """Store every label word and template, so that a later change of the defaults cannot affect the run."""
    config = context.config
    given = config.ner.labels
    labels = {entity.label for row in context.data.rows for entity in row.entities}
    if not labels:
        raise GenError("data.train has no entities to learn from. Check that data.fields names the right field.")
    inherited = inherited_words(context, "ner.labels", labels)
    yield from labels_without_rows(inherited, labels)
    if absent := sorted(given.keys() - labels - inherited.keys()):
        yield Caution(f"ner.labels names {', '.join(absent)}, which no training row has. Check the spelling.")
    words = inherited | {label: word or inherited.get(label, "") for label, word in given.items()}
    try:
        filled = config.updated({"ner.labels": words}).ner.filled(config.language, labels)
    except ValueError as error:
        raise GenError(f"ner: {error}") from error
    why = "These are the labels of the training rows, each with the words that stand for it."
    yield Choice("ner.labels", filled.labels, why, completes=True)
    if context.model.family.has_head:
        yield Choice("ner.templates", [], "An encoder with a head needs no templates.")
    elif not config.ner.templates:
        why = f"These are the default templates for the language {config.language}."
        yield Choice("ner.templates", filled.templates, why, completes=True)
    if config.ner.loss == "paper":
        yield Choice("ner.search", "exhaustive", "The published loss does not teach what the fast search needs.")


def span_limits(context: Context) -> Choices:
    """Allow longer or overlapping spans if more than a few gold entities need it."""
    config = context.config
    lengths = list[int]()
    overlaps = 0
    for row in context.data.rows:
        spans = row.gold_spans()
        lengths += (len(split_words(row.text[start:end], config.language)) for start, end, _ in spans)
        overlaps += count_overlaps(spans)
    usual = sorted(lengths)[ceil((1 - _OUTLIERS) * len(lengths)) - 1]
    max_words = min(max(usual, config.ner.max_words), MOST_WORDS)
    yield Choice("ner.max_words", max_words, f"99% of the training entities have up to {usual} words.")
    why = f"{overlaps:,} of the {len(lengths):,} training entities overlap another. Nesting is on above 1%."
    yield Choice("ner.nested", overlaps > _OUTLIERS * len(lengths), why)


def input_form(context: Context) -> Choices:
    """Turn on context and line breaks only if the training rows have them."""
    if context.config.ner.loss == "paper":
        for key in ("places", "context", "line_breaks"):
            yield Choice(f"ner.{key}", False, "The published method does not have this.")
        return
    several_sentences = 0
    crosses_sentences = False
    has_line_breaks = False
    for row in context.data.rows:
        ends = sentence_ends(row.text)
        several_sentences += bool(ends) and ends[0] < len(row.text.rstrip())
        crosses_sentences |= _crosses(row, ends)
        has_line_breaks |= "\n" in as_lines(row.text)
    yield Choice("ner.places", True, "Two occurrences of the same words can then get different labels.")
    if crosses_sentences or several_sentences > _SEVERAL_SENTENCES * context.data.count:
        yield Choice("ner.context", True, "Rows have several sentences, so each is read with those around it.")
    else:
        yield Choice("ner.context", False, "Nearly all rows are one sentence.")
    why = "Some rows have line breaks." if has_line_breaks else "No row has a line break."
    yield Choice("ner.line_breaks", has_line_breaks, why)


def proposer(context: Context) -> Choices:
    """Give a model with an encoder and a decoder a span proposer."""
    config = context.config
    suits = context.model.family.can_propose_spans and config.ner.loss == "choices"
    if config.ner.proposer and not suits:
        raise GenError("ner.proposer needs a model such as T5 or BART, and ner.loss=choices. Remove the setting.")
    if not (suits and config.is_trained):
        return
    earlier = context.model.earlier_config
    if isinstance(earlier, NerConfig) and not earlier.ner.proposer and earlier.ner.labels.keys() & config.ner.labels:
        why = f"The run {config.model} has no proposer, and a new one would miss entities that this run has learned."
        yield Choice("ner.proposer", False, why)
    else:
        yield Choice("ner.proposer", True, "The encoder proposes spans, so the decoder scores only a few templates.")


def threshold(context: Context) -> Choices:
    """Lower the threshold for a span head, because overlapping candidates split an entity's probability."""
    if context.model.family.has_head or context.config.ner.proposer:
        yield Choice("ner.threshold", _HEAD_THRESHOLD, "F1 is highest when slightly unlikely entities are kept too.")


def _crosses(row: NerRow, ends: list[int]) -> bool:
    """Return whether a sentence ends inside one of the row's entities."""
    return any(bisect_right(ends, start) < bisect_left(ends, end) for start, end, _ in row.gold_spans())


RULES = (unused_keys, labels_and_templates, span_limits, input_form, proposer, threshold)
