"""Defines the rules that choose the settings of `match` from the training rows."""

from collections import Counter
from math import sqrt
from statistics import fmean, median

import numpy as np

from gen.config.choices import Choice
from gen.errors import GenError
from gen.io.entries import is_row_id
from gen.linkage.columns import Column
from gen.recipe.context import Choices, RuleContext
from gen.recipe.stats import ENOUGH_ROWS
from gen.recipe.text_rules import source_length
from gen.tasks.match.cascade import UNTUNED_BAND, UNTUNED_BLEND
from gen.tasks.match.config import NO_ENCODER, MatchConfig

SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MOST_REPEATS = 10
_AMPLE_EPOCHS = 4
_OFTEN = 0.1  # of the pairs
_LONGEST_NAME = 40  # characters

Context = RuleContext[MatchConfig]


def label_balance(context: Context) -> Choices:
    """Repeat the pairs of the rarer label, by the square root of how much rarer it is."""
    counts = Counter(row.label for row in context.data.rows)
    if len(counts) < 2:
        raise GenError("data.train needs both pairs that match and pairs that do not. Check the label field.")
    why = f"{counts[True]:,} of the {counts.total():,} pairs match. The rarer kind is repeated to reduce the imbalance."
    for key, label in (("match.repeat_matches", True), ("match.repeat_others", False)):
        yield Choice(key, min(round(sqrt(max(counts.values()) / counts[label])), _MOST_REPEATS), why)


def field_order(context: Context) -> Choices:
    """Fix the order in which the fields of a record reach the model."""
    if context.config.match.fields:
        return
    sides = (side for row in context.data.rows for side in (row.left, row.right))
    names = dict.fromkeys(name for side in sides if isinstance(side, dict) for name in side)
    if fields := [name for name in names if not is_row_id(name)]:
        yield Choice("match.fields", fields, "These are the fields of the training rows, without ids.", completes=True)


def cascade(context: Context) -> Choices:
    """Let a cheap scorer decide the clear pairs."""
    config = context.config
    yield Choice("match.cascade", True, "A fast scorer decides the clear pairs, and the model judges only the rest.")
    if config.match.cascade is not False and context.is_compute_bound and context.affordable_epochs < _AMPLE_EPOCHS:
        why = "Time is short, so most of the pairs that the fast scorer finds easy are left out."
        yield Choice("match.easy_share", 0.1, why)
    if not (context.has_dev or config.has_set("match.band_low") or config.has_set("match.band_high")):
        for key, edge in zip(("match.band_low", "match.band_high"), UNTUNED_BAND, strict=True):
            yield Choice(key, edge, "There are no dev pairs to measure the band on, so it is the usual one.")


def blend(context: Context) -> Choices:
    """Give the model and the cheap scorer equal weights if there are no dev pairs to measure them on."""
    if not context.has_dev:
        yield Choice("match.blend", UNTUNED_BLEND, "There are no dev pairs, so both scorers get the same weight.")


def sentence_encoder(context: Context) -> Choices:
    """Find candidates for `gen dedupe` by meaning too, if matching names often share no character."""
    matches = [row.input_texts().values() for row in context.data.rows if row.label]
    unlike = sum(set(left.casefold()).isdisjoint(right.casefold()) for left, right in matches)
    if unlike > _OFTEN * len(matches):
        why = "Many matching pairs share no character, so `gen dedupe` also finds candidates by meaning."
        yield Choice("match.encoder", SENTENCE_ENCODER, why)
    else:
        why = "Matching pairs nearly always share characters, so `gen dedupe` finds candidates by spelling."
        yield Choice("match.encoder", NO_ENCODER, why)


def hints(context: Context) -> Choices:
    """Add hints for what a model sees poorly: the letters and sounds of names, and amounts."""
    config = context.config
    sides = [side for row in context.data.sample for side in (row.left, row.right)]
    names = [side for side in sides if isinstance(side, str)]
    records = [side for side in sides if isinstance(side, dict)]
    columns = (Column([record.get(name, "") for record in records], config.language) for name in config.match.fields)
    if names and fmean(not name.isascii() for name in names) > _OFTEN and median(map(len, names)) <= _LONGEST_NAME:
        why = (
            "The pairs are names that are not in ASCII, and a model cannot see their letters and sounds in its tokens."
        )
        yield Choice("match.hints", ["abbreviation", "sound"], why)
    elif context.data.count >= ENOUGH_ROWS and any(np.isfinite(column.quantities).mean() > 0.9 for column in columns):
        yield Choice("match.hints", ["numbers"], "A field holds amounts, which a model compares poorly.")


def without_pretrained_decoder(context: Context) -> Choices:
    """Adapt the question and the decoder's learning rate to a model that follows no instructions."""
    if context.model.family.has_pretrained_decoder:
        return
    if context.is_compute_bound or context.model.family.has_head:
        yield Choice("match.question", "", "An encoder follows no instruction, and it would make every input longer.")
    if not context.model.family.has_head:
        yield Choice("training.decoder_learning_rate", 2e-4, "The decoder is new, but has only two words to learn.")


RULES = (label_balance, field_order, source_length, cascade, blend, sentence_encoder, hints, without_pretrained_decoder)
