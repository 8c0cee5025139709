"""Recognises a file of texts with labels, for `gen init`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import regex

from gen.config.field_templates import template_of
from gen.io.tables import normalised_name
from gen.io.values import from_cell
from gen.tasks.classify.rows import as_flag, label_list
from gen.tasks.guessing import Columns, Guess, name_words

_ANSWER_NAMES = (
    *("label", "labels", "gold_label", "class", "intent", "sentiment", "judgement", "judgment", "verdict"),
    *("ラベル", "判定"),
)
# Beside two texts, a column with one of these names is often only a note on them.
_TOPIC_NAMES = ("category", "categories", "topic", "topics", "tag", "tags", "カテゴリ", "カテゴリー", "分類", "タグ")
_NOTE_NAMES = (*_TOPIC_NAMES, "language", "lang", "source", "split", "domain", "author", "difficulty", "言語", "出典")
_PAIR_WORDS = (
    ("premise", "hypothesis"),
    ("query", "passage"),
    ("query", "document"),
    ("claim", "evidence"),
    ("前提", "仮説"),
)
# An answer may also be a text to write, so these are a pair only if the labels are no note.
_QUESTION_WORDS = (("question", "answer"), ("質問", "回答"))
_HEADING_WORDS = ("title", "subject", "headline", "タイトル", "件名", "見出し")
_NUMBERED = regex.compile(r"(?P<stem>.+?)(?:[_ ]?(?P<number>\d+)|(?:[_ ]|(?<=\P{Latin}))(?P<number>[ab]))?")
_FEWEST_LABEL_COLUMNS = 2
_MOST_DISTINCT = 0.8


class _Gold(NamedTuple):
    """Says where a file has its labels."""

    columns: Sequence[str]
    is_multi_label: bool = False
    are_flags: bool = False  # whether each column is one label, and its cells say yes or no


def guess_labels(columns: Columns) -> Guess | None:
    """Recognise texts beside a few repeated labels. A second text with no sign of a pair is one to write."""
    listed = [name for name in columns.names if _has_several_labels([row.get(name) for row in columns.rows])]
    repeated = [name for name in columns.names if name in listed or columns.has_few_values(name)]
    repeated = repeated or _labels_of_few_rows(columns)
    few = [name for name in repeated if name in listed or not columns.has_sentences(name)]
    gold = _numbered_tags(columns) or _gold(columns, few or repeated, listed)
    if gold is None:
        return None
    texts = columns.texts(*few, *gold.columns)
    texts = [name for name in texts if len(columns.counts(name)) > 1] or texts  # a constant says nothing about a label
    is_certain = columns.is_task_given or gold.is_multi_label or normalised_name(gold.columns[0]) in _ANSWER_NAMES
    pair = _named_pair(columns, gold.columns) or (_unnamed_pair(columns, texts) if is_certain else None)
    if not (pair or len(texts) == 1 or (texts and is_certain)):
        return None
    fields = {"text": pair[0], "text_pair": pair[1]} if pair else {"text": texts[0]}
    templates = {}
    if not pair and len(texts) > 1 and not columns.choices():
        templates["text"] = template_of(sorted(texts, key=columns.names.index), named=False)
    settings: dict[str, Any] = {"multi_label": True} if gold.is_multi_label else {}
    if gold.are_flags:
        settings["label_columns"] = gold.columns
    else:
        fields["label"] = gold.columns[0]
    if len(gold.columns) > 1 and not gold.are_flags:
        template = template_of(gold.columns, named=False, optional=columns.absent_somewhere(gold.columns))
        templates["label"] = template.replace("}\n{", "};{")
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


def _labels_of_few_rows(columns: Columns) -> list[str]:
    """Return a column that is named as labels are, if some values repeat. The first picked rows are mostly distinct."""
    name = columns.named(*_ANSWER_NAMES, *_TOPIC_NAMES)
    if not name or columns.has_sentences(name):
        return []
    return [name] if columns.is_task_given or len(columns.counts(name)) <= _MOST_DISTINCT * len(columns.rows) else []


def _gold(columns: Columns, few: Sequence[str], listed: Sequence[str]) -> _Gold | None:
    """Return the columns with the labels. A column with a usual name comes first, and then the last column."""
    named = [name for name in map(columns.named, (*_ANSWER_NAMES, *_TOPIC_NAMES)) if name]
    column = next((name for name in named if name in few or columns.has_few_values(name)), None)
    flags = [name for name in few if columns.mostly(name, lambda cell: as_flag(cell) is not None)]
    flags = [name for name in flags if any(as_flag(row.get(name)) for row in columns.rows)]
    if not column and len(flags) >= _FEWEST_LABEL_COLUMNS:
        return _Gold(flags, is_multi_label=True, are_flags=True)
    if not column and few and (len(few) == 1 or few[-1] == columns.names[-1]):
        column = few[-1]
    return _Gold([column], column in listed) if column else None


def _numbered_tags(columns: Columns) -> _Gold | None:
    """Return columns such as `Tag 1` and `Tag 2`, each of which holds one of a row's labels."""
    for stem, names in _by_stem(columns.names).items():
        are_flags = all(as_flag(row.get(name)) is not None for name in names for row in columns.rows)
        if len(names) > 1 and stem in (*_ANSWER_NAMES, *_TOPIC_NAMES) and not are_flags:
            return _Gold(names, is_multi_label=True)
    return None


def _by_stem(names: Iterable[str]) -> dict[str, list[str]]:
    """Group the names that differ only in a last number or letter, and sort each group by that.

    >>> _by_stem(["文２", "文１", "Text A", "textB", "data"])
    {'data': ['data'], 'text': ['Text A', 'textB'], '文': ['文１', '文２']}
    """
    matches = ((_NUMBERED.fullmatch(name_words(name)), name) for name in names)
    groups = defaultdict[str, list[str]](list)
    for stem, _, name in sorted((match["stem"], match["number"] or "", name) for match, name in matches if match):
        groups[stem].append(name)
    return dict(groups)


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
    texts = columns.texts(*gold, *columns.choices())
    first = columns.named("text")
    second = columns.named("text_pair")
    if first and second:
        return first, second
    name = normalised_name(gold[0])
    judges_answers = name in _ANSWER_NAMES or (name not in _NOTE_NAMES and gold[-1] == columns.names[-1])
    for words in (*_PAIR_WORDS, *(_QUESTION_WORDS if judges_answers else ())):
        first, second = (columns.with_word(word, among=texts) for word in words)
        if first and second and first != second:
            return first, second
    groups = [names for names in _by_stem(texts).values() if len(names) > 1]
    return (groups[0][0], groups[0][1]) if len(groups) == 1 and len(groups[0]) == 2 else None


def _unnamed_pair(columns: Columns, texts: Sequence[str]) -> tuple[str, str] | None:
    """Return a file's only two texts, unless one is the heading of the other."""
    are_sentences = len(texts) == 2 and all(map(columns.has_sentences, texts))
    if not are_sentences or columns.choices() or columns.with_word(*_HEADING_WORDS, among=texts):
        return None
    first, second = sorted(texts, key=columns.names.index)
    return first, second
