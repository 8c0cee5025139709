"""Rules for how text becomes tokens: the tokenizer, the lengths, retrieved examples and decoding."""

from collections.abc import Sequence
from math import ceil
from statistics import fmean
from typing import Any

import numpy as np

from gen.config.choices import Choice
from gen.models.tokenization import whitespace_rules
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.stats import ENOUGH_ROWS
from templates.text.tokens import Encoding

NEARLY_ALL = 0.99
_LONGEST = 512  # tokens. Most models were pretrained on no more
_RARE_REPEATS = 0.02  # of the targets


def retrieve_examples(context: DataContext[Any]) -> Choices:
    """Turn retrieval on if there are enough rows, and they bring no examples of their own."""
    if context.data.count >= ENOUGH_ROWS and not any(row.examples for row in context.data.sample):
        stored = "targets" if context.config.retrieval.backend == "embedded" else "sources and targets"
        why = (
            f"The targets of similar rows help as examples. The run will store the training {stored}; "
            "set retrieval.k=0 to keep them out."
        )
        yield Choice("retrieval.k", 3, why)


def whitespace(context: RuleContext[Any]) -> Choices:
    """Keep line breaks and runs of spaces if the model has to write them."""
    from gen.models.vocabulary import whitespace_for

    if context.config.generates and not context.config.has_set("tokenizer.whitespace"):
        setting = whitespace_for(row.gold_text() for row in context.data.rows)
        reasons = {
            "collapse": "No target has a line break or a run of spaces.",
            "keep_in_targets": "Some targets have line breaks or runs of spaces.",
            "keep": "Many targets have several lines, so the line breaks of the sources are kept too.",
        }
        yield Choice("tokenizer.whitespace", setting, reasons[setting])


def added_characters(context: RuleContext[Any]) -> Choices:
    """Give a token to each character that the tokenizer would lose."""
    from gen.models.vocabulary import missing_characters

    config = context.config
    if not config.generates or config.has_set("tokenizer.added_characters"):
        return
    as_source, as_target = whitespace_rules(config)
    sources = (as_source(text) for row in context.data.rows for text in row.input_texts().values())
    targets = (as_target(row.gold_text()) for row in context.data.rows)
    missing = missing_characters(context.model.tokenizer, sources, targets)
    why = "The tokenizer would lose these characters of the rows." if missing else "No character needs a new token."
    yield Choice("tokenizer.added_characters", missing, why)


def example_separator(context: RuleContext[Any]) -> Choices:
    """Put a mark before each retrieved example, if there are enough rows to learn its meaning."""
    if not context.config.retrieval.k or context.data.count < ENOUGH_ROWS:
        return
    tokenizer = context.model.tokenizer
    mark = context.model.family.example_separator(tokenizer)
    if mark and tokenizer.unk_token_id not in tokenizer.encode(mark, add_special_tokens=False):
        yield Choice("retrieval.separator", mark, "A separator shows the model where each retrieved example starts.")


def target_length(context: RuleContext[Any]) -> Choices:
    """Raise `lengths.target` so that nearly all targets fit."""
    needed = _length_for(context.tokens.targets, context)
    if needed > context.config.lengths.target:
        yield Choice("lengths.target", needed, "99% of the targets fit this length, or it is the model's limit.")


def source_length(context: RuleContext[Any]) -> Choices:
    """Raise `lengths.source` so that nearly all sources fit, if there is time for an epoch."""
    needed = _length_for(context.tokens.sources, context)
    if needed > context.config.lengths.source and context.affordable_epochs >= 1:
        yield Choice("lengths.source", needed, "99% of the sources fit this length, or it is the model's limit.")


def free_text(context: RuleContext[Any]) -> Choices:
    """Choose the target length and the decoding settings of a task that generates text."""
    if not context.config.generates:
        return
    yield from target_length(context)
    if context.data.count < ENOUGH_ROWS:
        return
    for size in range(2, 9):  # even a ban on long repeats ends a loop
        if fmean(_has_repeat(target.ids, size) for target in context.tokens.targets) <= _RARE_REPEATS:
            why = f"Almost no target repeats a sequence of {size} tokens, but a briefly trained model does."
            yield Choice("decoding.no_repeat_ngram_size", size, why)
            break
    yield from context.model.family.decoding_choices()


def _length_for(encodings: Sequence[Encoding], context: RuleContext[Any]) -> int:
    """Return a length that nearly all of the encodings fit, with a margin."""
    needed = 1.1 * np.quantile(list(map(len, encodings)) or [0], NEARLY_ALL) + 4
    return int(min(8 * ceil(needed / 8), context.model.architecture.positions or _LONGEST, _LONGEST))


def _has_repeat(ids: Sequence[int], size: int) -> bool:
    ngrams = [tuple(ids[start : start + size]) for start in range(len(ids) - size + 1)]
    return len(set(ngrams)) < len(ngrams)


# These come before a task's own rules.
TEXT_RULES = (whitespace, added_characters, example_separator)
