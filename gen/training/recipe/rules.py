"""Every rule of the recipe, in the order in which they are followed. Each gives its reason, which the user is shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, inf
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from gen.linkage.columns import Column
from gen.training.recipe.situation import CPU_MINUTES, ENOUGH_ROWS, FEW_ROWS, MANY_CLASSES, RowSample, Situation, Timing
from retrieval.words import word_set


class Decision(NamedTuple):
    key: str
    value: Any
    why: str


Decisions = Iterator[Decision]

_NEARLY_ALL = 0.99
_SOURCE_LENGTHS = (64, 96, 128, 192)
_EVALUATIONS = 5


def hold_out(data: RowSample) -> Decisions:
    if (
        not data.config.data.dev
        and data.config.task in ("ner", "classify")
        and median(data.rows_per_label or [inf]) < FEW_ROWS
    ):
        why = f"most labels have under {FEW_ROWS} rows, and none can be spared. --folds gives a score"
        yield Decision("data.hold_out", 0, why)


def neighbours(data: RowSample) -> Decisions:
    config = data.config
    if (
        config.has_set("retrieval")
        or data.count < ENOUGH_ROWS
        or any(getattr(row, "examples", None) for row in data.rows)
    ):
        return
    are_short = median(len(row.gold_text()) for row in data.rows) <= 200
    writes = data.section("seq2seq") and are_short and config.written_language == config.language
    if writes or (data.section("classify") and len(data.rows_per_label) >= MANY_CLASSES and config.training.epochs):
        why = "the targets of like rows help. The run will hold the training targets, unless you set this to 0"
        yield Decision("retrieval.k", 3, why)


ROW_RULES = (hold_out, neighbours)


def separator(known: Situation) -> Decisions:
    if known.config.retrieval.k and known.count >= ENOUGH_ROWS:
        mark = known.tokenizer.sep_token if known.copies else " | "
        if mark and known.tokenizer.unk_token_id not in known.tokenizer.encode(mark, add_special_tokens=False):
            yield Decision("retrieval.separator", mark, "a mark shows the model where each neighbour starts")


def lower_case(known: Situation) -> Decisions:
    if known.section("seq2seq") and len(known.rows) >= 20:
        lower = [
            fmean(text.islower() for text in texts)
            for texts in (known.source_texts, [row.target for row in known.rows])
        ]
        if lower[0] < 0.5 and lower[1] >= _NEARLY_ALL and _found_within(known, inf) >= 0.3:
            why = "the targets take words from the sources and are in lower case, so they can be copied token for token"
            yield Decision("seq2seq.lowercase_source", True, why)


def lengths(known: Situation) -> Decisions:
    given, reads_windows = known.config.lengths, known.config.task in ("ner", "qa")
    if (known.config.generates or known.section("qa")) and (needed := _holding(known.targets, known)) > given.target:
        yield Decision("lengths.target", needed, "99% of the targets fit")
    if reads_windows:
        return
    if (
        known.section("seq2seq")
        and known.is_slow
        and known.affordable_epochs < 3
        and (whole := _found_within(known, inf)) >= 0.3
    ):
        enough = (length for length in _SOURCE_LENGTHS if _found_within(known, length) >= 0.88 * whole)
        if length := next(enough, None):
            why = "time is short, and so long a start has nine in ten of the words that a target takes from its source"
            yield Decision("lengths.source", length, why)
            return
    if (needed := _holding(known.sources, known)) > given.source and known.affordable_epochs >= 1:
        yield Decision(
            "lengths.source", needed, "99% of the sources fit, or as much as the model was pretrained to read"
        )


def decoding(known: Situation) -> Decisions:
    if not known.config.generates or known.count < ENOUGH_ROWS:
        return
    for size in range(2, 9):  # even a long ban ends a loop
        if fmean(_repeats(target.ids, size) for target in known.targets) <= 0.02:
            why = f"hardly any target repeats {size} tokens, and a briefly trained model does"
            yield Decision("decoding.no_repeat_ngram_size", size, why)
            break
    if known.copies:
        yield Decision("decoding.length_penalty", 1.5, "the copying decoder otherwise ends a quarter too early")


def int8_trial(known: Situation) -> Decisions:
    from gen.models.devices import has_bf16

    is_near = has_bf16("cpu") and (known.copies or not known.config.generates)  # CTranslate2 has no bf16 on a CPU
    if known.device == "cpu" and known.is_slow and known.has_dev and is_near and known.affordable_epochs < 2:
        why = "it gains little on this CPU's bf16, and to try it on dev would take time from the training"
        yield Decision("decoding.allow_int8", False, why)


def whole_contexts(known: Situation) -> Decisions:
    if known.section("qa"):
        asked = Counter(row.question.strip() for row in known.rows)
        whole = Counter(row.question.strip() for row in known.rows if row.answers[:1] == [row.context.strip()])
        if questions := sorted(each for each, count in asked.items() if count >= 100 and whole[each] >= 0.85 * count):
            yield Decision("qa.whole_context_for", questions, "their answer is nearly always the whole context")


def matching(known: Situation) -> Decisions:
    if not (settings := known.section("match")):
        return
    sides = [side for row in known.rows for side in (row.left, row.right)]
    names, records = (
        [each for each in sides if isinstance(each, str)],
        [each for each in sides if isinstance(each, dict)],
    )
    fields = (Column([each.get(name, "") for each in records], known.config.language) for name in settings.fields)
    if names and fmean(not name.isascii() for name in names) > 0.1 and median(map(len, names)) <= 40:
        yield Decision(
            "match.hints", ["abbreviation", "sound"], "a model does not see letters and sounds in its subwords"
        )
    elif known.count >= ENOUGH_ROWS and any(np.isfinite(each.quantities).mean() > 0.9 for each in fields):
        yield Decision("match.hints", ["numbers"], "a model compares amounts poorly")
    if known.copies and known.is_slow:
        yield Decision("match.question", "", "an encoder follows no instruction, and it would lengthen every input")
    if settings.cascade and known.is_slow and known.affordable_epochs < 1:
        yield Decision("match.easy_share", 0.1, "the time is not for all pairs, and the cheap scorer settles the easy")
    if not known.has_dev and not any(map(known.config.has_set, ("match.band_low", "match.band_high"))):
        for key, edge in zip(("low", "high"), settings.untuned_band, strict=True):
            yield Decision(f"match.band_{key}", edge, "there are no dev pairs to choose it on")


def batch_size(known: Situation) -> Decisions:
    if known.device == "cuda" and known.count >= 10 * ENOUGH_ROWS:
        yield Decision("training.batch_size", 32, "a GPU is faster with more, and the rows still give steps enough")
    elif known.is_slow and known.mean_tokens > 90:
        yield Decision("training.batch_size", 8, "long inputs fill the cores already, and more steps teach more")


def frozen_weights(known: Situation) -> Decisions:
    training, keeps_tokens = known.config.training, known.copies or not known.config.tokenizer.added_characters
    if known.copies:
        yield Decision(
            "training.freeze_embeddings", True, "the embeddings are most of an encoder, and the rows use few"
        )
    elif known.is_slow and not (known.config.generates or training.lora.r):
        yield Decision("training.freeze_embeddings", True, "the model writes few different tokens, and it saves time")
    if (
        known.is_slow
        and known.layers >= 12
        and known.affordable_epochs < 6
        and keeps_tokens
        and not training.lora.r
        and training.freeze_embeddings is not False
    ):
        examples = known.affordable_epochs * known.count
        share = next(share for most, share in ((2000, 2 / 3), (8000, 1 / 2), (inf, 1 / 3)) if examples <= most)
        why = f"the time is for about {round(examples, -1):,.0f} examples, and more steps gain more than more layers"
        yield Decision("training.freeze_layers", round(known.layers * share / (1 if known.copies else 2)), why)


def dropout(known: Situation) -> Decisions:
    if known.is_slow and known.epochs <= 3:
        yield Decision("training.dropout", 0, "so few epochs do not overfit, and it is slow without a GPU")


def learning_rates(known: Situation) -> Decisions:
    from gen.models.devices import T5_FAMILY

    if known.model.model_type in T5_FAMILY:
        rate, why = 1e-3 * min(512 / max(known.width, 1), 1) ** 2, "T5's large weights need large steps"
    else:
        rate, why = 1e-4 * min(768 / max(known.width, 1), 1) ** 3, "a training of few steps needs large ones"
    if known.epochs * known.count > 100_000:
        rate, why = rate / 2, "a long training does best with small steps"
    if known.config.training.lora.r and rate < 3e-4:
        rate, why = 3e-4, "LoRA's adapters start from nothing"
    yield Decision("training.learning_rate", float(f"{rate:.1e}"), f"{why}, and a wider model smaller ones")
    if known.copies:
        rate = 2e-4 if known.section("match") else 6e-4
        yield Decision(
            "training.decoder_learning_rate", rate, "the decoder is new, and has more to learn the more it writes"
        )
    if not known.model.is_encoder_decoder:
        yield Decision("training.standardise_encoder", True, "an encoder's states may all look alike to a new decoder")


MODEL_RULES = (
    separator,
    lower_case,
    lengths,
    decoding,
    int8_trial,
    whole_contexts,
    matching,
    batch_size,
    frozen_weights,
    dropout,
    learning_rates,
)


def schedule(timing: Timing) -> Decisions:
    training, costs = timing.config.training, timing.costs
    seconds = costs.for_training(timing.seconds)
    steps = min(seconds / costs.step, timing.most_steps)
    is_asked = training.early_stopping_patience or timing.config.has_set("training.metric_for_best_model")
    may_overfit = steps > 3 * timing.steps_per_epoch and _EVALUATIONS * costs.evaluation < 0.15 * steps * costs.step
    evaluations = _EVALUATIONS if timing.has_dev and (is_asked or may_overfit) else 0
    fitting = max(seconds - evaluations * costs.evaluation, seconds / 2) / costs.step
    steps = max(ceil(min(fitting, timing.most_steps)), 1)
    if fitting >= timing.most_steps:
        why = f"{steps / timing.steps_per_epoch:.3g} epochs"
        if not timing.config.has_set("training.epochs"):
            why += ", after which more time teaches nothing" if training.minutes else ", more for fewer rows"
    elif training.minutes:
        why = "as many as fit training.minutes"
    else:
        why = f"as many as fit {CPU_MINUTES} minutes. For a better model, give it more with training.minutes"
    yield Decision("training.max_steps", steps, why)
    yield Decision(
        "training.lr_scheduler_type", "warmup_stable_decay", "the number of steps can then still follow the clock"
    )
    yield Decision("training.warmup_steps", max(steps // 20, 1), "a twentieth of the steps")
    if evaluations:
        yield Decision("training.eval_steps", ceil(steps / evaluations), "the best checkpoint may not be the last")
    elif timing.has_dev:
        yield Decision("training.eval_steps", 0, "the last checkpoint is likely the best, and evaluating takes time")


def _holding(encodings: Sequence[Any], known: Situation) -> int:
    """A length with some room to spare, in which nearly all fit."""
    needed = 1.1 * np.quantile(list(map(len, encodings)), _NEARLY_ALL) + 4
    return int(min(8 * ceil(needed / 8), known.positions))


def _found_within(known: Situation, tokens: float) -> float:
    """The share of the targets' words that their sources have in so long a start."""
    found = total = 0
    for row, text, source in list(zip(known.rows, known.source_texts, known.sources, strict=True))[:500]:
        start = text if len(source) <= tokens else text[: source.offsets[int(tokens)][0]]
        own, others = (word_set(each, known.config.language) for each in (row.target, start))
        found, total = found + len(own & others), total + len(own)
    return found / max(total, 1)


def _repeats(ids: Sequence[int], size: int) -> bool:
    ngrams = [tuple(ids[start : start + size]) for start in range(len(ids) - size + 1)]
    return len(set(ngrams)) < len(ngrams)
