"""What the model is shown of a row: its source, a hint of the length, and the style of those neighbours that help."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple, Self

from pydantic import BaseModel

from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.types import Item, Prompt
from retrieval.grounding.facts import Facts
from retrieval.grounding.gate import Gate, Offer
from retrieval.grounding.words import SourceText

_FACT_ROWS, _GATE_ROWS = 50_000, 2000  # more add little
# Shares of the training rows.
_WITHOUT, _WITH_HINT = 0.1, 0.25
_SLACK = 1.15  # of a derived limit over its target's length, at most


class Fitted(BaseModel, frozen=True):
    facts: Facts
    gate: Gate | None = None
    rows_have_limits: bool = False  # so the model knows a limit as a length to aim for

    @classmethod
    def of(cls, items: Sequence[Item[Seq2SeqRow]], config: Seq2SeqConfig) -> Self:
        sample = Random(0).sample(items, min(len(items), _FACT_ROWS))
        facts = learned_facts([(item.row.source, item.row.target) for item in sample], config)
        gate = None
        if config.seq2seq.gate:
            rows = [item for item in sample if item.row.examples is None][:_GATE_ROWS]
            offers = (
                (_offer(item, grounded(item, config, cls(facts=facts)).examples), item.row.target) for item in rows
            )
            gate = Gate.learn(offers, config.language, config.written_language)
        return cls(facts=facts, gate=gate, rows_have_limits=any(item.row.max_characters for item in sample))


def learned_facts(pairs: Sequence[tuple[str, str]], config: Seq2SeqConfig) -> Facts:
    return Facts.learn(Random(0).sample(pairs, min(len(pairs), _FACT_ROWS)), config.written_language, config.language)


class Grounded(NamedTuple):
    """The examples that a row is shown, and the names and numbers of its neighbours that it must not be given."""

    examples: Sequence[str]
    withheld: frozenset[str] = frozenset()


def grounded(item: Item[Seq2SeqRow], config: Seq2SeqConfig, fitted: Fitted) -> Grounded:
    targets = item.row.shown(neighbour.target for neighbour in item.neighbours)
    if not (config.seq2seq.grounded and targets):
        return Grounded(targets)
    facts, source = fitted.facts, SourceText(item.row.source, config.language)
    if config.retrieval.index:  # whose rows training has not read
        pairs = [(each.source, each.target) for each in item.neighbours]
        facts = facts.extended(learned_facts(pairs, config))
    withheld = {word.text for each in targets for word in facts.invented(each, source)}
    examples = [facts.grounded(target, source) for target in targets]
    if fitted.gate and config.seq2seq.gate and item.row.examples is None:
        examples = fitted.gate.passed(_offer(item, examples))
    return Grounded(examples, frozenset(withheld))


def prompt(row: Seq2SeqRow, examples: Sequence[str], limit: int | None, config: Seq2SeqConfig) -> Prompt:
    settings = config.seq2seq
    hint = f"{limit}: " if limit and settings.length_hints else ""
    return Prompt(settings.prefix + hint + (row.source.lower() if settings.lowercase_source else row.source), examples)


def training_prompt(item: Item[Seq2SeqRow], config: Seq2SeqConfig, fitted: Fitted, rng: Random | None) -> Prompt:
    """With an `rng`, some rows go without their neighbours or their limit, and some get a limit that they fill."""
    row, examples, limit = item.row, grounded(item, config, fitted).examples, item.row.max_characters
    if rng:
        goes_without, has_hint, slack = (
            rng.random() < _WITHOUT,
            rng.random() < _WITH_HINT,
            rng.uniform(1, _SLACK),
        )
        if goes_without and fitted.gate and row.examples is None:
            examples = ()
        if fitted.rows_have_limits:
            limit = None if rng.random() < _WITHOUT else limit
        elif has_hint:
            limit = round(len(row.target.strip()) * slack)
    return prompt(row, examples, limit, config)


def _offer(item: Item[Seq2SeqRow], examples: Sequence[str]) -> Offer:
    return Offer(item.row.source, examples, [neighbour.score for neighbour in item.neighbours])
