"""Defines the task `ner`, which finds the entities in a text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gen.errors import GenError
from gen.io.annotations.brat import BRAT
from gen.io.annotations.conll import CONLL, is_token_file
from gen.io.annotations.label_studio import LABEL_STUDIO, LABEL_STUDIO_FLAT
from gen.io.annotations.spans import Annotation
from gen.io.annotations.tokens import TOKEN_LISTS, TOKEN_ROWS
from gen.io.annotations.tools import DOCCANO, DOCCANO_EXPORT, PRODIGY
from gen.io.csv_files import read_csv
from gen.io.formats import FORMATS
from gen.io.json_files import read_json
from gen.io.plain_text import FOLDER, TEXT_LINES
from gen.io.records import Format
from gen.metrics.base import Statistics
from gen.metrics.calibration import tuning_needs
from gen.metrics.labels import SpanF1
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import ROBERTA, DefaultModel
from gen.recipe.label_rules import keep_scarce_rows
from gen.tasks.base import Claim, Objective, Task, Vote
from gen.tasks.guessing import Columns, Guess
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.dictionary import KnownNames, read_dictionary
from gen.tasks.ner.report import report_page
from gen.tasks.ner.rows import EntitySpan, NerRow, as_lines, from_spacy_pair, guess_entities
from gen.tasks.ner.rules import RULES
from gen.types import Item, Metrics, Outcome
from gen.utils.console import counted, log
from gen.utils.sequences import in_chunks
from templates.ner.settings import RecognizerSettings
from templates.ner.spans import Entity, VotedSpan, count_unreachable, select
from templates.text.tokens import one_line

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.ner.span_scorer import SpanFinder
    from templates.ner.finder import TemplateFinder

_read_json = partial(read_json, reshape=from_spacy_pair)
_BART = DefaultModel(
    "facebook/bart-base",
    99e6,
    least_examples=1500,
    most_rows=300,
    why="its decoder knows the words of the labels, which helps with few rows",
)
_CHARACTERS_PER_MISSED_ENTITY = 2000
_MASKING_THRESHOLD = 0.1
_ROWS_AT_ONCE = {"fast": 2048, "exhaustive": 8}  # the progress bar advances after each chunk


class EntityF1(SpanF1):
    """Computes span F1, and counts the gold entities that no search can find."""

    def __init__(self, language: str, max_words: int) -> None:
        self._language = language
        self._max_words = max_words

    def statistics(self, row: Any, prediction: Any) -> Statistics:
        gold = row.gold_spans()
        counts = dict(super().statistics(gold, row.spans_of(prediction)))
        if row.text:
            unreachable = count_unreachable(row.text, gold, self._language, self._max_words)
            counts |= {("unreachable", cause): count for cause, count in unreachable.items()}
        return counts

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        unreachable = {cause: int(count) for (kind, cause), count in sums.items() if kind == "unreachable"}
        return super().scores(sums, rows) | ({"unreachable": unreachable} if unreachable else {})


class Ner(Task[NerRow, list[EntitySpan], NerConfig]):
    """Finds and labels the entities in a text, by scoring each candidate span with a head or with templates."""

    config_type = NerConfig
    row_type = NerRow
    prediction_type = list[EntitySpan]
    metric_type = EntityF1
    fitted_type = KnownNames
    formats = FORMATS | {
        "jsonl": FORMATS["jsonl"]._replace(read=_read_json),
        "json": Format(_read_json),
        "tsv": Format(read_csv),
        "brat": BRAT,
        "conll": CONLL._replace(likely_endings=(".tsv",), recognises=is_token_file),
        "text": TEXT_LINES,
        "folder": FOLDER,
    }
    layouts = (LABEL_STUDIO, LABEL_STUDIO_FLAT, DOCCANO, DOCCANO_EXPORT, PRODIGY, TOKEN_LISTS, TOKEN_ROWS)
    prediction_cost = 1.1
    reading_keys = ("ner.columns", "ner.tags")
    data_rules = (keep_scarce_rows,)
    rules = RULES
    english_models = (ROBERTA, _BART)
    hub_tag = "token-classification"
    measured_keys: ClassVar[dict[str, str]] = {"scale": "ner.scale", "bias": "ner.bias"}

    def guess(self, columns: Columns) -> Guess | None:
        return guess_entities(columns)

    def metric(self) -> EntityF1:
        return EntityF1(self.config.language, self.config.ner.max_words)

    def fit(self, items: Sequence[Item[NerRow]]) -> KnownNames:
        return read_dictionary(self.config)

    def fitted_text(self) -> str | None:
        has_names = self.fitted and self.fitted.entries
        return f"the {counted(len(self.fitted.entries), 'name[|s]')} of ner.dictionary" if has_names else None

    def warm_start(self, items: Sequence[Item[NerRow]], generator: Generator, dev_rows: int) -> Any:
        """Give the head the labels of this training, when it is first called without items."""
        if not items:
            generator.set_span_labels(self.config.ner.labels, self.config.ner.nested)
        return self.fitted

    def objective(self, generator: Generator) -> Objective[Any]:
        from gen.tasks.ner.objective import SpanObjective, TemplateObjective

        if generator.traits.head:
            return SpanObjective(self._span_finder(generator), generator, self.config)
        return TemplateObjective(self._recognizer(generator), generator, self.config)

    def predict(self, items: Sequence[Item[NerRow]], generator: Generator, job: Job) -> list[Outcome[list[EntitySpan]]]:
        recognizer = self._span_finder(generator) if generator.traits.head else self._recognizer(generator)
        outcomes = []
        for chunk in in_chunks(items, _ROWS_AT_ONCE[self.config.ner.search]):
            texts = [item.row.text for item in chunk]
            for item, entities in zip(chunk, recognizer.find(texts), strict=True):
                outcomes.append(Outcome(self.decide(item.row, entities), self._model_input(item.row.text), entities))
            job.advance(len(texts))
        return outcomes

    def decide(self, row: NerRow, evidence: Sequence[Entity]) -> list[EntitySpan]:
        calibrated = self.measurements.calibrated
        return [EntitySpan(**vars(entity) | {"score": calibrated(entity.score)}) for entity in evidence]

    def measure(self, rows: Sequence[NerRow], evidence: Sequence[Sequence[Entity]]) -> Measurements:
        """Calibrate the scores by how often predicted entities are correct."""
        scores = list[float]()
        are_right = list[bool]()
        for row, entities in zip(rows, evidence, strict=True):
            gold = set(row.gold_spans())
            scores += (entity.score for entity in entities)
            are_right += ((entity.start, entity.end, entity.label) in gold for entity in entities)
        measured = self.measurements.with_calibration(scores, are_right)
        if not measured.is_calibrated:
            log.info(f"Scores are not calibrated. {tuning_needs('predicted entities', 'right', 'wrong')}")
        return measured

    def combine(self, row: NerRow, votes: Sequence[Vote[list[EntitySpan], Self]]) -> Outcome[list[EntitySpan]]:
        found = [(vote.weight, vote.outcome.prediction) for vote in votes]
        return Outcome(elected(row.text, found, self.config.ner.nested), votes[0].outcome.model_input)

    def claims(self, row: NerRow, prediction: list[EntitySpan]) -> list[Claim]:
        gold = row.gold_spans()
        return [Claim(entity.score or 0, is_denied=entity.stripped(row.text) not in gold) for entity in prediction]

    def review_score(self, row: NerRow, evidence: Any, prediction: list[EntitySpan]) -> float:
        """Multiply the entities' scores by the chance that no entity was missed, which falls as the text grows."""
        return super().review_score(row, evidence, prediction) / (1 + len(row.text) / _CHARACTERS_PER_MISSED_ENTITY)

    def report(self, rows: Sequence[NerRow], predictions: Sequence[list[EntitySpan]], metrics: Metrics) -> str:
        if not any(row.text for row in rows):
            raise GenError("--report needs the text of each row. Give rows as `gen generate` writes them.")
        return report_page(rows, predictions, metrics, self.config.language)

    def span_labels(self) -> list[str]:
        return list(self.config.ner.labels)

    def annotation(self, row: NerRow, prediction: list[EntitySpan]) -> Annotation:
        return Annotation(row.text, [entity.model_dump() for entity in prediction])

    def masking_overrides(self) -> list[str]:
        """Keep unlikely spans, and those that overlap a better one, so that no end of a name stays visible."""
        return [f"ner.threshold={min(self.config.ner.threshold, _MASKING_THRESHOLD)}", "ner.nested=true"]

    def _model_input(self, text: str) -> str:
        """Return a text in the form that the model reads, for `--explain`."""
        return as_lines(text) if self.config.ner.line_breaks else one_line(text)

    def _known_names(self) -> list[tuple[str, str]]:
        known = read_dictionary(self.config) if self.config.ner.dictionary or not self.fitted else self.fitted
        return known.entries

    def _span_finder(self, generator: Generator) -> SpanFinder:
        """Return the span finder, which is built once for each generator."""
        from gen.tasks.ner.span_scorer import SpanFinder

        return generator.once(Ner, lambda: SpanFinder(generator, self.config, self._known_names()))

    def _recognizer(self, generator: Generator) -> TemplateFinder:
        """Return the recognizer, which is built once for each generator."""
        settings = self.config.ner.model_dump(include=set(RecognizerSettings.model_fields))
        settings.update(language=self.config.language, window=self.config.lengths.source)
        try:
            return generator.once(Ner, lambda: generator.recognizer(dictionary=self._known_names(), **settings))
        except ValueError as error:
            raise GenError(f"ner: {error}") from error


def elected(text: str, found: Sequence[tuple[float, list[EntitySpan]]], nested: bool) -> list[EntitySpan]:
    """Return the entities that have at least half of the runs' weight.

    An entity's score is the weighted mean over the runs, in which a run that lacks the entity counts as 0.
    """
    weights = defaultdict[tuple[int, int, str], float](float)
    scores = defaultdict[tuple[int, int, str], float](float)
    for weight, spans in found:
        for span in spans:
            weights[span.start, span.end, span.label] += weight
            scores[span.start, span.end, span.label] += weight * (span.score or 0)
    candidates = [VotedSpan(1, scores[key], *key) for key, weight in weights.items() if round(weight, 9) >= 0.5]
    return [EntitySpan(**vars(entity)) for entity in select(text, candidates, nested)]
