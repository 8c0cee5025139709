"""What the frame needs to know about NER."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar

from gen.console import log
from gen.errors import GenError
from gen.guessing.columns import Columns, Guess
from gen.metrics import spans
from gen.reading.csv_files import read_csv
from gen.reading.formats import FORMATS
from gen.reading.json_files import read_json
from gen.reading.records import Format
from gen.tasks.base import Described, Item, Metrics, Outcome, Task, Vote
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.conll import read_conll
from gen.tasks.ner.guessing import guess_entities
from gen.tasks.ner.report import report_page
from gen.tasks.ner.rows import Row, Span, from_spacy_pair
from gen.views import in_chunks
from templates.reach import count_unreachable
from templates.settings import MOST_WORDS
from templates.tokens import one_line
from templates.words import split_words

if TYPE_CHECKING:
    from gen.decoding import Generator
    from gen.tasks.ner.objective import TemplateObjective
    from templates.recognizer import Recognizer

_OUTLIERS = 0.01  # of the gold entities
_ROWS_AT_ONCE = {"fast": 512, "exhaustive": 8}  # the progress bar moves between them


class Ner(Task[Row, list[Span], NerConfig]):
    config_type = NerConfig
    row_type = Row
    prediction_type = list[Span]
    input_fields = ("text",)
    gold_fields = scoring_fields = ("entities",)
    metric_names = spans.NAMES
    main_metric = "f1"
    english_model = "facebook/bart-base"
    has_report = combines = True
    formats: ClassVar[Mapping[str, Format]] = FORMATS | {
        **{
            name: FORMATS[name]._replace(read=partial(read_json, reshape=from_spacy_pair)) for name in ("jsonl", "json")
        },
        "tsv": Format(read_csv),
        "conll": Format(
            read_conll, (".conll", ".iob", ".iob2", ".bio", ".bioes"), (".txt", ".tsv"), names_its_fields=True
        ),
    }

    _built: Recognizer | None = None

    def guess(self, columns: Columns) -> Guess | None:
        return guess_entities(columns)

    def labels(self, row: Row) -> list[str]:
        return [mark.label for mark in row.marks()]

    def resolved(self, rows: Sequence[Row]) -> NerConfig:
        for key in self.config.unused_keys():
            log.warning(f"{key} has no effect on this training.")
        labels = {entity.label for row in rows for entity in row.entities}
        if not labels:
            raise GenError("data.train has no entities to learn from. Check that data.fields names the right field.")
        if absent := sorted(self.config.ner.labels.keys() - labels):
            log.warning(f"ner.labels names {', '.join(absent)}, which no training row has. Check the spelling.")
        return self.config.with_labels(labels).with_values("ner", **self._limits(rows))

    def objective(self, generator: Generator) -> TemplateObjective:
        from gen.tasks.ner.objective import TemplateObjective

        return TemplateObjective(self._recognizer(generator), generator.encoder.literal, self.config)

    def predict(self, items: Sequence[Item[Row]], generator: Generator) -> list[Outcome[list[Span]]]:
        recognizer, outcomes = self._recognizer(generator), []
        for chunk in in_chunks(items, _ROWS_AT_ONCE[self.config.ner.search]):
            texts = [item.row.text for item in chunk]
            for text, entities in zip(texts, recognizer.find(texts), strict=True):
                outcomes.append(Outcome([Span(**asdict(entity)) for entity in entities], one_line(text)))
            generator.on_progress(len(texts))
        return outcomes

    def combine(self, row: Row, votes: Sequence[Vote[list[Span], NerConfig]]) -> Outcome[list[Span]]:
        from gen.tasks.ner.ensemble import elected

        found = [(vote.weight, vote.outcome.prediction) for vote in votes]
        return Outcome(elected(row.text, found, self.config.ner.nested), votes[0].outcome.model_input)

    def score(self, rows: Sequence[Row], predictions: Sequence[list[Span]]) -> Metrics:
        gold = [row.marks() for row in rows]
        metrics = spans.span_scores(gold, [row.marks(found) for row, found in zip(rows, predictions, strict=True)])
        if texts := [(row.text, marks) for row, marks in zip(rows, gold, strict=True) if row.text]:
            metrics["unreachable"] = count_unreachable(texts, self.config.language, self.config.ner.max_words)._asdict()
        return metrics

    def tally(self, rows: Sequence[Row], predictions: Sequence[list[Span]], metric: str) -> list[tuple[float, float]]:
        pairs = ((set(row.marks()), set(row.marks(found))) for row, found in zip(rows, predictions, strict=True))
        return [spans.fractions(len(gold & found), len(gold), len(found))[metric] for gold, found in pairs]

    def describe(self, row: Row, prediction: list[Span]) -> Described:
        gold, found = (
            ", ".join(f"{row.text[start:end]} ({label})" for start, end, label in row.marks(each))
            for each in (row.entities, prediction)
        )
        return Described(row.text, gold, found)

    def signature(self) -> str:
        return spans.SIGNATURE

    def report(self, rows: Sequence[Row], predictions: Sequence[list[Span]], metrics: Metrics) -> str:
        if not any(row.text for row in rows):
            raise GenError("--report needs the text of each row. Give rows as `gen generate` writes them.")
        return report_page(rows, predictions, metrics, self.config.language)

    def _limits(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Those that the user left out are widened where more than a few gold entities lie beyond them."""
        settings, lengths, overlaps = self.config.ner, list[int](), 0
        for row in rows:
            marks = row.marks()
            lengths += (len(split_words(row.text[start:end], self.config.language)) for start, end, _ in marks)
            overlaps += sum(second.start < first.end for first, second in pairwise(marks))
        usual = sorted(lengths)[ceil((1 - _OUTLIERS) * len(lengths)) - 1]
        limits = {
            "max_words": min(max(usual, settings.max_words), MOST_WORDS),
            "nested": overlaps > _OUTLIERS * len(lengths),
        }
        return {key: value for key, value in limits.items() if key not in settings.model_fields_set}

    def _recognizer(self, generator: Generator) -> Recognizer:
        from templates.recognizer import Recognizer

        if not (self._built and self._built.model is generator.model):
            settings = self.config.ner.model_dump()
            settings.update(language=self.config.language, window=self.config.lengths.source)
            try:
                self._built = Recognizer(generator.model, generator.tokenizer, **settings)
            except ValueError as error:
                raise GenError(f"ner: {error}") from error
        return self._built
