"""Generates each row's text, keeps it within its limit of characters, and keeps other rows' names out of it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gen.decoding.postprocessing import with_closed_brackets
from gen.tasks.seq2seq.config import Seq2SeqConfig
from gen.tasks.seq2seq.prompts import Fitted, Grounded, grounded, prompt
from gen.tasks.seq2seq.rows import Seq2SeqRow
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


@dataclass
class _Request:
    """One row on its way through the search."""

    row: Seq2SeqRow
    source: SourceText
    facts: Facts
    shown: Grounded
    limit: int | None
    input: Encoded
    letters: LostLetters
    found: Sequence[Hypothesis] = ()
    was_shortened: bool = False
    lost_a_word: bool = False  # of the source, because the tokenizer lacks its letters


class _Faults(NamedTuple):
    """What is wrong with a text. A smaller tuple is a better text."""

    has_borrowed_word: bool
    has_invented_word: bool


class TextSearch:
    """Searches for the best texts of rows.

    Every row gets a free search, on the fastest engine. A row whose text is too long gets a second search, which is
    constrained to its limit.
    """

    def __init__(self, config: Seq2SeqConfig, fitted: Fitted, generator: Generator) -> None:
        self._config = config
        self._fitted = fitted
        self._generator = generator
        self._wanted = config.decoding.n_best or 1

    def outcomes(self, items: Sequence[Item[Seq2SeqRow]], job: Job) -> list[Outcome[str]]:
        """Return each row's prediction, with its alternatives and its warnings."""
        requests = self._requests(items, job)
        self._search(requests, job)
        self._search_within_limits(list(filter(self._is_too_long, requests)), job.silent())
        return list(map(self._outcome, requests))

    def _outcome(self, request: _Request) -> Outcome[str]:
        ranked = self._ranked(request)
        best = ranked[0]
        warnings = set[RowWarning]()
        if request.input.was_truncated or request.was_shortened or not best.has_ended:
            warnings.add("truncated")
        if request.facts.unsupported(best.text, request.source):
            warnings.add("unsupported")
        if request.lost_a_word:
            warnings.add("unreadable")
        return Outcome(best.text, request.input.text, warnings=frozenset(warnings), alternatives=ranked)

    def _requests(self, items: Sequence[Item[Seq2SeqRow]], job: Job) -> list[_Request]:
        config = self._config
        rows = [item.row for item in items]
        shown = [grounded(item, config, self._fitted) for item in items]
        facts = [own.facts or self._fitted.facts for own in shown]
        limits = [row.max_characters or config.decoding.max_characters for row in rows]
        # A model that learned from derived hints fills the hinted length, which would stretch a text that fits.
        hints = limits if self._fitted.rows_have_limits else [None] * len(rows)
        prompts = [prompt(row, own, hint, config) for row, own, hint in zip(rows, shown, hints, strict=True)]
        sources = [SourceText(row.source, config.language) for row in rows]
        inputs = self._generator.encode(prompts, job)
        letters = map(self._lost_letters, rows, inputs, facts)
        return list(map(_Request, rows, sources, facts, shown, limits, inputs, letters))

    def _lost_letters(self, row: Seq2SeqRow, encoded: Encoded, facts: Facts) -> LostLetters:
        """Find the words with unknown letters in the part of the source that the model reads."""
        source = one_line(row.source[:MAX_SOURCE_CHARACTERS])
        if self._config.seq2seq.lowercase_source:
            source = source.lower()
        if encoded.was_truncated:
            source = _start_within(source, one_line(encoded.text))
        return LostLetters(source, self._generator.encoder.is_unknown_letter, facts)

    def _search(self, requests: Sequence[_Request], job: Job) -> None:
        inputs = [request.input for request in requests]
        if self._wanted > 1:
            found = self._generator.generate(inputs, job, max(self._generator.settings["num_beams"], self._wanted))
        else:
            checks = [partial(self._is_grounded_once_repaired, request) for request in requests]
            found = self._generator.generate_until(inputs, job, checks)
        for request, hypotheses in zip(requests, found, strict=True):
            request.found = self._all_repaired(request, hypotheses)
            request.lost_a_word = request.letters.are_missing_from(self._ranked(request)[0].text)

    def _search_within_limits(self, requests: Sequence[_Request], job: Job) -> None:
        if not requests:
            return
        prompts = [prompt(request.row, request.shown, request.limit, self._config) for request in requests]
        inputs = self._generator.encode(prompts, job)
        constraints = [partial(self._fits, request) for request in requests]
        found = self._generator.generate_within(inputs, job, constraints, self._wanted)
        for request, encoded, hypotheses in zip(requests, inputs, found, strict=True):
            free = self._ranked(request)[0]
            request.input = encoded
            request.found = self._closest_first(self._with_whole_words(request, hypotheses, free), free.text)
            request.was_shortened = not self._fits(request, free.text) or request.found[0].text != free.text

    def _with_whole_words(self, request: _Request, found: Sequence[Hypothesis], free: Hypothesis) -> list[Hypothesis]:
        """Drop the texts that have a fragment of a word, or an unsupported word that the free text lacks.

        The free text, truncated after a word, is used if no text is left, or if it alone is grounded.
        """
        words = WholeWords(free.text, request.source, request.facts)
        fitting = (own for own in self._all_repaired(request, found) if self._fits(request, own.text))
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

    def _is_too_long(self, request: _Request) -> bool:
        if not request.limit:
            return False
        return not all(self._fits(request, hypothesis.text) for hypothesis in self._ranked(request))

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
        for hypothesis, own in zip(request.found[first:], faults[first:], strict=True):
            if own.has_borrowed_word != faults[first].has_borrowed_word:
                continue
            borrowed = self._borrowed(request, hypothesis.text) if own.has_borrowed_word else []
            text = self._finished(without(hypothesis.text, borrowed))
            distinct.setdefault(text, hypothesis._replace(text=text))
        return list(distinct.values())[: self._wanted]


def _start_within(source: str, model_input: str) -> str:
    """Return the longest start of a source that a model's input has."""
    lengths = range(1, min(len(source), len(model_input)) + 1)
    return source[: bisect_left(lengths, True, key=lambda length: source[:length] not in model_input)]
