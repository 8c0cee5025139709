"""Scores every candidate value of every field in one pass of an encoder over each window of a text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.special import softmax

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.tasks.extract.choosing import Evidence, FieldOption
from gen.tasks.extract.config import ExtractConfig
from gen.tasks.extract.rows import ExtractRow
from gen.tasks.extract.values import Offsets, value_edges
from gen.types import HeadExample, HeadInput
from templates.ner.examples import NerExample
from templates.ner.verbalizer import spelled
from templates.ner.window_spans import UNTAUGHT, WindowSpans
from templates.text.windows import SMALLEST_WINDOW, Splitter, Window

_WHOLE_TEXT = np.zeros((1, 3), dtype=int)  # the span by which a label field is scored. It comes first
_CONTEXT_FRACTION = 0.25  # of `lengths.source`
_CANDIDATES = 12  # that are kept for each field
_NEGLIGIBLE = 1e-4  # as a probability
_WINDOWS_AT_ONCE = 128


@dataclass(frozen=True)
class FieldExample:
    """Holds a window, and for training the gold of the fields that can be learned from its row.

    Attributes:
        context: the tokens that the model reads before the window.
        places: the occurrences of each span field's value. An absent field has none.
        labels: the value of each label field.
    """

    window: Window
    context: list[int]
    places: Mapping[str, Sequence[Offsets]]
    labels: Mapping[str, str]


def head_labels(config: ExtractConfig) -> dict[str, str]:
    """Return the head's labels with their words: one for each span field, and one for each value of a label field."""
    words = dict[str, str]()
    for field in config.extract.fields:
        if field in config.extract.labels:
            words |= {_label(field, value): spelled(f"{field} {value}") for value in config.extract.labels[field]}
        else:
            words[field] = spelled(field)
    return words


def _label(field: str, value: str) -> str:
    return f"{field}={value}"


class FieldScorer:
    """Turns rows into the head's inputs, and the head's scores into candidate values."""

    def __init__(self, generator: Generator, config: ExtractConfig) -> None:
        self._generator = generator
        self._settings = config.extract
        self._columns = {label: column for column, label in enumerate(generator.head_labels)}
        if untrained := [label for label in head_labels(config) if label not in self._columns]:
            raise GenError(
                f"extract.fields: the run has not learned {untrained[0]}. To add it, train on from this run with rows "
                "that have it."
            )
        self._tokenizer = generator.encoder.literal
        self._separator = generator.traits.pair_separator or generator.traits.ends[:1]
        self._context_limit = int(_CONTEXT_FRACTION * config.lengths.source)
        size = config.lengths.source - self._tokenizer.source_frame.size
        if (smallest := size - self._context_limit - len(self._separator)) < SMALLEST_WINDOW:
            raise GenError(f"lengths.source: a window might hold only {max(smallest, 0)} tokens. Raise it.")
        self._splitter = Splitter(
            self._tokenizer,
            config.language,
            size,
            config.extract.max_words,
            joins_sentences=True,
            line_break=generator.traits.ends[0] if config.extract.line_breaks else None,
            keeps_added_spaces=False,
            before_batch=generator.pause,
        )

    def windows(self, row: ExtractRow) -> tuple[list[FieldExample], bool]:
        """Return the windows that cover a row's text, and whether its context was truncated."""
        context = list[int]()
        if row.context:
            context = self._tokenizer.encode_starts([row.context], self._context_limit + 1)[0].encoding.ids
        opening = [*context[: self._context_limit], *self._separator] if context else []
        splitter = replace(self._splitter, size=self._splitter.size - len(opening))
        windows = splitter.windows(row.text, edges=value_edges(row.text))
        return [FieldExample(window, opening, {}, {}) for window in windows], len(context) > self._context_limit

    def source_ids(self, example: FieldExample) -> list[int]:
        """Return the tokens that the encoder reads."""
        return self._tokenizer.source_frame.around([*example.context, *example.window.ids()])

    def spans(self, example: FieldExample) -> WindowSpans:
        """Return the candidate spans of a window."""
        return WindowSpans(NerExample(example.window, ()), self._settings.max_words)

    def head_example(self, example: FieldExample) -> HeadExample:
        """Return a window with the target of each candidate for each of the head's labels."""
        spans = self.spans(example)
        targets = np.full((1 + len(spans.words), len(self._columns)), UNTAUGHT)
        for field, places in example.places.items():
            is_right = (spans.offsets[:, None] == np.reshape(places, (-1, 2))).all(axis=2).any(axis=1)
            targets[1:, self._columns[field]] = is_right
        for field, gold in example.labels.items():
            for value in self._settings.labels[field]:
                targets[0, self._columns[_label(field, value)]] = value == gold
        return HeadExample(self._input(example, spans), targets)

    def evidence(self, rows: Sequence[ExtractRow], windows: Sequence[Sequence[FieldExample]]) -> Iterator[Evidence]:
        """Yield the likeliest candidates of each field, for each row with its windows."""
        scored = self._scored(example for of_row in windows for example in of_row)
        for row, of_row in zip(rows, windows, strict=True):
            yield self._row_evidence(row.text, islice(scored, len(of_row)))

    def _scored(self, examples: Iterator[FieldExample]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the offsets of each window's candidates, with the head's scores."""
        while chunk := list(islice(examples, _WINDOWS_AT_ONCE)):
            spans = list(map(self.spans, chunk))
            scores = self._generator.head_scores(list(map(self._input, chunk, spans)), Job())
            yield from zip((of_window.offsets for of_window in spans), scores, strict=True)

    def _row_evidence(self, text: str, scored: Iterator[tuple[np.ndarray, np.ndarray]]) -> Evidence:
        """Let the spans of all windows compete for each field. A label field takes the mean of the windows' scores."""
        span_fields = [field for field in self._settings.fields if field not in self._settings.labels]
        best: dict[str, list[tuple[float, int, int]]] = {field: [] for field in span_fields}
        totals = np.ones(len(self._columns))  # of the odds. Those of "absent" are 1
        of_whole_text = []
        for offsets, scores in scored:
            of_whole_text.append(scores[0])
            all_odds = np.exp(scores[1:].astype(float))
            totals += all_odds.sum(axis=0)
            for field in span_fields:
                odds = all_odds[:, self._columns[field]]
                top = np.argsort(-odds)[:_CANDIDATES]
                best[field] += zip(odds[top].tolist(), *offsets[top].T.tolist(), strict=True)
        evidence = {}
        for field in self._settings.fields:
            if field in span_fields:
                evidence[field] = _span_candidates(text, best[field], float(totals[self._columns[field]]))
            else:
                evidence[field] = self._label_candidates(field, of_whole_text)
        return evidence

    def _label_candidates(self, field: str, of_windows: Sequence[np.ndarray]) -> list[FieldOption]:
        if not of_windows:  # the tokenizer has dropped the whole text
            return [FieldOption("", 1)]
        values = self._settings.labels[field]
        logits = np.mean(of_windows, axis=0, dtype=float)[[self._columns[_label(field, value)] for value in values]]
        return list(map(FieldOption, values, softmax(logits).tolist()))

    def _input(self, example: FieldExample, spans: WindowSpans) -> HeadInput:
        opening = len(self._tokenizer.source_frame.before) + len(example.context)
        return HeadInput(self.source_ids(example), spans=np.concatenate([_WHOLE_TEXT, spans.tokens(opening)]))


def _span_candidates(text: str, spans: Sequence[tuple[float, int, int]], total: float) -> list[FieldOption]:
    """Return "absent" and the best spans, from their odds and the sum of all odds. The best span is always kept."""
    candidates = [FieldOption("", 1 / total)]
    for rank, (odds, start, end) in enumerate(sorted(spans, reverse=True)[:_CANDIDATES]):
        if rank == 0 or odds > _NEGLIGIBLE * total:
            candidates.append(FieldOption(text[start:end], odds / total, start, end))
    return candidates
