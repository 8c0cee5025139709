"""Recognises a table whose columns are filled in from a text, for `gen init`."""

import json
from collections.abc import Mapping, Sequence
from itertools import takewhile
from statistics import fmean

from gen.config.field_templates import template_of
from gen.io.entries import is_row_id
from gen.recipe.language import detect_language
from gen.tasks.extract.columns import FieldKind, field_kind, found_fraction, look_unlabelled
from gen.tasks.extract.config import MOST_FIELDS, ExtractConfig
from gen.tasks.extract.rows import as_value
from gen.tasks.guessing import Columns, Guess

_TEXT_NAMES = ("text", "body", "本文", "テキスト")
# A column with one of these names is the gold of another task.
_OTHER_GOLD = (
    *("labels", "target", "output", "answer", "answers", "entities", "selected_text", "is_duplicate"),
    *("headline", "summary", "target_text", "回答", "見出し", "要約"),
)
_WRITTEN_WORDS = ("question", "質問", "title", "subject", "reply", "response", "output", "target", "タイトル", "件名")
_AMOUNT_NAMES = ("amount", "total", "金額", "合計")
_DATE_NAMES = ("date", "日付")
_LABEL_NAMES = ("label", "category", "class", "intent", "topic", "sentiment", "ラベル", "カテゴリ", "分類")
_CLEARLY_FOUND = 0.5
_SHORT = 1 / 3  # of the length of the text
_CLEAR_GAIN = 0.1  # in the fraction of one column's values that are found

Cells = Mapping[str, Sequence[str]]  # by column


def guess_fields(columns: Columns, config: ExtractConfig) -> Guess | None:
    """Recognise a text beside columns whose values are in it.

    A column of a few other values is a label field. It is an input instead if it stands before the text, or if its
    values name the fields. So is another text that stands before all fields.
    """
    given = config.extract.fields
    text = columns.named(*_TEXT_NAMES) or next(iter(columns.texts(*given)), None)
    other_gold = columns.named(*_OTHER_GOLD) or (not columns.named(*_TEXT_NAMES) and columns.named("label", "ラベル"))
    if not text or (other_gold and not columns.is_task_given):
        return None
    cells = _cells(columns, text, given)
    if text not in cells or len(cells) > MOST_FIELDS:
        return None
    language = config.language if config.has_set("language") else detect_language(cells[text])
    found = _found(cells, [text], language)
    kinds = _kinds(cells, found)
    parts = [text]
    if headings := _other_texts(columns, kinds, before=text):
        in_joined = _found(cells, [*headings, text], language)
        if any(fraction > found[name] + _CLEAR_GAIN for name, fraction in in_joined.items()):
            parts = [*headings, text]
            found = in_joined
            kinds = _kinds(cells, found)
    spans = [name for name in found if kinds[name] is FieldKind.SPAN and found[name] >= _CLEARLY_FOUND]
    if not (columns.is_task_given or _are_fields(spans, cells, text, kinds, columns)):
        return None
    context = _other_texts(columns, kinds, before=next(iter(given or spans), text))
    for name in found:
        is_input = columns.names.index(name) < columns.names.index(text) or _names_fields(cells[name], spans)
        is_context = name == "context" or (kinds[name] is FieldKind.LABEL and spans and is_input)
        if is_context and name not in (*given, *context):
            context.append(name)
    labels = [name for name in found if kinds[name] is FieldKind.LABEL and len(set(cells[name])) > 1]
    fields = given or [
        name for name in found if name not in context and (kinds[name] is FieldKind.SPAN or name in labels)
    ]
    if not fields or {"text", "context"} & set(fields):
        return None
    settings = {"fields": fields, "empty_rows": config.extract.empty_rows or _empty_rows(cells, text, fields)}
    section = json.dumps({key: value for key, value in settings.items() if value}, ensure_ascii=False)
    templates = {"text": template_of(parts, named=False), "context": template_of(context)}
    return Guess(
        {"text": text} | ({"context": context[0]} if context else {}),
        "the values of some columns are in the text",
        {"extract": section},
        templates={field: templates[field] for field, names in (("text", parts), ("context", context)) if names[1:]},
        filled=fields,
    )


def _cells(columns: Columns, text: str, given: Sequence[str]) -> Cells:
    """Return the cells of the columns that may be fields, and of the text. A column of lists or ids is left out."""
    cells = {}
    for name in columns.names:
        try:
            values = [as_value(row.get(name)) for row in columns.rows]
        except ValueError:
            continue
        if any(values) and (name in (text, *given) or not (is_row_id(name) or name in ("line", "file"))):
            cells[name] = values
    return cells


def _found(cells: Cells, texts: Sequence[str], language: str) -> dict[str, float]:
    """Return for each other column the fraction of its values that are in the columns `texts`."""
    joined = ["\n".join(parts) for parts in zip(*(cells[name] for name in texts), strict=True)]
    return {name: found_fraction(joined, values, language) for name, values in cells.items() if name not in texts}


def _kinds(cells: Cells, found: Mapping[str, float]) -> dict[str, FieldKind]:
    return {name: field_kind(cells[name], fraction) for name, fraction in found.items()}


def _other_texts(columns: Columns, kinds: Mapping[str, FieldKind], before: str) -> list[str]:
    """Return the columns of text that are no fields, and that stand before a column."""
    earlier = takewhile(lambda name: name != before, columns.names)
    return [name for name in earlier if name in columns.texts() and kinds.get(name) is FieldKind.NEITHER]


def _are_fields(
    spans: Sequence[str], cells: Cells, text: str, kinds: Mapping[str, FieldKind], columns: Columns
) -> bool:
    """Return whether the columns that are in the text show a record, and not an answer, a title or a label's word."""
    if not spans:  # a table of invoices is no classification, even if only one of its columns can be learned
        return bool(columns.named(*_AMOUNT_NAMES) and columns.named(*_DATE_NAMES) and not columns.named(*_LABEL_NAMES))
    if len(spans) > 1:
        return not columns.named("question", "質問", "left")
    values = cells[spans[0]]
    is_short = fmean(map(len, filter(None, values))) < _SHORT * fmean(map(len, cells[text]))
    has_other_text = any(kinds.get(name) is FieldKind.NEITHER for name in columns.texts())
    is_label = columns.named("label", "ラベル") or (field_kind(values, 0) is FieldKind.LABEL and all(values))
    is_written = columns.with_word(*_WRITTEN_WORDS) is not None
    return is_short and text.casefold() in _TEXT_NAMES and not (has_other_text or is_label or is_written)


def _names_fields(values: Sequence[str], fields: Sequence[str]) -> bool:
    """Return whether a column's values are mostly names of fields, as when it says what a customer was asked for."""
    filled = [value.casefold() for value in values if value]
    return 2 * sum(any(field.casefold() in value for field in fields) for value in filled) > len(filled)


def _empty_rows(cells: Cells, text: str, fields: Sequence[str]) -> str | None:
    """Return the value of `extract.empty_rows`, or None if no row is empty."""
    are_empty = [not any(cells[name][row] for name in fields if name in cells) for row in range(len(cells[text]))]
    if not any(are_empty):
        return None
    return "unlabelled" if look_unlabelled(cells[text], are_empty) else "absent"
