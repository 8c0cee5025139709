"""From the candidates of a context to its answer: windows and runs are merged, then come the threshold and rules."""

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


class Candidate(NamedTuple):
    start: int
    end: int
    probability: float


class Reading(NamedTuple):
    candidates: Sequence[Candidate]  # best first
    none: float  # the probability that there is no answer
    was_stopped: bool = False  # a longer answer than `lengths.target` allows might have won


def of_windows(readings: Sequence[Reading]) -> Reading:
    """The reading of a context. A slice counts where it is likeliest, and no answer where it is least likely."""
    best: dict[tuple[int, int], Candidate] = {}
    for candidate in _ranked([candidate for reading in readings for candidate in reading.candidates]):
        best.setdefault(candidate[:2], candidate)
    none = min((reading.none for reading in readings), default=1)
    return Reading(list(best.values()), none, was_stopped=any(reading.was_stopped for reading in readings))


def of_runs(readings: Sequence[Reading], weights: Sequence[float]) -> Reading:
    """The reading of an ensemble, by each character's probability to start or end the answer: tokens may differ.

    >>> first, second = Reading([Candidate(0, 4, 1)], 0), Reading([Candidate(0, 9, 0.5), Candidate(5, 9, 0.5)], 0)
    >>> of_runs([first, second], [0.25, 0.75]).candidates[0][:2]
    (0, 9)
    """
    starts, ends = defaultdict[int, float](float), defaultdict[int, float](float)
    for reading, weight in zip(readings, weights, strict=True):
        for start, end, probability in reading.candidates:
            starts[start] += weight * probability
            ends[end] += weight * probability
    slices = {candidate[:2] for reading in readings for candidate in reading.candidates}
    candidates = [Candidate(start, end, min(sqrt(starts[start] * ends[end]), 1)) for start, end in slices]
    none = sum(weight * reading.none for reading, weight in zip(readings, weights, strict=True))
    return Reading(_ranked(candidates), none)


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: (-each.probability, each.start, each.end))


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
        best, others = Answer(text=row.context[start:end], start=start, end=end, score=1), []
    else:
        others = list(_cleaned(reading, row.context, settings, measured, language))
        is_answered = others and reading.none <= no_answer_threshold(measured)
        best = others.pop(0) if is_answered else Answer(text="", score=reading.none)
    return RankedAnswer(**dict(best), alternatives=others[: settings.n_best - 1]) if settings.n_best > 1 else best


def _cleaned(
    reading: Reading, context: str, settings: QaSettings, measured: Measurements, language: str
) -> Iterator[Answer]:
    """The answers after the rules, best first and each once. One that is too long comes after all others."""
    limit, trims, seen = settings.max_characters or len(context), list(_trims(settings, language)), set[str]()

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
    if settings.max_characters:
        yield partial(shortened, characters=settings.max_characters, language=language)
    if settings.drop_unclosed_bracket:
        yield without_unclosed_bracket
    if settings.strip_punctuation:
        yield without_edge_punctuation


def _stripped(context: str, start: int, end: int) -> tuple[int, int]:
    text = context[start:end]
    return end - len(text.lstrip()), start + len(text.rstrip())


def without_edge_punctuation(text: str) -> tuple[int, int]:
    """
    >>> without_edge_punctuation(", Delhi.")
    (2, 7)
    """
    return _LEADING.match(text).end(), _TRAILING.search(text).start()


def without_unclosed_bracket(text: str) -> tuple[int, int]:
    """What is left without a lone bracket and all that it would enclose. At the very edge, it goes alone.

    >>> without_unclosed_bracket("1945 (approx"), without_unclosed_bracket("(1945")
    ((0, 5), (1, 5))
    """
    start, end, openers = 0, len(text), list[int]()
    for place, character in enumerate(text):
        if character in CLOSERS:
            openers.append(place)
        elif openers and character == CLOSERS[text[openers[-1]]]:
            openers.pop()
        elif character in CLOSERS.values():
            if _has_letters(text[place:]):
                start = place + 1
            else:
                end = min(end, place)
    for place in openers:
        if _has_letters(text[start:place]):
            return start, min(end, place)
        start = max(start, place + 1)
    return start, end


def shortened(text: str, characters: int, language: str) -> tuple[int, int]:
    """The start of the text, up to the last word that fits."""
    ends = [word.end for word in split_words(text, language) if word.end <= characters]
    return 0, len(text) if len(text) <= characters else max(ends, default=characters)


def with_ascii_digits(text: str) -> str:
    """An answer that is all digits, in ASCII. Any other stays as it is.

    >>> with_ascii_digits("१९४५"), with_ascii_digits("१९४५ में")
    ('1945', '१९४५ में')
    """
    return "".join(str(unicodedata.decimal(digit)) for digit in text) if text.isdecimal() else text


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))
