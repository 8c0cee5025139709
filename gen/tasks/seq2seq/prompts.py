"""Builds the model's input for a row: its source, a length hint, and the grounded targets of useful neighbours."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import NamedTuple, Self

from pydantic import BaseModel

from gen.io.chat import transcript, without_system_message
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.tasks.seq2seq.sentences import SentenceSelector
from gen.types import Conversation, Exchange, Item, Prompt
from gen.utils.console import log_to_console
from retrieval.grounding.facts import Facts
from retrieval.grounding.gate import Gate, Offer
from retrieval.grounding.word_counts import WordCounts
from retrieval.grounding.words import SourceText

# More rows than these add little.
_FACT_ROWS = 50_000
_COUNTED_ROWS = 20_000
_GATE_ROWS = 1000
_SELECTOR_ROWS = 2000
_STYLE_ROWS = 1000
_SHOWN_WORDS = 20
_DROPOUT = 0.1  # the fraction of training rows that go without their neighbours, or without their limit
_HINT_FRACTION = 0.25  # of the training rows get a length hint derived from their target
_MAX_HINT_SLACK = 1.15  # a derived hint is at most this multiple of the target's length


class Fitted(BaseModel, frozen=True):
    """What `seq2seq` learns from its rows beside the weights. A run stores it as `fitted.json`.

    Attributes:
        facts: Which words are names, and which are house style.
        gate: The model that decides which neighbours are shown.
        rows_have_limits: Whether training rows had `max_characters`, so that the model aims for a given length.
        word_counts: How often targets use and copy each word.
        sentences: The model that selects the sentences of a long source.
        short_source: The 1st percentile of the training sources' lengths, in characters.
    """

    facts: Facts
    gate: Gate | None = None
    rows_have_limits: bool = False
    word_counts: WordCounts | None = None
    sentences: SentenceSelector | None = None
    short_source: int = 0

    @classmethod
    def of(cls, items: Sequence[Item[Seq2SeqRow]], config: Seq2SeqConfig) -> Self:
        """Fit to the training rows and their neighbours."""
        sample = Random(0).sample(items, min(len(items), _FACT_ROWS))
        pairs = [(item.row.source, item.row.target) for item in sample]
        facts = learned_facts(pairs, config, is_whole_file=True)
        _show_house_style(facts, pairs[:_STYLE_ROWS], config.language)
        gate = None
        if config.seq2seq.gate:
            rows = [item for item in sample if item.row.examples is None][:_GATE_ROWS]
            ungated = cls(facts=facts)
            offers = ((_offer(item, grounded(item, config, ungated).examples), item.row.target) for item in rows)
            gate = Gate.learn(offers, config.language, config.written_language)
        word_counts = None
        if config.seq2seq.candidates:
            word_counts = WordCounts.learn(pairs[:_COUNTED_ROWS], config.written_language, config.language)
        sentences = None
        if config.seq2seq.select_characters:
            sentences = SentenceSelector.learn(pairs[:_SELECTOR_ROWS], config.language)
        return cls(
            facts=facts,
            gate=gate,
            sentences=sentences,
            rows_have_limits=any(item.row.max_characters for item in sample),
            word_counts=word_counts,
            short_source=sorted(len(source.strip()) for source, _ in pairs)[len(pairs) // 100] if pairs else 0,
        )


def _show_house_style(facts: Facts, pairs: Sequence[tuple[str, str]], language: str) -> None:
    """Show the names and numbers that grounding will accept in any prediction."""
    counts = Counter[str]()
    for source, target in pairs:
        counts.update(facts.house_style(target, SourceText(source, language)))
    if counts:
        words = ", ".join(word for word, _ in counts.most_common(_SHOWN_WORDS))
        log_to_console(
            f"Many targets have these names and numbers although their sources do not. They get no warning: {words}."
        )


def learned_facts(pairs: Sequence[tuple[str, str]], config: Seq2SeqConfig, *, is_whole_file: bool = False) -> Facts:
    """Learn facts from a sample of sources with their targets. See `Facts.learn` for `is_whole_file`."""
    sample = Random(0).sample(pairs, min(len(pairs), _FACT_ROWS))
    return Facts.learn(sample, config.written_language, config.language, is_whole_file=is_whole_file)


class Grounded(NamedTuple):
    """What the model is shown for a row, and the identities of the names and numbers that its examples lost."""

    source: str  # the row's, or the selected sentences of it
    examples: Sequence[str]
    ungated: Sequence[str]  # the examples, and those that the gate dropped
    withheld: frozenset[object] = frozenset()
    facts: Facts | None = None  # in place of the run's, if the neighbours come from an index that training has not read
    rows: Sequence[Exchange] = ()  # the neighbours, unchanged, for a model that is shown their sources too


def grounded(item: Item[Seq2SeqRow], config: Seq2SeqConfig, fitted: Fitted) -> Grounded:
    """Delete from a row's neighbours what its source does not support, and drop those that the gate rejects."""
    targets = item.row.shown(neighbour.target for neighbour in item.neighbours)
    neighbours = item.neighbours if config.retrieval.shows_rows and item.row.examples is None else ()
    rows = [Exchange(neighbour.source, neighbour.target) for neighbour in neighbours]
    shown_source = _shown_source(item.row, config, fitted)
    if not (config.seq2seq.grounded and targets):
        return Grounded(shown_source, targets, targets, rows=rows)
    facts = fitted.facts
    source = SourceText(item.row.source, config.language)
    if config.retrieval.index:  # training has not read the rows of such an index
        pairs = [(neighbour.source, neighbour.target) for neighbour in item.neighbours]
        facts = facts.extended(learned_facts(pairs, config))
    withheld = frozenset(word.identity for target in targets for word in facts.lacking(target, source))
    ungated = [facts.grounded(target, source) for target in targets]
    examples = ungated
    if fitted.gate and config.seq2seq.gate and item.row.examples is None:
        examples = fitted.gate.passed(_offer(item, examples))
    return Grounded(shown_source, examples, ungated, withheld, facts if config.retrieval.index else None, rows)


def _shown_source(row: Seq2SeqRow, config: Seq2SeqConfig, fitted: Fitted) -> str:
    """Return the selected sentences of a source. A conversation is left whole, since its turns depend on each other."""
    characters = config.seq2seq.select_characters
    if fitted.sentences and characters and not row.is_conversation:
        return fitted.sentences.selected(row.source, characters)
    return row.source


def prompt(row: Seq2SeqRow, shown: Grounded, limit: int | None, config: Seq2SeqConfig) -> Prompt:
    """Return the model's input: the prefix, the length hint, the source and the examples."""
    settings = config.seq2seq
    hint = f"{limit}: " if limit and settings.length_hints and not shown.rows else ""

    def message(text: str) -> str:
        return settings.prefix + hint + (text.lower() if settings.lowercase_source else text)

    conversation = None
    # The source may have come from another column than the messages.
    if row.is_conversation and row.source == transcript(row.messages):
        conversation = Conversation.of(row.messages)
        conversation = conversation._replace(last=message(conversation.last))
    rows = [Exchange(message(without_system_message(source)), target) for source, target in shown.rows]
    return Prompt(message(shown.source), shown.examples, rows, conversation)


def training_prompt(item: Item[Seq2SeqRow], config: Seq2SeqConfig, fitted: Fitted, rng: Random | None) -> Prompt:
    """Return a training row's input. With an `rng`, some rows lose their neighbours or limit, and some get a hint."""
    row = item.row
    shown = grounded(item, config, fitted)
    limit = row.max_characters
    if rng:
        drops_neighbours = rng.random() < _DROPOUT
        has_hint = rng.random() < _HINT_FRACTION
        slack = rng.uniform(1, _MAX_HINT_SLACK)
        if drops_neighbours and fitted.gate and row.examples is None:
            shown = Grounded(shown.source, (), ())
        if fitted.rows_have_limits:
            limit = None if rng.random() < _DROPOUT else limit
        elif has_hint:
            limit = round(len(row.target.strip()) * slack)
    return prompt(row, shown, limit, config)


def _offer(item: Item[Seq2SeqRow], examples: Sequence[str]) -> Offer:
    return Offer(item.row.source, examples, [neighbour.score for neighbour in item.neighbours])
