"""What the frame needs to know about question answering."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

from gen.console import log
from gen.guessing.columns import Columns, Guess
from gen.metrics import answers
from gen.reading.formats import FORMATS
from gen.reading.records import Format
from gen.tasks.base import Described, Item, Metrics, Outcome, Task, Vote
from gen.tasks.qa.answers import RULES, answer_from
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.guessing import guess_answers
from gen.tasks.qa.readings import Reading, of_runs, of_windows
from gen.tasks.qa.report import report_page
from gen.tasks.qa.rows import Answer, Row
from gen.tasks.qa.squad import read_squad
from gen.thresholds import NEEDS, best_threshold, carries_tuning
from gen.views import in_chunks

if TYPE_CHECKING:
    from gen.decoding import Generator
    from gen.tasks.qa.objective import SliceObjective

_ROWS_AT_ONCE = 128


class Qa(Task[Row, Answer, QaConfig]):
    config_type = QaConfig
    row_type = Row
    prediction_type = Answer
    input_fields = ("question", "context")
    gold_fields = scoring_fields = ("answer",)
    optional_gold_fields = ("answer_start",)
    metric_names = answers.NAMES
    main_metric = "f1"
    english_model = "google/flan-t5-small"
    has_report = combines = True
    formats: ClassVar[Mapping[str, Format]] = FORMATS | {
        "squad": Format(read_squad, (), (".json",), names_its_fields=True)
    }

    def guess(self, columns: Columns) -> Guess | None:
        return guess_answers(columns)

    def labels(self, row: Row) -> list[str]:
        return ["answered" if row.answers else "no answer"]

    def group_keys(self, row: Row) -> list[Sequence[str]]:
        return [[row.context], *super().group_keys(row)]

    def resolved(self, rows: Sequence[Row]) -> QaConfig:
        if self.config.retrieval.k:
            log.warning("retrieval.k has no effect on this training.")
        # Then an empty answer means only that it is in another window.
        always_answers = all(row.answers for row in rows if row.context.strip())
        is_unset = self.config.qa.no_answer_threshold is None
        return self._with(no_answer_threshold=1.0).config if always_answers and is_unset else self.config

    def objective(self, generator: Generator) -> SliceObjective:
        from gen.tasks.qa.objective import SliceObjective

        return SliceObjective(generator, self.config)

    def predict(self, items: Sequence[Item[Row]], generator: Generator) -> list[Outcome[Answer]]:
        from gen.tasks.qa.search import read_windows
        from gen.tasks.qa.windows import Windower

        windower, outcomes = Windower(generator, self.config), []
        for chunk in in_chunks(items, _ROWS_AT_ONCE):
            rows = [item.row for item in chunk]
            windows = list(map(windower.windows, rows))
            readings = iter(read_windows([window for own in windows for window in own], generator, self.config))
            for row, own in zip(rows, windows, strict=True):
                reading = of_windows(list(islice(readings, len(own))))
                outcomes.append(Outcome(self.decide(row, reading), "\n".join(each.text for each in own), reading))
            generator.on_progress(len(rows))
        return outcomes

    def decide(self, row: Row, evidence: Reading) -> Answer:
        return answer_from(evidence, row, self.config.qa, self.config.language)

    def tuned(self, rows: Sequence[Row], evidence: Sequence[Reading]) -> dict[str, float]:
        if self.config.qa.no_answer_threshold is not None:
            return {}
        if not carries_tuning([bool(row.answers) for row in rows]):
            log.warning(f"qa.no_answer_threshold stays at 0.5 and is not tuned: {NEEDS}, with and without an answer.")
            return {}
        answered, refused = (
            self.tally(rows, list(map(self._with(no_answer_threshold=threshold).decide, rows, evidence)), "f1")
            for threshold in (1, -1)
        )
        return {"qa.no_answer_threshold": best_threshold([reading.none for reading in evidence], answered, refused)}

    def diagnose(self, rows: Sequence[Row], evidence: Sequence[Reading]) -> Metrics:
        """What each rule gains, with the others as they are. One that needs a value counts only if it has one."""
        gains = {}
        for rule, off in RULES.items():
            given = getattr(self.config.qa, rule)
            if on := given or off is False:
                with_it, without = (
                    self.score(rows, list(map(self._with(**{rule: value}).decide, rows, evidence)))
                    for value in (on, off)
                )
                gains[rule] = {"on": bool(given)} | {name: round(with_it[name] - without[name], 2) for name in without}
        return {"rules": gains}

    def combine(self, row: Row, votes: Sequence[Vote[Answer, QaConfig]]) -> Outcome[Answer]:
        reading = of_runs([vote.outcome.evidence for vote in votes], [vote.weight for vote in votes])
        reading = reading._replace(threshold=sum(vote.weight * vote.config.qa.threshold for vote in votes))
        return Outcome(self.decide(row, reading), votes[0].outcome.model_input, reading)

    def score(self, rows: Sequence[Row], predictions: Sequence[Answer]) -> Metrics:
        texts = [answer.text for answer in predictions]
        return answers.answer_scores([row.answers for row in rows], texts, self.config.language)

    def tally(self, rows: Sequence[Row], predictions: Sequence[Answer], metric: str) -> list[tuple[float, float]]:
        pairs = zip(rows, predictions, strict=True)
        return [(answers.row_scores(row.answers, each.text, self.config.language)[metric], 1) for row, each in pairs]

    def describe(self, row: Row, prediction: Answer) -> Described:
        return Described(f"{row.question} | {row.context}", " | ".join(dict.fromkeys(row.answers)), prediction.text)

    def signature(self) -> str:
        return answers.signature(self.config.language)

    def baselines(self, items: Sequence[Item[Row]]) -> dict[str, list[Answer]]:
        if not any(item.row.context for item in items):
            return {}
        baselines = {"whole_context": [Answer(text=item.row.context) for item in items]}
        if not all(item.row.answers for item in items):
            baselines["no_answer"] = [Answer(text="")] * len(items)
        return baselines

    def report(self, rows: Sequence[Row], predictions: Sequence[Answer], metrics: Metrics) -> str:
        return report_page(rows, predictions, metrics, self.config.language)

    def _with(self, **settings: Any) -> Qa:
        return Qa(self.config.with_values("qa", **settings))
