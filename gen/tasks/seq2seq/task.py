"""Defines the task `seq2seq`, which turns a source text into a target text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gen.io.chat import CHAT
from gen.io.parallel import PARALLEL
from gen.io.plain_text import TEXT_FORMATS
from gen.metrics.generation import TextScores
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import FLAN_BASE, MULTILINGUAL_MINILM, DefaultModel
from gen.tasks.base import PlainUse, Split, Task, Vote
from gen.tasks.guessing import Columns, Guess
from gen.tasks.objectives import PairObjective
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.prompts import Fitted, learned_facts, training_prompt
from gen.tasks.seq2seq.report import report_page
from gen.tasks.seq2seq.rows import LISTS, Seq2SeqRow
from gen.tasks.seq2seq.rules import RULES, retrieve_short_targets
from gen.tasks.seq2seq.search import TextSearch
from gen.tasks.seq2seq.selection import CONFIDENCE_DIGITS, Searched, Selector
from gen.types import Hypothesis, Item, Metrics, Outcome, Prompt
from gen.utils.sequences import LazySequence
from retrieval.documents import Document
from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText
from retrieval.words import split_words
from templates.text.model_types import T5_AND_BART_TYPES

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job

# These are the weights of the four layers that a short training keeps.
_SHALLOW_XLM_ROBERTA = DefaultModel("FacebookAI/xlm-roberta-base", 28e6, least_examples=800)
_SOURCE_NAMES = ["article", "document", "input", "body", "text", "本文", "記事"]
_TARGET_NAMES = ["target", "headline", "summary", "output", "title", "label", "見出し", "要約", "タイトル"]
# As parts of a name, such as `source_text`.
_SOURCE_WORDS = ("source", "src", "input", "prompt", "question", "query", "原文")
_TARGET_WORDS = ("target", "tgt", "output", "summary", "response", "reply", "answer", "completion", "reference", "訳文")
_TITLE_WORDS = ("headline", "subject", "subj", "件名")
_NOT_TARGETS = re.compile(r"question|query|author|user|(user)?name|description|lang(uage)?|address|city|email|質問")


class Seq2Seq(Task[Seq2SeqRow, str, Seq2SeqConfig]):
    """Generates free text. `prompts` builds the input, `search` runs the model, and `selection` picks the text."""

    config_type = Seq2SeqConfig
    row_type = Seq2SeqRow
    prediction_type = str
    metric_type = TextScores
    fitted_type = Fitted
    formats = TEXT_FORMATS | {"parallel": PARALLEL}
    layouts = (CHAT, LISTS)
    data_rules = (retrieve_short_targets,)
    rules = RULES
    english_models = (DefaultModel("google-t5/t5-small", 44e6), FLAN_BASE)
    multilingual_models = (MULTILINGUAL_MINILM, _SHALLOW_XLM_ROBERTA)
    hub_tag = "text-generation"
    measured_keys: ClassVar[dict[str, str]] = {"quality_weights": "seq2seq.quality_weights", "rerank": "seq2seq.rerank"}

    def metric(self) -> TextScores:
        config = self.config
        return TextScores(config.written_language, config.seq2seq.stem_rouge, self._fitted.facts, config.language)

    def fit(self, items: Sequence[Item[Seq2SeqRow]]) -> Fitted:
        return Fitted.of(items, self.config)

    def extended(self, documents: Sequence[Document]) -> Fitted:
        facts = learned_facts(LazySequence(documents, lambda document: document[:2]), self.config)
        return self._fitted.model_copy(update={"facts": self.fitted.facts.extended(facts) if self.fitted else facts})

    def objective(self, generator: Generator) -> PairObjective:
        config = self.config
        fitted = self._fitted
        rng = Random(self.config.seed)

        def pairs(item: Item[Seq2SeqRow], split: Split) -> list[tuple[Prompt, str]]:
            return [(training_prompt(item, config, fitted, rng if split == "train" else None), item.row.target)]

        return PairObjective(generator, config, pairs)

    def predict(self, items: Sequence[Item[Seq2SeqRow]], generator: Generator, job: Job) -> list[Outcome[str]]:
        return TextSearch(self.config, self._fitted, generator, self.measurements).outcomes(items, job)

    def measure(self, rows: Sequence[Seq2SeqRow], evidence: Sequence[Searched]) -> Measurements:
        return self._selector.measured(rows, evidence)

    def decide(self, row: Seq2SeqRow, evidence: Searched) -> str:
        return self._selector.prediction(row, evidence)

    def confidence(self, row: Seq2SeqRow, evidence: Searched, prediction: str) -> float:
        selector = self._selector
        return selector.confidence(prediction, selector.estimate(row, evidence))

    def detailed_report(
        self,
        items: Sequence[Item[Seq2SeqRow]],
        predictions: Sequence[str],
        confidences: Sequence[float],
        metrics: Metrics,
    ) -> str:
        return report_page(items, predictions, confidences, metrics, self.config, self._fitted.facts)

    def plain_use(self, model_type: str) -> PlainUse | None:
        config = self.config
        settings = self.config.seq2seq
        needs_gen = (
            settings.select_characters
            or config.retrieval.k
            or config.decoding.max_characters
            or config.decoding.do_sample
        )
        if needs_gen or model_type not in T5_AND_BART_TYPES or config.tokenizer.whitespace == "keep":
            return None
        text = (f"{settings.prefix!r} + " if settings.prefix else "") + (
            "source.lower()" if settings.lowercase_source else "source"
        )
        steps = {
            "grounded": settings.grounded,
            "close_brackets": config.closes_brackets,
            "rerank": self.measurements.rerank,
        }
        return PlainUse(text, " ".join(f"seq2seq.{key}=false" for key, is_on in steps.items() if is_on))

    def ranking_settings(self, count: int) -> dict[str, Any]:
        return {"decoding.n_best": count}

    def ranked(self, outcome: Outcome[str]) -> list[tuple[str, float]]:
        return [(hypothesis.text, hypothesis.score) for hypothesis in outcome.alternatives]

    def combine(self, row: Seq2SeqRow, votes: Sequence[Vote[str, Self]]) -> Outcome[str]:
        """Choose the text that is most similar to all runs' predictions. This is minimum Bayes risk, by chrF."""
        found = [candidate for vote in votes for candidate in vote.outcome.alternatives]
        scores = {
            text: sum(vote.weight * _similarity(text, vote.outcome.prediction) for vote in votes)
            for text in dict.fromkeys(
                candidate.text for candidate in sorted(found, key=lambda candidate: -candidate.score)
            )
        }
        ranked = sorted(scores, key=lambda text: -round(scores[text], 9))[: self.config.decoding.n_best or 1]
        alternatives = [Hypothesis(text, scores[text]) for text in ranked]
        searched = (vote for vote in votes if vote.outcome.evidence)
        estimates = (vote.weight * vote.task.confidence(row, vote.outcome.evidence, ranked[0]) for vote in searched)
        confidence = round(sum(estimates), CONFIDENCE_DIGITS)
        outcome = Outcome(ranked[0], votes[0].outcome.model_input, alternatives=alternatives, confidence=confidence)
        authors = (vote.outcome for vote in votes if vote.outcome.prediction == ranked[0])
        if author := next(authors, None):
            return outcome.with_warnings(author.warnings)
        return outcome.with_warnings(["unsupported"] if self.unsupported(ranked[0], row.source) else [])

    def document(self, row: Seq2SeqRow) -> Document:
        return Document(row.source, row.target, *row.scope())

    def unsupported(self, text: str, source: str) -> set[str]:
        return {word.text for word in self._fitted.facts.unsupported(text, SourceText(source, self.config.language))}

    def guess(self, columns: Columns) -> Guess | None:
        """Find the source and the target by their column names. Without such names, there must be only two texts."""
        target = columns.named(*_TARGET_NAMES) or columns.with_word(*_TARGET_WORDS, *_TITLE_WORDS)
        # Beside a headline, `source` is often the newspaper.
        is_paired = target and target == columns.with_word(*_TARGET_WORDS[:3])
        source = (is_paired and columns.with_word(*_SOURCE_WORDS[:3])) or columns.named(*_SOURCE_NAMES)
        source = source or (target and columns.with_word(*_SOURCE_WORDS[1:])) or next(iter(columns.texts(target)), None)
        if not target and len(others := columns.texts(source, columns.named("source"))) == 1:
            target = None if _NOT_TARGETS.fullmatch(others[0].casefold()) else others[0]
        if not (source and target and source != target and columns.joined(target).strip()):
            return None
        reason = "the rows are two texts, and fit no other task"
        return columns.with_all_inputs(Guess({"source": source, "target": target}, reason, writes="target"), "source")

    def baselines(self, items: Sequence[Item[Seq2SeqRow]]) -> dict[str, list[str]]:
        language = self.config.language
        baselines = {}
        if any(item.row.source for item in items):
            length = round(fmean(len(split_words(item.row.target, self.config.written_language)) for item in items))
            baselines["first_words"] = [" ".join(split_words(item.row.source, language)[:length]) for item in items]
        if any(item.neighbours for item in items):
            baselines["nearest_neighbour"] = [item.neighbours[0].target if item.neighbours else "" for item in items]
        return baselines

    @property
    def _selector(self) -> Selector:
        return Selector(self.config, self._fitted, self.measurements)

    @property
    def _fitted(self) -> Fitted:
        return self.fitted or Fitted(facts=Facts(language=self.config.written_language))


def _similarity(first: str, second: str) -> float:
    """Return the chrF of two texts, from 0 to 1. It is symmetric, so that it does not favour the longer text."""
    from sacrebleu.metrics.chrf import CHRF

    return 1 if first == second else CHRF(beta=1).sentence_score(first, [second]).score / 100
