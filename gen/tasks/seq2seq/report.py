"""Builds the page of `gen evaluate --report`: the worst rows, unsupported words, and quality against confidence."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from gen.metrics.rouge import Rouge
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.types import Item, Metrics
from gen.utils.rendering import render
from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText

_ROWS_PER_LIST = 100
_SHOWN_CHARACTERS = 2000  # of a text
_OPENING_CHARACTERS = 160  # of a source are shown before it is unfolded
_MAX_GROUPS = 10
_MIN_GROUP_ROWS = 5
_COLUMNS = ("rouge1", "rouge2", "rougeL", "chrf", "unsupported")


class TextPiece(NamedTuple):
    """A part of a text, which is highlighted if the source does not support it."""

    text: str
    is_unsupported: bool = False


class ScoredRow(NamedTuple):
    """A row with its prediction. `number` counts from 1, and `quality` is ROUGE-1 from 0 to 1."""

    number: int
    item: Item[Seq2SeqRow]
    prediction: str
    quality: float
    confidence: float | None
    has_unsupported: bool


class ConfidenceGroup(NamedTuple):
    """The means of rows that have similar confidences."""

    rows: int
    confidence: float
    quality: float


def report_page(
    items: Sequence[Item[Seq2SeqRow]],
    predictions: Sequence[str],
    confidences: Sequence[float],
    metrics: Metrics,
    config: Seq2SeqConfig,
    facts: Facts,
) -> str:
    """Return the page. `confidences` is empty if they are not known."""
    rouge = Rouge(config.written_language, config.seq2seq.stem_rouge)

    def highlighted(text: str, source: str) -> list[TextPiece]:
        """Split a text at the words that its source lacks. A file of predictions need not have the sources."""
        words = facts.unsupported(text, SourceText(source, config.language)) if source else []
        pieces = []
        end = 0
        for word in words:
            pieces += [TextPiece(text[end : word.start]), TextPiece(text[word.start : word.end], is_unsupported=True)]
            end = word.end
        return [*pieces, TextPiece(text[end:])]

    rows = []
    for index, (item, prediction) in enumerate(zip(items, predictions, strict=True)):
        quality = rouge.statistics(item.row, prediction)[rouge.main]
        has_unsupported = any(piece.is_unsupported for piece in highlighted(prediction, item.row.source))
        confidence = confidences[index] if confidences else None
        rows.append(ScoredRow(index + 1, item, prediction, quality, confidence, has_unsupported))
    # Of equally bad rows, the most confident is the most harmful.
    rows.sort(key=lambda row: (row.quality, -(row.confidence or 0)))
    return render(
        "tasks/seq2seq/report.html",
        metrics=metrics,
        columns=[name for name in _COLUMNS if name in metrics],
        groups=confidence_groups(rows),
        worst=[row for row in rows if row.quality < 1],
        unsupported=[row for row in rows if row.has_unsupported],
        highlighted=highlighted,
        config=config,
        most_rows=_ROWS_PER_LIST,
        most_characters=_SHOWN_CHARACTERS,
        opening=_OPENING_CHARACTERS,
    )


def confidence_groups(rows: Sequence[ScoredRow]) -> list[ConfidenceGroup]:
    """Split the rows into groups of about equal size, from the least confident to the most."""
    # Ties go by the row's number. Going by quality would make the confidence look better than it is.
    known = sorted((row.confidence, row.number, row.quality) for row in rows if row.confidence is not None)
    count = min(len(known) // _MIN_GROUP_ROWS, _MAX_GROUPS)
    groups = []
    for index in range(count):
        confidences, _, qualities = zip(
            *known[index * len(known) // count : (index + 1) * len(known) // count], strict=True
        )
        groups.append(ConfidenceGroup(len(qualities), fmean(confidences), fmean(qualities)))
    return groups
