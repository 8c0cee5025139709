"""Defines the recipe's rules for `extract`."""

from itertools import combinations, product
from math import ceil

from gen.config.choices import Choice
from gen.errors import GenError
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.label_rules import keep_scarce_rows
from gen.tasks.extract.columns import (
    COMPARED_ROWS,
    MOST_LABELS,
    FieldKind,
    distinct,
    field_kind,
    found_fraction,
    look_unlabelled,
)
from gen.tasks.extract.config import MOST_WORDS, ExtractConfig
from gen.tasks.extract.values import ValueFinder, value_edges
from templates.text.words import cut_words, split_words

_OUTLIERS = 0.01  # of the values, or of the rows
_MARGIN = 1.2  # times the longest usual value or text
_LONGEST_WINDOW = 512  # tokens

Context = RuleContext[ExtractConfig]


def label_fields(context: DataContext[ExtractConfig]) -> Choices:
    """Make a label of each field with few distinct values that are not in the text. Refuse one that is neither."""
    settings = context.config.extract
    language = context.config.language
    if not context.data.count:
        raise GenError("the task extract needs rows to learn from. Name a file in data.train.")
    if strays := [field for field in settings.labels if field not in settings.fields]:
        raise GenError(f"extract.labels names {strays[0]!r}, which is not in extract.fields. Add it there.")
    texts = [row.text for row in context.data.sample]
    columns: dict[str, list[str]] = {field: [] for field in settings.fields}
    for row in context.data.rows:
        for field, values in columns.items():
            values.append(row.values[field])
    labels = {}
    for field, values in columns.items():
        if not any(values):
            raise GenError(f"no training row has a value for {field!r}. Fill some in, or correct extract.fields.")
        sampled = [row.values[field] for row in context.data.sample]
        if field in settings.labels:
            labels[field] = distinct([*settings.labels[field], *values])
        elif any(sampled) and not context.config.has_set("extract.labels"):
            found = found_fraction(texts, sampled, language)
            kind = field_kind(values, found)
            if kind is FieldKind.NEITHER:
                raise GenError(_cannot_be_learned(field, found, next(filter(None, values))))
            if kind is FieldKind.LABEL:
                labels[field] = distinct(values)
    why = "These fields have few distinct values, which are often not in the text. All other fields are spans of it."
    yield Choice("extract.labels", labels, why if labels else "Every field is a span of the text.", completes=True)


def _cannot_be_learned(field: str, found: float, example: str) -> str:
    return (
        f"only {found:.0%} of the values of {field!r}, such as {example!r}, are in their texts. A label would need up "
        f"to {MOST_LABELS} distinct values, with a few rows for each. Remove the field from extract.fields, or write "
        "its values as the texts have them. To write new text, use the task seq2seq."
    )


def empty_rows(context: DataContext[ExtractConfig]) -> Choices:
    """Refuse to learn "nothing is here" from rows that seem not to be filled in yet."""
    if context.config.extract.empty_rows:
        return
    rows = context.data.rows[:: ceil(context.data.count / COMPARED_ROWS)]
    are_empty = [not row.filled() for row in rows]
    if look_unlabelled([row.text for row in rows], are_empty):
        raise GenError(
            f"{sum(are_empty) / len(rows):.0%} of the training rows have no value, but their texts look like those "
            "of the others. If they are not filled in yet, add extract.empty_rows=unlabelled to leave them out. If "
            "they have nothing to extract, add extract.empty_rows=absent."
        )
    yield Choice("extract.empty_rows", "absent", "A row with no value teaches that its text has nothing to extract.")


def needs_an_encoder(context: Context) -> Choices:
    """Refuse a model that gets no head, or that would be used before it has learned the fields."""
    config = context.config
    if not context.model.family.has_head:
        raise GenError(
            f"the task extract needs an encoder with a head, and {config.model} has none here. Use a model such as "
            "FacebookAI/roberta-base or FacebookAI/xlm-roberta-base, and do not turn training.head off."
        )
    if not (config.is_trained or context.model.family.can_predict_untrained(config, context.model.architecture)):
        raise GenError(f"training.epochs: without training, {config.model} would extract at random. Train it.")
    yield from ()


def earlier_fields(context: Context) -> Choices:
    """Refuse to lose some fields or label values of the run that the training starts from."""
    config = context.config
    earlier = context.model.earlier_config
    if not isinstance(earlier, ExtractConfig) or set(earlier.extract.fields).isdisjoint(config.extract.fields):
        return
    lost = [field for field in earlier.extract.fields if field not in config.extract.fields]
    for field, values in config.extract.labels.items():
        lost += (f"{field}={value}" for value in earlier.extract.labels.get(field, ()) if value and value not in values)
    if lost and not config.training.drop_labels:
        raise GenError(
            f"the run {config.model} can predict {', '.join(lost)}, and the new run could not. To keep them, add rows "
            "that have them to data.train. To drop them, add training.drop_labels=true."
        )
    yield from ()


def span_limits(context: Context) -> Choices:
    """Allow spans as long as nearly all values of each field, and overlaps if the gold values have them."""
    config = context.config
    lengths: dict[str, list[int]] = {}
    overlaps = 0
    for row in context.data.sample:
        finder = ValueFinder(row.text, config.language)
        spans = {field: value for field, value in row.filled().items() if field not in config.extract.labels}
        places = {field: found for field, value in spans.items() if (found := finder.places(value))}
        for field, found in places.items():
            text = row.text[slice(*found[0])]
            lengths.setdefault(field, []).append(len(cut_words(split_words(text, config.language), value_edges(text))))
        overlaps += any(
            all(first[0] < second[1] and second[0] < first[1] for first, second in product(*pair))
            for pair in combinations(places.values(), 2)
        )
    usual = max((sorted(counts)[ceil((1 - _OUTLIERS) * len(counts)) - 1] for counts in lengths.values()), default=1)
    max_words = min(max(ceil(_MARGIN * usual), config.extract.max_words), MOST_WORDS)
    yield Choice("extract.max_words", max_words, f"99% of the values of each field have up to {usual} words.")
    why = f"Two fields share words in {overlaps:,} of {len(context.data.sample):,} rows. That is allowed above 1%."
    yield Choice("extract.overlap", overlaps > _OUTLIERS * len(context.data.sample), why)


def input_form(context: Context) -> Choices:
    """Read a text in one window if the model can, and show it line breaks if it meets them in training."""
    has_line_breaks = any("\n" in row.text.strip() for row in context.data.sample)
    why = "Some rows have line breaks." if has_line_breaks else "No row has a line break."
    yield Choice("extract.line_breaks", has_line_breaks, why)
    rows = zip(context.data.sample, context.tokens.sources, strict=True)
    lengths = sorted(len(tokens) + row.text.count("\n") for row, tokens in rows)
    needed = ceil(_MARGIN * lengths[ceil((1 - _OUTLIERS) * len(lengths)) - 1])
    longest = min(context.model.architecture.positions or _LONGEST_WINDOW, _LONGEST_WINDOW)
    length = min(max(needed, context.config.lengths.source), longest)
    yield Choice(
        "lengths.source", length, "99% of the texts fit one window of this length, or it is the model's limit."
    )


DATA_RULES = (label_fields, empty_rows, keep_scarce_rows)
RULES = (needs_an_encoder, earlier_fields, span_limits, input_form)
