"""Turns filled-in rows into training examples, and reports the values that cannot be learned."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gen.decoding.generator import Generator
from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.extract.config import ExtractConfig
from gen.tasks.extract.rows import ExtractRow
from gen.tasks.extract.scorer import FieldExample, FieldScorer
from gen.tasks.extract.values import Offsets, ValueFinder, same_value
from gen.tasks.objectives import HeadObjective
from gen.types import HeadExample, Item
from gen.utils.console import counted, log

_PROBLEMS = {
    "missing": "[is|are] not in [its text|their texts]",
    "unreachable": "[is|are] longer than extract.max_words, or [starts or ends|start or end] inside a word",
    "unknown": "[is|are] not among extract.labels",
}


class FieldObjective(HeadObjective):
    """Teaches an encoder's head the value of each field. A value that it could not predict teaches nothing."""

    example_type = FieldExample
    _config: ExtractConfig

    def __init__(self, scorer: FieldScorer, generator: Generator, config: ExtractConfig) -> None:
        super().__init__(generator, config)
        self._scorer = scorer

    def examples(self, items: Sequence[Item[ExtractRow]], split: Split) -> Iterator[FieldExample]:
        coverage = Coverage()
        filled = Counter[str]()
        problems: dict[tuple[str, str], list[str]] = {}  # the values, by their field and their problem
        for item in items:
            row = item.row
            windows, was_truncated = self._scorer.windows(row)
            self.counts.add(was_truncated, "context[|s]", "[was|were] truncated to a quarter of lengths.source.")
            places, labels, row_problems = self._gold(row, windows)
            coverage.add(row.input_texts().values())
            filled.update(row.filled().keys())
            for field, problem in row_problems.items():
                problems.setdefault((field, problem), []).append(row.values[field])
            yield from (replace(window, places=places, labels=labels) for window in windows)
        if split == "train":
            coverage.check(self._generator.encoder.literal, self._config.model)
        by_field = ", ".join(f"{field} {filled[field]:,}" for field in self._config.extract.fields)
        log.info(f"{split}: {counted(filled.total(), 'value[|s]')} in {counted(len(items), 'row[|s]')}: {by_field}.")
        for (field, problem), values in problems.items():
            count = counted(len(values), f"value[|s] of {{field}} {_PROBLEMS[problem]}").format(field=field)
            log.warning(f"{split}: {count}, such as {values[0]!r}. Such values are not learned, and count as missed.")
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
                problems[field] = "unreachable" if found else "missing"
        return places, labels, problems
