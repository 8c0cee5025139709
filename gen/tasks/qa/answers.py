"""Chooses the answer among a context's candidates.

The candidates of all windows and runs are merged first. Then the no-answer threshold and the clean-up rules are
applied.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import sqrt
from typing import NamedTuple

import regex

from gen.decoding.postprocessing import CLOSERS
from gen.metrics.measurements import Measurements
from gen.tasks.qa.config import QaSettings
from gen.tasks.qa.rows import Answer, QaRow, RankedAnswer
from templates.text.words import split_words

STOPPED = "answer[|s]", "[was|were] stopped at lengths.target. For longer ones, raise it."


class Candidate(NamedTuple):
    """Holds a slice of the context, and the probability that it is the answer."""

    start: int
    end: int
    probability: float


class Reading(NamedTuple):
    """Holds what the model found in a window or a context: candidate answers, and the probability of none."""

    candidates: Sequence[Candidate]  # best first
    none: float  # the probability that there is no answer
    was_stopped: bool = False  # a longer answer than `lengths.target` allows might have won


def of_windows(readings: Sequence[Reading]) -> Reading:
    """Merge the readings of a context's windows.

    A slice gets its highest probability in any window, and "no answer" gets its lowest.
    """
    best: dict[tuple[int, int], Candidate] = {}
    for candidate in ranked([candidate for reading in readings for candidate in reading.candidates]):
        best.setdefault(candidate[:2], candidate)
    none = min((reading.none for reading in readings), default=1)
    return Reading(list(best.values()), none, was_stopped=any(reading.was_stopped for reading in readings))


def of_runs(readings: Sequence[Reading], weights: Sequence[float]) -> Reading:
    """Merge the readings of an ensemble's runs.

    The runs may have different tokens, so each character's probability of starting or ending the answer is averaged.

    >>> first, second = Reading([Candidate(0, 4, 1)], 0), Reading([Candidate(0, 9, 0.5), Candidate(5, 9, 0.5)], 0)
    >>> of_runs([first, second], [0.25, 0.75]).candidates[0][:2]
    (0, 9)
    """
    starts = defaultdict[int, float](float)
    ends = defaultdict[int, float](float)
    for reading, weight in zip(readings, weights, strict=True):
        for start, end, probability in reading.candidates:
            starts[start] += weight * probability
            ends[end] += weight * probability
    slices = {candidate[:2] for reading in readings for candidate in reading.candidates}
    candidates = [Candidate(start, end, min(sqrt(starts[start] * ends[end]), 1)) for start, end in slices]
    none = sum(weight * reading.none for reading, weight in zip(readings, weights, strict=True))
    return Reading(ranked(candidates), none)


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    """Return the candidates with the likeliest first."""
    return sorted(candidates, key=lambda candidate: (-candidate.probability, candidate.start, candidate.end))


# Each rule with its value when it is off.
RULES: dict[str, object] = {
    "strip_punctuation": False,
    "drop_unclosed_bracket": False,
    "ascii_digits": False,
    "max_characters": None,
    "whole_context_for": [],
}
_PUNCTUATION = r"\s,;:!?…、。，．；：！？।॥–—"
# The signs of -5 and .5 are part of the number.
_LEADING = regex.compile(rf"(?:[{_PUNCTUATION}]|[-.](?!\d))*")
_TRAILING = regex.compile(rf"(?r)[-.{_PUNCTUATION}]*\Z")


def no_answer_threshold(measured: Measurements) -> float:
    """Return the probability of "no answer" above which no answer is given."""
    return 0.5 if measured.threshold is None else measured.threshold


def answer_from(reading: Reading, row: QaRow, settings: QaSettings, measured: Measurements, language: str) -> Answer:
    """Return a row's answer, after the threshold, the clean-up rules and calibration."""
    if settings.takes_whole_context(row.question) and row.context.strip():
        start, end = _stripped(row.context, 0, len(row.context))
        best = Answer(text=row.context[start:end], start=start, end=end, score=1)
        others = []
    else:
        others = list(_cleaned(reading, row.context, settings, measured, language))
        is_answered = others and reading.none <= no_answer_threshold(measured)
        best = others.pop(0) if is_answered else Answer(text="", score=reading.none)
    return RankedAnswer(**dict(best), alternatives=others[: settings.n_best - 1]) if settings.n_best > 1 else best


def _cleaned(
    reading: Reading, context: str, settings: QaSettings, measured: Measurements, language: str
) -> Iterator[Answer]:
    """Yield the distinct answers after the clean-up rules, best first. Those that were too long come last."""
    limit = settings.max_characters or len(context)
    trims = list(_trims(settings, language))
    seen = set[str]()

    def is_too_long(candidate: Candidate) -> bool:
        return candidate.end - candidate.start > limit

    for start, end, probability in sorted(reading.candidates, key=is_too_long):
        for trim in trims:
            first, last = trim(context[start:end])
            if context[start + first : start + last].strip():  # no rule empties an answer
                start, end = _stripped(context, start + first, start + last)
        text = with_ascii_digits(context[start:end]) if settings.ascii_digits else context[start:end]
        if text not in seen:
            seen.add(text)
            yield Answer(text=text, start=start, end=end, score=measured.calibrated(probability))
        if len(seen) == settings.n_best:
            return


def _trims(settings: QaSettings, language: str) -> Iterator[Callable[[str], tuple[int, int]]]:
    """Yield the rules that are on. Each takes an answer's text, and returns the start and end to keep."""
    if settings.max_characters:
        yield partial(shortened, characters=settings.max_characters, language=language)
    if settings.drop_unclosed_bracket:
        yield without_unclosed_bracket
    if settings.strip_punctuation:
        yield without_edge_punctuation


def _stripped(context: str, start: int, end: int) -> tuple[int, int]:
    """Return the start and end of a slice without its surrounding whitespace."""
    text = context[start:end]
    return end - len(text.lstrip()), start + len(text.rstrip())


def without_edge_punctuation(text: str) -> tuple[int, int]:
    """Return the start and end of a text without its leading and trailing punctuation.

    >>> without_edge_punctuation(", Delhi.")
    (2, 7)
    """
    return _LEADING.match(text).end(), _TRAILING.search(text).start()


def without_unclosed_bracket(text: str) -> tuple[int, int]:
    """Return the start and end of a text without an unmatched bracket and all that it would enclose.

    If the bracket is at the edge and would enclose the whole text, only the bracket is removed.

    >>> without_unclosed_bracket("1945 (approx"), without_unclosed_bracket("(1945")
    ((0, 5), (1, 5))
    """
    start = 0
    end = len(text)
    openers = list[int]()
    for index, character in enumerate(text):
        if character in CLOSERS:
            openers.append(index)
        elif openers and character == CLOSERS[text[openers[-1]]]:
            openers.pop()
        elif character in CLOSERS.values():
            if _has_letters(text[index:]):
                start = index + 1
            else:
                end = min(end, index)
    for index in openers:
        if _has_letters(text[start:index]):
            return start, min(end, index)
        start = max(start, index + 1)
    return start, end


def shortened(text: str, characters: int, language: str) -> tuple[int, int]:
    """Return the start and end of a text that is truncated after the last word within `characters`."""
    ends = [word.end for word in split_words(text, language) if word.end <= characters]
    return 0, len(text) if len(text) <= characters else max(ends, default=characters)


def with_ascii_digits(text: str) -> str:
    """Convert a text that has only digits to ASCII digits. Any other text is returned unchanged.

    >>> with_ascii_digits("१९४५"), with_ascii_digits("१९४५ में")
    ('1945', '१९४५ में')
    """
    return "".join(str(unicodedata.decimal(digit)) for digit in text) if text.isdecimal() else text


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))
