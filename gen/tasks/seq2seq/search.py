"""Generates each row's text, keeps it within its limit of characters, and keeps other rows' names out of it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gen.decoding.postprocessing import with_closed_brackets
from gen.decoding.settings import OWN_KEYS
from gen.metrics.measurements import Measurements
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.features import Evidence
from gen.tasks.seq2seq.prompts import Fitted, Grounded, grounded, prompt
from gen.tasks.seq2seq.rows import Seq2SeqRow
from gen.tasks.seq2seq.selection import CandidateText, Searched, Selector
from gen.types import Hypothesis, Item, Outcome, RowWarning
from retrieval.grounding.facts import Facts
from retrieval.grounding.fragments import WholeWords
from retrieval.grounding.letters import LostLetters
from retrieval.grounding.words import MAX_SOURCE_CHARACTERS, SourceText, TargetWord, without
from retrieval.words import dice, word_set
from templates.text.tokens import one_line

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.models.tokenization import Encoded

# What a shortened text loses from its score if it shares no word with the free text. More gained nothing on Wikinews.
_DISTANCE_PENALTY = 3
# Any other key of `decoding` may restrict the text, and a neighbour's target would ignore that.
_UNRESTRICTIVE_KEYS = {*OWN_KEYS, "num_beams", "early_stopping", "length_penalty", "no_repeat_ngram_size"}


@dataclass
class _Request:
    """One row on its way through the search."""

    row: Seq2SeqRow
    source: SourceText
    facts: Facts
    targets: Sequence[str]  # of the neighbours, before grounding
    shown: Grounded
    limit: int | None
    input: Encoded
    letters: LostLetters
    found: Sequence[Hypothesis] = ()
    with_gaps: set[str] = field(default_factory=set)  # the texts from which other rows' words were deleted


class _Faults(NamedTuple):
    """What is wrong with a text. A smaller tuple is a better text."""

    has_borrowed_word: bool
    has_invented_word: bool


class TextSearch:
    """Searches for the best texts of rows.

    Every row gets a free search, on the fastest engine, and the selector may rerank its beams. A row whose text is too
    long gets a second search, which is constrained to its limit.
    """

    def __init__(
        self, config: Seq2SeqConfig, fitted: Fitted, generator: Generator, measurements: Measurements | None = None
    ) -> None:
        self._config = config
        self._fitted = fitted
        self._generator = generator
        self._selector = Selector(config, fitted, measurements or Measurements())
        self._wanted = config.decoding.n_best or 1
        self._has_candidates = bool(config.seq2seq.candidates) and not config.decoding.do_sample
        self._offers_neighbours = config.decoding.model_dump(exclude_defaults=True).keys() <= _UNRESTRICTIVE_KEYS

    def outcomes(self, items: Sequence[Item[Seq2SeqRow]], job: Job) -> list[Outcome[str]]:
        """Return each row's prediction, with its alternatives, its warnings and its confidence."""
        requests = self._requests(items, job)
        self._search(requests, job)
        outcomes = list(map(self._free_outcome, requests))
        too_long = [index for index, request in enumerate(requests) if self._is_too_long(request, outcomes[index])]
        free = [outcomes[index].alternatives[0] for index in too_long]
        self._search_within_limits([requests[index] for index in too_long], free, job.silent())
        for index in too_long:
            outcomes[index] = self._shortened_outcome(requests[index], outcomes[index])
        return list(map(_with_gap_warning, requests, outcomes))

    def _free_outcome(self, request: _Request) -> Outcome[str]:
        ranked = self._ranked(request)
        searched = self._searched(request, ranked)
        estimate = self._selector.estimate(request.row, searched)
        warnings = searched.evidence.warnings
        if self._selector.reranks and (reranked := self._selector.reranked(request.row, searched, estimate)):
            ranked = [candidate.hypothesis for candidate in reranked]
            warnings = reranked[0].warnings
        confidence = self._selector.confidence(ranked[0].text, estimate)
        return Outcome(ranked[0].text, request.input.text, searched, warnings, ranked[: self._wanted], confidence)

    def _shortened_outcome(self, request: _Request, free: Outcome[str]) -> Outcome[str]:
        ranked = self._ranked(request)[: self._wanted]
        text = ranked[0].text
        # A word that was left out to fit the limit was not lost to the tokenizer.
        warnings = self._warnings(request, ranked[0]) - {"unreadable"} | free.warnings & {"unreadable"}
        if text != free.prediction:
            warnings |= {"truncated"}
        searched = free.evidence._replace(default=text)
        confidence = self._selector.confidence(text, self._selector.estimate(request.row, searched))
        return Outcome(text, request.input.text, searched, warnings, ranked, confidence)

    def _searched(self, request: _Request, ranked: Sequence[Hypothesis]) -> Searched:
        """Collect the candidates: the beams and the neighbours' targets that have no warning beyond the best beam's."""
        warnings = self._warnings(request, ranked[0])
        if not self._has_candidates:
            return Searched(Evidence(ranked[:1], request.shown.ungated, warnings), ranked[0].text)
        candidates = {ranked[0].text: CandidateText(ranked[0], warnings)}
        for beam in ranked[1:]:
            candidates[beam.text] = CandidateText(beam, self._warnings(request, beam))
        for whole, example in zip(request.targets, request.shown.ungated, strict=True):
            neighbour = Hypothesis(self._finished(self._generator.encoder.as_target(example).strip()), 0)
            if self._offers_neighbours and neighbour.text and neighbour.text not in candidates:
                has_gaps = example != whole
                candidates[neighbour.text] = CandidateText(
                    neighbour, self._warnings(request, neighbour), is_neighbour=True, has_gaps=has_gaps
                )
                if has_gaps:
                    request.with_gaps.add(neighbour.text)
        kept = [
            candidate
            for candidate in candidates.values()
            if candidate.warnings <= warnings and candidate.hypothesis.has_ended >= ranked[0].has_ended
        ]
        if "unsupported" in warnings:  # the same warning may be for a harmless sum, or for an invented name
            faults = self._faults(request, ranked[0].text)
            kept = [candidate for candidate in kept if self._faults(request, candidate.hypothesis.text) <= faults]
        beams = [candidate.hypothesis for candidate in kept if not candidate.is_neighbour]
        return Searched(Evidence(beams, request.shown.ungated, warnings), ranked[0].text, kept)

    def _warnings(self, request: _Request, hypothesis: Hypothesis) -> frozenset[RowWarning]:
        """Return the warnings that a row gets with this prediction."""
        warnings = set[RowWarning]()
        lost_sentences = len(request.shown.source.strip()) < len(request.row.source.strip())
        if request.input.was_truncated or lost_sentences or not hypothesis.has_ended:
            warnings.add("truncated")
        if request.facts.unsupported(hypothesis.text, request.source):
            warnings.add("unsupported")
        if request.letters.are_missing_from(hypothesis.text):
            warnings.add("unreadable")
        return frozenset(warnings)

    def _requests(self, items: Sequence[Item[Seq2SeqRow]], job: Job) -> list[_Request]:
        config = self._config
        rows = [item.row for item in items]
        shown = [grounded(item, config, self._fitted) for item in items]
        facts = [grounding.facts or self._fitted.facts for grounding in shown]
        limits = [row.character_limit(config) for row in rows]
        # A model that learned from derived hints fills the hinted length, which would stretch a text that fits.
        hints = limits if self._fitted.rows_have_limits else [None] * len(rows)
        prompts = [
            prompt(row, grounding, hint, config) for row, grounding, hint in zip(rows, shown, hints, strict=True)
        ]
        sources = [SourceText(row.source, config.language) for row in rows]
        inputs = self._generator.encode(prompts, job)
        letters = map(self._lost_letters, shown, inputs, facts)
        targets = [item.row.shown(neighbour.target for neighbour in item.neighbours) for item in items]
        return list(map(_Request, rows, sources, facts, targets, shown, limits, inputs, letters))

    def _lost_letters(self, shown: Grounded, encoded: Encoded, facts: Facts) -> LostLetters:
        """Find the words with unknown letters in the part of the source that the model reads."""
        source = one_line(shown.source[:MAX_SOURCE_CHARACTERS])
        if self._config.seq2seq.lowercase_source:
            source = source.lower()
        if encoded.was_truncated:
            source = _start_within(source, one_line(encoded.text))
        return LostLetters(source, self._generator.encoder.is_unknown_letter, facts)

    def _search(self, requests: Sequence[_Request], job: Job) -> None:
        inputs = [request.input for request in requests]
        if self._wanted > 1 or self._has_candidates:
            found = self._generator.generate(inputs, job, max(self._generator.settings["num_beams"], self._wanted))
        else:
            checks = [partial(self._is_grounded_once_repaired, request) for request in requests]
            found = self._generator.generate_until(inputs, job, checks)
        for request, hypotheses in zip(requests, found, strict=True):
            request.found = self._all_repaired(request, hypotheses)

    def _search_within_limits(self, requests: Sequence[_Request], too_long: Sequence[Hypothesis], job: Job) -> None:
        if not requests:
            return
        prompts = [prompt(request.row, request.shown, request.limit, self._config) for request in requests]
        inputs = self._generator.encode(prompts, job)
        constraints = [partial(self._fits, request) for request in requests]
        found = self._generator.generate_within(inputs, job, constraints, self._wanted)
        for request, free, encoded, hypotheses in zip(requests, too_long, inputs, found, strict=True):
            request.input = encoded
            request.found = self._closest_first(self._with_whole_words(request, hypotheses, free), free.text)

    def _with_whole_words(self, request: _Request, found: Sequence[Hypothesis], free: Hypothesis) -> list[Hypothesis]:
        """Drop the texts that have a fragment of a word, or an unsupported word that the free text lacks.

        The free text, truncated after a word, is used if no text is left, or if it alone is grounded.
        """
        words = WholeWords(free.text, request.source, request.facts)
        fitting = (
            hypothesis for hypothesis in self._all_repaired(request, found) if self._fits(request, hypothesis.text)
        )
        whole = [hypothesis for hypothesis in fitting if words.accepts(hypothesis.text)]
        if any(self._is_grounded(request, hypothesis.text) for hypothesis in whole):
            return whole
        truncated = free._replace(text=words.truncated(partial(self._fits, request)))
        is_better = bool(truncated.text) and self._is_grounded(request, truncated.text)
        return [truncated] if is_better or not whole else whole

    def _closest_first(self, found: Sequence[Hypothesis], free_text: str) -> list[Hypothesis]:
        """Rescore by closeness to the free text. The model alone prefers a short text that leaves out the point."""
        language = self._config.written_language
        rescored = []
        for hypothesis in found:
            distance = 1 - dice(word_set(hypothesis.text, language), word_set(free_text, language))
            rescored.append(hypothesis._replace(score=hypothesis.score - _DISTANCE_PENALTY * distance))
        return sorted(rescored, key=lambda hypothesis: -hypothesis.score)

    def _is_too_long(self, request: _Request, free: Outcome[str]) -> bool:
        return not all(self._fits(request, hypothesis.text) for hypothesis in free.alternatives)

    def _fits(self, request: _Request, text: str) -> bool:
        return not request.limit or len(self._finished(text)) <= request.limit

    def _finished(self, text: str) -> str:
        return with_closed_brackets(text) if self._config.closes_brackets else text

    def _repaired(self, request: _Request, text: str) -> str:
        """Return a text with the letters, the parts of codes and the currency signs that it failed to copy."""
        if not self._config.seq2seq.grounded:
            return text
        return request.facts.repaired(request.letters.restored(text), request.source)

    def _all_repaired(self, request: _Request, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        return [hypothesis._replace(text=self._repaired(request, hypothesis.text)) for hypothesis in found]

    def _is_grounded_once_repaired(self, request: _Request, text: str) -> bool:
        return self._is_grounded(request, self._repaired(request, text))

    def _borrowed(self, request: _Request, text: str) -> list[TargetWord]:
        """Return the words of a text that the source lacks, and that a neighbour or a training target has."""
        if not self._config.seq2seq.grounded:
            return []
        return request.facts.borrowed(text, request.source, request.shown.withheld)

    def _is_grounded(self, request: _Request, text: str) -> bool:
        return not (self._config.seq2seq.grounded and request.facts.invented(text, request.source))

    def _faults(self, request: _Request, text: str) -> _Faults:
        if self._is_grounded(request, text):
            return _Faults(has_borrowed_word=False, has_invented_word=False)
        return _Faults(has_borrowed_word=bool(self._borrowed(request, text)), has_invented_word=True)

    def _ranked(self, request: _Request) -> list[Hypothesis]:
        """Return distinct texts, starting with the best of those with the fewest faults.

        If every text has a word of another row, those words are deleted.
        """
        faults = [self._faults(request, hypothesis.text) for hypothesis in request.found]
        first = faults.index(min(faults))
        distinct = dict[str, Hypothesis]()
        for hypothesis, text_faults in zip(request.found[first:], faults[first:], strict=True):
            if text_faults.has_borrowed_word != faults[first].has_borrowed_word:
                continue
            borrowed = self._borrowed(request, hypothesis.text) if text_faults.has_borrowed_word else []
            text = self._finished(without(hypothesis.text, borrowed))
            if borrowed:
                request.with_gaps.add(text)
            distinct.setdefault(text, hypothesis._replace(text=text))
        return list(distinct.values())


def _with_gap_warning(request: _Request, outcome: Outcome[str]) -> Outcome[str]:
    """Warn of a prediction from which unsupported words were deleted. What is left may not be a sentence."""
    return outcome.with_warnings(["unsupported"]) if outcome.prediction in request.with_gaps else outcome


def _start_within(source: str, model_input: str) -> str:
    """Return the longest start of a source that a model's input has."""
    lengths = range(1, min(len(source), len(model_input)) + 1)
    return source[: bisect_left(lengths, True, key=lambda length: source[:length] not in model_input)]
