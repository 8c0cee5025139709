"""The task `qa`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from gen.io.annotations.conll import CONLL
from gen.io.annotations.label_studio import LABEL_STUDIO, LABEL_STUDIO_FLAT
from gen.io.annotations.spans import Annotation
from gen.io.annotations.tools import DOCCANO
from gen.io.formats import FORMATS
from gen.io.records import Format
from gen.metrics.answers import AnswerOverlap
from gen.metrics.calibration import NEEDS, best_threshold, calibration, carries_tuning
from gen.tasks.base import Task, Vote
from gen.tasks.qa.answers import RULES, Reading, answer_from, of_runs, of_windows
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.layouts import ANSWER, ANSWER_SPANS, MRQA
from gen.tasks.qa.report import report_page
from gen.tasks.qa.rows import Answer, QaRow, guess_answers
from gen.tasks.qa.squad import read_squad
from gen.types import Item, Metrics, Outcome, truncation_warning
from gen.utils.console import log
from gen.utils.prefetch import prepared
from gen.utils.sequences import in_chunks

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.qa.objective import SliceObjective

_ROWS_AT_ONCE = 256


class Qa(Task[QaRow, Answer, QaConfig]):
    config_type, row_type, prediction_type, metric_type = QaConfig, QaRow, Answer, AnswerOverlap
    formats = FORMATS | {"squad": Format(read_squad, (), (".json",), names_its_fields=True), "conll": CONLL}
    layouts = (MRQA, LABEL_STUDIO, LABEL_STUDIO_FLAT, DOCCANO, ANSWER_SPANS)
    prediction_cost, decoding_keys = 1.1, ("num_beams",)
    guess = staticmethod(guess_answers)

    def metric(self) -> AnswerOverlap:
        return AnswerOverlap(self.config.language)

    def resolved(self, rows: Sequence[QaRow]) -> QaConfig:
        if self.config.retrieval.k:
            log.warning("retrieval.k has no effect on this training.")
        # Then an empty answer means only that it is in another window.
        always_answers = all(row.answers for row in rows if row.context.strip())
        found = {
            "no_answer_threshold": 1.0 if always_answers else None,
            "places": any(start is not None for row in rows for start in row.answer_start),
        }
        return self._with(**{key: value for key, value in found.items() if getattr(self.config.qa, key) is None}).config

    def objective(self, generator: Generator) -> SliceObjective:
        from gen.tasks.qa.objective import SliceObjective

        return SliceObjective(generator, self.config)

    def predict(self, items: Sequence[Item[QaRow]], generator: Generator, job: Job) -> list[Outcome[Answer]]:
        from gen.tasks.qa.search import read_windows
        from gen.tasks.qa.windows import QuestionWindow, Windower

        windower, outcomes = Windower(generator, self.config, job.counts), []

        def windows_of(rows: Sequence[QaRow]) -> list[list[QuestionWindow]]:
            return [[] if self._is_answered(row) and not job.diagnoses else windower.windows(row) for row in rows]

        chunks = in_chunks([item.row for item in items], _ROWS_AT_ONCE)
        for rows, windows in prepared(windows_of, chunks, ahead=generator.backbone.device != "cpu"):
            readings = iter(read_windows(list(chain(*windows)), generator, self.config, job.counts))
            for row, own in zip(rows, windows, strict=True):
                reading = of_windows(list(islice(readings, len(own))))
                shown = "\n".join(window.text for window in own)
                was_truncated = reading.was_stopped or any(window.is_question_truncated for window in own)
                outcomes.append(Outcome(self.decide(row, reading), shown, reading, truncation_warning(was_truncated)))
            job.advance(len(rows))
        return outcomes

    def decide(self, row: QaRow, evidence: Reading) -> Answer:
        return answer_from(evidence, row, self.config.qa, self.config.language)

    def tuned(self, rows: Sequence[QaRow], evidence: Sequence[Reading]) -> QaConfig:
        task, metric = Qa(self._with_threshold(rows, evidence)), self.metric()
        if task.config.qa.scale is not None or task.config.qa.bias is not None:
            return task.config
        answers = zip(rows, map(task.decide, rows, evidence), strict=True)
        found = [(row, each) for row, each in answers if each.text and not self._is_answered(row)]
        are_right = [bool(metric.statistics(row, answer)["exact_match"]) for row, answer in found]
        if not (fitted := calibration([answer.score or 0 for _, answer in found], are_right)):
            log.info(f"Scores are not calibrated: {NEEDS.replace('rows', 'answers')}, right and wrong.")
        return task.config.with_values("qa", **fitted)

    def _with_threshold(self, rows: Sequence[QaRow], evidence: Sequence[Reading]) -> QaConfig:
        if self.config.qa.no_answer_threshold is not None:
            return self.config
        if not carries_tuning([bool(row.answers) for row in rows]):
            log.warning(f"qa.no_answer_threshold stays at 0.5 and is not tuned: {NEEDS}, with and without an answer.")
            return self.config
        metric = self.metric()
        answered, refused = (
            list(map(metric.statistics, rows, map(self._with(no_answer_threshold=threshold).decide, rows, evidence)))
            for threshold in (1, -1)
        )
        threshold = best_threshold(metric, [reading.none for reading in evidence], answered, refused)
        return self.config.with_values("qa", no_answer_threshold=threshold)

    def diagnose(self, rows: Sequence[QaRow], evidence: Sequence[Reading]) -> Metrics:
        """What each rule gains, with the others as they are. One that needs a value counts only if it has one."""
        gains, rules = {}, dict(RULES)
        answered = (each for row, each in zip(rows, evidence, strict=True) if self._is_answered(row))
        if not any(reading.candidates for reading in answered):
            del rules["whole_context_for"]  # the model has not read its rows
        for rule, off in rules.items():
            given = getattr(self.config.qa, rule)
            if on := given or off is False:
                with_it, without = (
                    self.metric().evaluate(rows, map(self._with(**{rule: value}).decide, rows, evidence))
                    for value in (on, off)
                )
                gains[rule] = {"on": bool(given)} | {name: round(with_it[name] - without[name], 2) for name in without}
        return {"rules": gains}

    def combine(self, row: QaRow, votes: Sequence[Vote[Answer, QaConfig]]) -> Outcome[Answer]:
        reading = of_runs([vote.outcome.evidence for vote in votes], [vote.weight for vote in votes])
        scale = sum(vote.weight * (vote.config.qa.scale or 1) for vote in votes)
        bias = sum(vote.weight * (vote.config.qa.bias or 0) for vote in votes)
        reading = reading._replace(calibration=(scale, bias))
        reading = reading._replace(threshold=sum(vote.weight * vote.config.qa.threshold for vote in votes))
        return Outcome(self.decide(row, reading), votes[0].outcome.model_input, reading)

    def ranking(self, count: int) -> QaConfig:
        return self.config.with_values("qa", n_best=count)

    def ranked(self, outcome: Outcome[Answer]) -> list[tuple[str, float]]:
        answers = [outcome.prediction, *getattr(outcome.prediction, "alternatives", ())]
        return [(each.text, each.score or 0) for each in answers]

    def contradiction(self, row: QaRow, prediction: Answer) -> float:
        """An answer that only starts or ends elsewhere contradicts nothing."""
        return (prediction.score or 0) * (not self.metric().statistics(row, prediction)["f1"])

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

    def _is_answered(self, row: QaRow) -> bool:
        return self.config.qa.takes_whole_context(row.question)

    def _with(self, **settings: Any) -> Qa:
        return Qa(self.config.with_values("qa", **settings))
