"""Turns filled-in rows into training examples, and reports the values that cannot be learned."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gen.decoding.generator import Generator
from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.extract.config import ExtractConfig
from gen.tasks.extract.rows import CONTEXTS_TRUNCATED, ExtractRow
from gen.tasks.extract.scorer import FieldExample, FieldScorer
from gen.tasks.extract.values import Offsets, ValueFinder, same_value, value_edges
from gen.tasks.objectives import HeadObjective
from gen.types import HeadExample, Item
from gen.utils.console import counted, log
from templates.text.words import split_words

_PROBLEMS = {
    "missing": ("[is|are] not in [its text|their texts]", "Write each as its text has it, or empty its cell."),
    "too long": ("[is|are] longer than extract.max_words", "Raise extract.max_words, or shorten them."),
    "inside a word": ("[starts or ends|start or end] inside a word", "Widen each to whole words."),
    "unknown": ("[is|are] not among extract.labels", "Correct them, or add them to extract.labels."),
}
_SHOWN_CHARACTERS = 60  # of a row's text


class FieldObjective(HeadObjective):
    """Trains an encoder's head on the value of each field. A value that it could not predict is left out."""

    example_type = FieldExample
    _config: ExtractConfig

    def __init__(self, scorer: FieldScorer, generator: Generator, config: ExtractConfig) -> None:
        super().__init__(generator, config)
        self._scorer = scorer

    def examples(self, items: Sequence[Item[ExtractRow]], split: Split) -> Iterator[FieldExample]:
        coverage = Coverage()
        filled = Counter[str]()
        problems: dict[tuple[str, str], list[int]] = {}  # the indexes of the items, by their field and their problem
        for index, item in enumerate(items):
            row = item.row
            windows, was_truncated = self._scorer.windows(row)
            self.counts.add(was_truncated, *CONTEXTS_TRUNCATED)
            places, labels, row_problems = self._gold(row, windows)
            coverage.add(row.input_texts().values())
            filled.update(row.filled().keys())
            for field, problem in row_problems.items():
                problems.setdefault((field, problem), []).append(index)
            yield from (replace(window, places=places, labels=labels) for window in windows)
        if split == "train":
            coverage.check(self._generator.encoder.literal, self._config.model)
        by_field = ", ".join(f"{field} {filled[field]:,}" for field in self._config.extract.fields)
        log.info(f"{split}: {counted(filled.total(), 'value[|s]')} in {counted(len(items), 'row[|s]')}: {by_field}.")
        for (field, problem), indexes in problems.items():
            log.warning(f"{split}: {_warning(field, problem, len(indexes), items[indexes[0]].row)}")
        self.counts.report()

    def source_ids(self, example: FieldExample) -> list[int]:
        return self._scorer.source_ids(example)

    def head_example(self, example: FieldExample) -> HeadExample:
        return self._scorer.head_example(example)

    def _gold(
        self, row: ExtractRow, windows: Sequence[FieldExample]
    ) -> tuple[dict[str, list[Offsets]], dict[str, str], dict[str, str]]:
        """Return the places of the span fields, the values of the label fields, and the problem of each other field."""
        settings = self._config.extract
        language = self._config.language
        finder = ValueFinder(row.text, language)
        spans = list(map(self._scorer.spans, windows))
        places = {}
        labels = {}
        problems = {}
        for field, value in row.values.items():
            if field in settings.labels:
                if known := [label for label in settings.labels[field] if same_value(label, value, language)]:
                    labels[field] = known[0]
                elif value:
                    problems[field] = "unknown"
                continue
            found = finder.places(value)
            reachable = [place for place in found if any((own.offsets == place).all(axis=1).any() for own in spans)]
            if reachable or not value:
                places[field] = reachable
            else:
                problems[field] = _problem(row.text, found, language)
        return places, labels, problems


def _problem(text: str, places: Sequence[Offsets], language: str) -> str:
    """Return why none of a value's places is a candidate span."""
    if not places:
        return "missing"
    edges = {edge for word in split_words(text, language) for edge in word} | value_edges(text)
    return "too long" if any(edges.issuperset(place) for place in places) else "inside a word"


def _warning(field: str, problem: str, count: int, example: ExtractRow) -> str:
    """Return the warning about values that cannot be learned, with one of their rows and the remedy."""
    words, remedy = _PROBLEMS[problem]
    values = counted(count, f"value[|s] of {{field}} {words}").format(field=field)
    return (
        f"{values}, such as {example.values[field]!r} in the row whose text starts with "
        f"{example.text[:_SHOWN_CHARACTERS]!r}. Such values are not learned, and count as missed. {remedy}"
    )
