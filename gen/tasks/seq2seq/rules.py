"""The recipe's rules for `seq2seq`."""

from math import inf
from statistics import fmean, median

from gen.config.choices import Choice
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.large_model_rules import few_shot
from gen.recipe.stats import ENOUGH_ROWS
from gen.recipe.text_rules import NEARLY_ALL, free_text, retrieve_examples, source_length
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.sentences import SentenceSelector
from retrieval.grounding.words import SourceText, target_words
from retrieval.words import word_set

_SHORT_TARGET = 200  # characters
_HEADLINE_TOKENS = 32
_ANSWER_WORDS = 3
_ROWS_TO_LEARN_LENGTH = 500  # with fewer rows, a length hint that nobody asked for is only noise
_FEWEST_ROWS = 20
_SOURCE_LENGTHS = (64, 96, 128, 192)
_COPYING = 0.3  # the least fraction of target words from the source, in a job that copies
_KEPT_WORDS = 0.88  # the fraction of the copied words that a truncated source must still have
_MEASURED_ROWS = 500
_ROWS_TO_SELECT = 100  # fewer long sources cannot both fit a sentence selector and test it
_SELECTION_GAIN = 1.15  # the selected sentences must hold this many times the target words that the start holds

Context = RuleContext[Seq2SeqConfig]


def retrieve_short_targets(context: DataContext[Seq2SeqConfig]) -> Choices:
    """Retrieve targets that are short and in the language of the source."""
    config = context.config
    are_short = median(len(row.target) for row in context.data.sample) <= _SHORT_TARGET
    if are_short and config.written_language == config.language:
        yield from retrieve_examples(context)


def no_grounding_of_answers(context: Context) -> Choices:
    """Turn grounding off if the targets are little more than a name or a number that their sources lack."""
    config = context.config
    rows = context.data.sample[:_MEASURED_ROWS]
    answers = set()
    for row in rows:
        source = SourceText(row.source, config.language)
        words = target_words(row.target, config.written_language)
        if 0 < len(words) <= _ANSWER_WORDS and all(word.is_name_like and not source.supports(word) for word in words):
            answers.add(row.target)
    if 2 * len(answers) > len(rows):
        why = "Most targets are a name or a number that the source lacks, so grounding would remove the right answers."
        yield Choice("seq2seq.grounded", False, why)


def gate(context: Context) -> Choices:
    """Filter the retrieved examples, unless the published method is asked for."""
    if context.config.seq2seq.grounded and context.config.retrieval.k:
        yield Choice("seq2seq.gate", True, "A retrieved example is dropped if it is unlikely to resemble the target.")
    else:
        yield Choice("seq2seq.gate", False, "Retrieved examples are filtered only if retrieval and grounding are on.")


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


def candidates(context: Context) -> Choices:
    """Keep every beam and neighbour of a row, so that dev can fit a reranker to them."""
    why = "All beams and neighbours are compared for the confidence, and for reranking if that wins on dev."
    yield Choice("seq2seq.candidates", True, why)


def early_stopping(context: Context) -> Choices:
    """Stop a beam search early, if there are many rows and their targets are short.

    Otherwise unlikely beams can end the search while the right text is still growing. That happens to long targets, and
    to a model that has memorised a few rows. The copying decoder's texts are too short, unless dev fits a reranker.
    """
    if context.data.count < ENOUGH_ROWS or fmean(map(len, context.tokens.targets)) > _HEADLINE_TOKENS:
        return
    if context.model.family.has_pretrained_decoder or context.has_dev:
        why = "A search ends once as many texts have ended as it has beams. Searching on is slower, and gains little."
        yield Choice("decoding.early_stopping", True, why)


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


def select_sentences(context: Context) -> Choices:
    """Select the sentences of long sources, if on rows that the selector has not seen they beat the start."""
    config = context.config
    tokens = config.lengths.source
    encoded = zip(context.data.sample, context.tokens.sources, strict=True)
    prose = ((row, source) for row, source in encoded if not row.is_conversation)
    long = [(row, source.offsets[tokens][0]) for row, source in prose if len(source) > tokens][:_MEASURED_ROWS]
    if len(long) < _ROWS_TO_SELECT or config.has_set("seq2seq.select_characters"):
        return
    characters = round(median(end for _, end in long))
    trained = [(row.source, row.target) for row, _ in long[::2]]
    selector = SentenceSelector.learn(trained, config.language)
    in_start = 0
    in_selected = 0
    total = 0
    for row, _ in long[1::2]:
        wanted_words = word_set(row.target, config.language)
        in_start += len(wanted_words & word_set(row.source[:characters], config.language))
        selected = selector.selected(row.source, characters)[:characters]
        in_selected += len(wanted_words & word_set(selected, config.language))
        total += len(wanted_words)
    if in_selected >= max(_SELECTION_GAIN * in_start, _COPYING * total, 1):
        why = (
            f"Many sources are longer than {tokens} tokens, and their later sentences matter. Selected sentences hold "
            f"{in_selected / total:.0%} of the targets' words, and the start holds {in_start / total:.0%}."
        )
        yield Choice("seq2seq.select_characters", characters, why)


def _copied_fraction(context: Context, tokens: float) -> float:
    """Return the fraction of the targets' words that are within the first `tokens` tokens of their sources."""
    data = context.data
    found = 0
    total = 0
    for row, text, source in zip(data.sample[:_MEASURED_ROWS], data.source_texts, context.tokens.sources, strict=False):
        start = text if len(source) <= tokens else text[: source.offsets[int(tokens)][0]]
        wanted_words = word_set(row.target, context.config.language)
        found += len(wanted_words & word_set(start, context.config.language))
        total += len(wanted_words)
    return found / max(total, 1)


RULES = (
    no_grounding_of_answers,
    gate,
    length_hints,
    candidates,
    early_stopping,
    lowercase_source,
    truncate_to_save_time,
    source_length,
    select_sentences,
    free_text,
    few_shot,
)
