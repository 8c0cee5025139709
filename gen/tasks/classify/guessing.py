"""Recognises a file of texts with labels, for `gen init`."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import regex

from gen.config.field_templates import template_of
from gen.io.values import from_cell
from gen.tasks.classify.rows import as_flag, label_list
from gen.tasks.guessing import Columns, Guess

_ANSWER_NAMES = ("label", "labels", "gold_label", "class", "intent", "sentiment", "ラベル")
# Beside two texts, a column with one of these names is often only a note on them.
_TOPIC_NAMES = ("category", "categories", "topic", "topics", "tags", "カテゴリ", "分類", "タグ")
_PAIR_NAMES = (
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question", "answer"),
    ("query", "passage"),
    ("query", "document"),
    ("claim", "evidence"),
    ("前提", "仮説"),
)
_SIDE = regex.compile(r"(?P<stem>.+?)(?:[_ ]?(?P<side>[12])|[_ ](?P<side>[ab]))")
_FEWEST_LABEL_COLUMNS = 2


class _Gold(NamedTuple):
    """Says where a file has its labels."""

    columns: Sequence[str]  # one with the labels, or one for each label
    is_multi_label: bool = False


def guess_labels(columns: Columns) -> Guess | None:
    """Recognise texts beside a few repeated labels. A second text with no sign of a pair is one to write."""
    listed = [name for name in columns.names if _has_several_labels([row.get(name) for row in columns.rows])]
    few = [name for name in columns.names if name in listed or columns.has_few_values(name)]
    gold = _gold(columns, few, listed)
    if gold is None:
        return None
    pair = _named_pair(columns, gold.columns)
    texts = columns.texts(*few, *gold.columns)
    is_certain = columns.is_task_given or gold.is_multi_label or gold.columns[0].casefold() in _ANSWER_NAMES
    if not (pair or len(texts) == 1 or (texts and is_certain)):
        return None
    fields = {"text": pair[0], "text_pair": pair[1]} if pair else {"text": texts[0]}
    templates = {}
    if not pair and len(texts) > 1 and not columns.choices():
        templates["text"] = template_of(sorted(texts, key=columns.names.index), named=False)
    settings: dict[str, Any] = {"multi_label": True} if gold.is_multi_label else {}
    if len(gold.columns) > 1:
        settings["label_columns"] = gold.columns
    else:
        fields["label"] = gold.columns[0]
    number = "any number" if gold.is_multi_label else "one"
    guess = Guess(
        fields,
        f"two texts have {number} of a few values" if pair else f"one text has {number} of a few values beside it",
        sections={"classify": json.dumps(settings, ensure_ascii=False)} if settings else {},
        templates=templates,
        filled=settings.get("label_columns", ()),
        prefers_encoder=bool(pair or gold.is_multi_label),
    )
    return columns.with_all_inputs(guess, "text")


def looks_joined(labels: Iterable[str]) -> bool:
    """Return whether some labels are other labels joined by a separator.

    >>> looks_joined(["a", "b", "a#b"]), looks_joined(["food#price", "food#taste"])
    (True, False)
    """
    lists = [_labels_in(label) or [] for label in set(labels)]
    alone = {parts[0] for parts in lists if len(parts) == 1}
    joined = {part for parts in lists if len(parts) > 1 for part in parts}
    return bool(joined) and 2 * len(joined & alone) >= len(joined)


def _gold(columns: Columns, few: Sequence[str], listed: Sequence[str]) -> _Gold | None:
    """Return the columns with the labels. A column with a usual name comes first."""
    named = next((name for name in map(columns.named, (*_ANSWER_NAMES, *_TOPIC_NAMES)) if name in few), None)
    flags = [name for name in few if all(name in row and as_flag(row[name]) is not None for row in columns.rows)]
    if not named and len(flags) >= _FEWEST_LABEL_COLUMNS:
        return _Gold(flags, is_multi_label=True)
    column = named or (few[0] if len(few) == 1 else None)
    return _Gold([column], column in listed) if column else None


def _has_several_labels(cells: Sequence[Any]) -> bool:
    """Return whether the cells of a column are sets of a few repeated labels, and not all of one label."""
    lists = list(map(_labels_in, cells))
    counts = Counter(label for labels in lists for label in labels or ())
    if None in lists or not 0 < len(counts) <= len(cells) / 2:
        return False
    if any(isinstance(from_cell(cell), list) for cell in cells):
        return any(len(labels or ()) != 1 for labels in lists)
    sizes = {len(labels) for labels in lists if labels}
    return len(sizes) > 1 and looks_joined(str(cell) for cell in cells if cell)


def _labels_in(cell: Any) -> list[str] | None:
    try:
        return label_list(cell)
    except ValueError:
        return None


def _named_pair(columns: Columns, gold: Sequence[str]) -> tuple[str, str] | None:
    """Return two text columns whose names show that they are a pair, such as `sentence1` and `sentence2`."""
    texts = {name.casefold(): name for name in columns.texts(*gold, *columns.choices())}
    for first, second in _PAIR_NAMES:
        if first in texts and second in texts and (first != "question" or gold[0].casefold() in _ANSWER_NAMES):
            return texts[first], texts[second]
    sides = sorted(
        (match["stem"], match["side"], name) for key, name in texts.items() if (match := _SIDE.fullmatch(key))
    )
    if len(sides) == 2 and sides[0][0] == sides[1][0]:
        return sides[0][2], sides[1][2]
    return None
