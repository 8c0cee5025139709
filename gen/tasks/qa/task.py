"""Defines the task `qa`, which answers a question with a slice of its context."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gen.io.annotations.conll import CONLL
from gen.io.annotations.label_studio import LABEL_STUDIO, LABEL_STUDIO_FLAT
from gen.io.annotations.spans import Annotation
from gen.io.annotations.tools import DOCCANO, DOCCANO_EXPORT
from gen.io.formats import FORMATS
from gen.io.records import Format
from gen.metrics.answers import AnswerOverlap
from gen.metrics.base import Statistics
from gen.metrics.calibration import best_threshold, carries_tuning, is_clear_gain, tuning_needs
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import DefaultModel
from gen.tasks.base import Claim, Objective, Task, Vote
from gen.tasks.guessing import Columns, Guess
from gen.tasks.qa import rules
from gen.tasks.qa.answers import RULES, Reading, answer_from, no_answer_threshold, of_runs, of_windows
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.layouts import ANSWER, ANSWER_SPANS, MRQA
from gen.tasks.qa.report import report_page
from gen.tasks.qa.rows import Answer, QaRow, guess_answers
from gen.tasks.qa.squad import read_squad
from gen.types import Decision, Item, Metrics, Outcome, truncation_warning
from gen.utils.console import log
from gen.utils.prefetch import prepared
from gen.utils.sequences import in_chunks

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job

_ROWS_AT_ONCE = 256
_WHY_READER = "it has learned to answer questions on SQuAD 2"
_READERS = (
    DefaultModel("deepset/tinyroberta-squad2", 42e6, why=_WHY_READER),
    DefaultModel("deepset/roberta-base-squad2", 85e6, least_examples=20_000, enough_epochs=0.5, why=_WHY_READER),
)


class Qa(Task[QaRow, Answer, QaConfig]):
    """Answers a question with a slice of its context, or says that the context has no answer."""

    config_type = QaConfig
    row_type = QaRow
    prediction_type = Answer
    metric_type = AnswerOverlap
    formats = FORMATS | {"squad": Format(read_squad, (), (".json",), names_its_fields=True), "conll": CONLL}
    layouts = (MRQA, LABEL_STUDIO, LABEL_STUDIO_FLAT, DOCCANO, DOCCANO_EXPORT, ANSWER_SPANS)
    rules = rules.RULES
    english_models = _READERS
    hub_tag = "question-answering"
    measured_keys: ClassVar[dict[str, str]] = {
        "threshold": "qa.no_answer_threshold",
        "scale": "qa.scale",
        "bias": "qa.bias",
    }
    decoding_keys = ("num_beams",)
    prediction_cost = 1.1

    def guess(self, columns: Columns) -> Guess | None:
        return guess_answers(columns)

    def metric(self) -> AnswerOverlap:
        return AnswerOverlap(self.config.language)

    def objective(self, generator: Generator) -> Objective[Any]:
        from gen.tasks.qa.objective import EdgeObjective, SliceObjective

        kind = EdgeObjective if generator.traits.head else SliceObjective
        return kind(generator, self.config)

    def predict(self, items: Sequence[Item[QaRow]], generator: Generator, job: Job) -> list[Outcome[Answer]]:
        from gen.tasks.qa.search import read_windows
        from gen.tasks.qa.span_reader import score_windows
        from gen.tasks.qa.windows import QuestionWindow, Windower

        windower = Windower(generator, self.config, job.counts)
        read = score_windows if generator.traits.head else read_windows
        outcomes = []

        def windows_of(rows: Sequence[QaRow]) -> list[list[QuestionWindow]]:
            return [
                [] if self._takes_whole_context(row) and not job.diagnoses else windower.windows(row) for row in rows
            ]

        chunks = in_chunks([item.row for item in items], _ROWS_AT_ONCE)
        for rows, windows in prepared(windows_of, chunks, ahead=generator.has_accelerator):
            readings = iter(read(list(chain(*windows)), generator, self.config, job.counts))
            for row, row_windows in zip(rows, windows, strict=True):
                reading = of_windows(list(islice(readings, len(row_windows))))
                model_input = "\n".join(window.text for window in row_windows)
                is_question_truncated = any(window.is_question_truncated for window in row_windows)
                warnings = truncation_warning(reading.was_stopped or is_question_truncated)
                outcomes.append(self._outcome(self.measurements, row, reading, model_input).with_warnings(warnings))
            job.advance(len(rows))
        return outcomes

    def decide(self, row: QaRow, evidence: Reading) -> Answer:
        return self._decide_with(self.measurements, row, evidence)

    def measure(self, rows: Sequence[QaRow], evidence: Sequence[Reading]) -> Measurements:
        """Tune the no-answer threshold unless it is set, and then calibrate the scores of the answers."""
        measured = self.measurements
        if measured.threshold is None:
            measured = measured.updated(threshold=self._best_threshold(rows, evidence))
        metric = self.metric()
        scores = list[float]()
        are_right = list[bool]()
        for row, reading in zip(rows, evidence, strict=True):
            answer = self._decide_with(measured, row, reading)
            if answer.text and not self._takes_whole_context(row):
                scores.append(answer.score or 0)
                are_right.append(bool(metric.statistics(row, answer)["exact_match"]))
        measured = measured.with_calibration(scores, are_right)
        if not measured.is_calibrated:
            log.info(f"Scores are not calibrated. {tuning_needs('predicted answers', 'right', 'wrong')}")
        return measured

    def _best_threshold(self, rows: Sequence[QaRow], evidence: Sequence[Reading]) -> float | None:
        """Return the no-answer threshold with the best score, or None if the rows are too few to tune on.

        The score is often flat over most thresholds. Chance could then pick one that never answers, so the default is
        kept unless the best is clearly better.
        """
        if not carries_tuning([bool(row.answers) for row in rows]):
            needs = tuning_needs("rows", "with an answer", "without")
            log.warning(f"qa.no_answer_threshold stays at 0.5 and is not tuned. {needs}")
            return None
        metric = self.metric()

        def statistics(threshold: float) -> list[Statistics]:
            decide = partial(self._decide_with, Measurements(threshold=threshold))
            return list(map(metric.statistics, rows, map(decide, rows, evidence)))

        answered = statistics(1)
        refused = statistics(-1)
        best = best_threshold(metric, [reading.none for reading in evidence], answered, refused)
        default = no_answer_threshold(Measurements())
        gains = [own["f1"] - usual["f1"] for own, usual in zip(statistics(best), statistics(default), strict=True)]
        return best if is_clear_gain(gains) else default

    def diagnose(self, rows: Sequence[QaRow], evidence: Sequence[Reading]) -> Metrics:
        """Return what each clean-up rule gains. A rule that needs a value is tried only if it has one."""

        def scores(rule: str, value: object) -> Metrics:
            task = self.replaced(config=self.config.updated({f"qa.{rule}": value}))
            return self.metric().evaluate(rows, map(task.decide, rows, evidence))

        clean_up = dict(RULES)
        answered = (reading for row, reading in zip(rows, evidence, strict=True) if self._takes_whole_context(row))
        if not any(reading.candidates for reading in answered):
            del clean_up["whole_context_for"]  # the model was not run on the rows that this rule answers
        gains = {}
        for rule, off in clean_up.items():
            given = getattr(self.config.qa, rule)
            enabled = given or off is False
            if enabled:
                with_rule = scores(rule, enabled)
                without = scores(rule, off)
                differences = {name: round(with_rule[name] - without[name], 2) for name in without}
                gains[rule] = {"on": bool(given)} | differences
        return {"rules": gains}

    def combine(self, row: QaRow, votes: Sequence[Vote[Answer, Self]]) -> Outcome[Answer]:
        """Merge the candidates of all runs, and decide with the weighted mean of their measurements."""
        reading = of_runs([vote.outcome.evidence for vote in votes], [vote.weight for vote in votes])
        mean = Measurements(
            scale=sum(vote.weight * (vote.task.measurements.scale or 1) for vote in votes),
            bias=sum(vote.weight * (vote.task.measurements.bias or 0) for vote in votes),
            threshold=sum(vote.weight * no_answer_threshold(vote.task.measurements) for vote in votes),
        )
        return self._outcome(mean, row, reading, votes[0].outcome.model_input)

    def ranking_settings(self, count: int) -> dict[str, Any]:
        return {"qa.n_best": count}

    def ranked(self, outcome: Outcome[Answer]) -> list[tuple[str, float]]:
        answers = [outcome.prediction, *getattr(outcome.prediction, "alternatives", ())]
        return [(answer.text, answer.score or 0) for answer in answers]

    def claims(self, row: QaRow, prediction: Answer) -> list[Claim]:
        """Return the answer as one claim. The gold denies it only if they do not overlap at all."""
        return [Claim(prediction.score or 0, is_denied=not self.metric().statistics(row, prediction)["f1"])]

    def baselines(self, items: Sequence[Item[QaRow]]) -> dict[str, list[Answer]]:
        if not any(item.row.context for item in items):
            return {}
        baselines = {"whole_context": [Answer(text=item.row.context) for item in items]}
        if not all(item.row.answers for item in items):
            baselines["no_answer"] = [Answer(text="")] * len(items)
        return baselines

    def report(self, rows: Sequence[QaRow], predictions: Sequence[Answer | None], metrics: Metrics) -> str:
        answers = [prediction or Answer(text="") for prediction in predictions]
        return report_page(rows, answers, metrics, self.config.language)

    def annotation(self, row: QaRow, prediction: Answer | None) -> Annotation:
        if not (prediction and prediction.text):
            return Annotation(row.context, [], row.question)
        span = prediction.model_dump(include={"start", "end", "score"}) | {"label": ANSWER}
        return Annotation(row.context, [span], row.question)

    def _takes_whole_context(self, row: QaRow) -> bool:
        """Return whether `qa.whole_context_for` answers the row without the model."""
        return self.config.qa.takes_whole_context(row.question)

    def _outcome(self, measured: Measurements, row: QaRow, reading: Reading, model_input: str) -> Outcome[Answer]:
        threshold = no_answer_threshold(measured)
        decision = (
            Decision(0, threshold, "rule") if self._takes_whole_context(row) else Decision(reading.none, threshold)
        )
        return Outcome(self._decide_with(measured, row, reading), model_input, reading, decision=decision)

    def _decide_with(self, measured: Measurements, row: QaRow, reading: Reading) -> Answer:
        return answer_from(reading, row, self.config.qa, measured, self.config.language)
