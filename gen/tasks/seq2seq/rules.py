"""The recipe's rules for `seq2seq`."""

from math import inf
from statistics import fmean, median

from gen.config.choices import Choice
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.large_model_rules import few_shot
from gen.recipe.text_rules import NEARLY_ALL, free_text, retrieve_examples, source_length
from gen.tasks.seq2seq.config import Seq2SeqConfig
from retrieval.words import word_set

_SHORT_TARGET = 200  # characters
_ROWS_TO_LEARN_LENGTH = 500  # with fewer rows, a length hint that nobody asked for is only noise
_FEWEST_ROWS = 20
_SOURCE_LENGTHS = (64, 96, 128, 192)
_COPYING = 0.3  # the least fraction of target words from the source, in a job that copies
_KEPT_WORDS = 0.88  # the fraction of the copied words that a truncated source must still have
_MEASURED_ROWS = 500

Context = RuleContext[Seq2SeqConfig]


def retrieve_short_targets(context: DataContext[Seq2SeqConfig]) -> Choices:
    """Retrieve targets that are short and in the language of the source."""
    config = context.config
    are_short = median(len(row.target) for row in context.data.sample) <= _SHORT_TARGET
    if are_short and config.written_language == config.language:
        yield from retrieve_examples(context)


def gate(context: Context) -> Choices:
    """Filter the retrieved examples, unless the published method is asked for."""
    if context.config.seq2seq.grounded and context.config.retrieval.k:
        yield Choice("seq2seq.gate", True, "A retrieved example is dropped if it is unlikely to resemble the target.")
    else:
        yield Choice("seq2seq.gate", False, "The gate is only used with retrieval and grounding.")


def length_hints(context: Context) -> Choices:
    """Teach the model to aim at a length if a limit is given, or if there are enough rows."""
    config = context.config
    if config.decoding.max_characters or any(row.max_characters for row in context.data.rows):
        yield Choice("seq2seq.length_hints", True, "A character limit is given, so the model learns to aim at it.")
    elif config.seq2seq.grounded and context.data.count >= _ROWS_TO_LEARN_LENGTH:
        why = "There are enough rows to teach the model to aim at a length, in case you set a character limit later."
        yield Choice("seq2seq.length_hints", True, why)
    else:
        why = f"No character limit is given. Without one, hints need grounding and {_ROWS_TO_LEARN_LENGTH} rows."
        yield Choice("seq2seq.length_hints", False, why)


def lowercase_source(context: Context) -> Choices:
    """Lower the case of the sources if the targets copy from them in lower case."""
    data = context.data
    if len(data.sample) < _FEWEST_ROWS:
        return
    lower_sources = fmean(text.islower() for text in data.source_texts)
    lower_targets = fmean(text.islower() for text in data.target_texts)
    if lower_sources < 0.5 and lower_targets >= NEARLY_ALL and _copied_fraction(context, inf) >= _COPYING:
        why = "The targets are in lower case and copy words from the sources. Lower-cased sources are easier to copy."
        yield Choice("seq2seq.lowercase_source", True, why)


def truncate_to_save_time(context: Context) -> Choices:
    """Shorten the sources if time is short and the targets mostly copy from their start."""
    if not context.is_compute_bound or context.affordable_epochs >= 3:
        return
    copied = _copied_fraction(context, inf)
    if copied < _COPYING:
        return
    for length in _SOURCE_LENGTHS:
        kept = _copied_fraction(context, length) / copied
        if kept >= _KEPT_WORDS:
            why = (
                f"Sources are truncated to {length} tokens to fit the time budget. "
                f"{kept:.0%} of the words that targets copy are within that limit."
            )
            yield Choice("lengths.source", length, why)
            return


def _copied_fraction(context: Context, tokens: float) -> float:
    """Return the fraction of the targets' words that are within the first `tokens` tokens of their sources."""
    data = context.data
    found = 0
    total = 0
    for row, text, source in zip(data.sample[:_MEASURED_ROWS], data.source_texts, context.tokens.sources, strict=False):
        start = text if len(source) <= tokens else text[: source.offsets[int(tokens)][0]]
        target_words = word_set(row.target, context.config.language)
        found += len(target_words & word_set(start, context.config.language))
        total += len(target_words)
    return found / max(total, 1)


RULES = (gate, length_hints, lowercase_source, truncate_to_save_time, source_length, free_text, few_shot)
