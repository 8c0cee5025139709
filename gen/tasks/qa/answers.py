"""From a reading to the answer: the threshold, then the clean-up rules that are on."""

from collections.abc import Callable, Iterator
from functools import partial

from gen.tasks.qa import rules
from gen.tasks.qa.config import Settings
from gen.tasks.qa.readings import Candidate, Reading
from gen.tasks.qa.rows import Answer, RankedAnswer, Row

# Each rule with its value when it is off.
RULES: dict[str, object] = {
    "strip_punctuation": False,
    "drop_unclosed_bracket": False,
    "ascii_digits": False,
    "max_characters": None,
    "whole_context_for": [],
}


def answer_from(reading: Reading, row: Row, settings: Settings, language: str) -> Answer:
    if settings.takes_whole_context(row.question) and row.context.strip():
        start, end = _stripped(row.context, 0, len(row.context))
        best, others = Answer(text=row.context[start:end], start=start, end=end, score=1), []
    else:
        others = list(_cleaned(reading, row.context, settings, language))
        threshold = settings.threshold if reading.threshold is None else reading.threshold
        best = others.pop(0) if others and reading.none <= threshold else Answer(text="", score=reading.none)
    return RankedAnswer(**dict(best), alternatives=others[: settings.n_best - 1]) if settings.n_best > 1 else best


def _cleaned(reading: Reading, context: str, settings: Settings, language: str) -> Iterator[Answer]:
    """Best first and each text once. One that is too long comes after all that are not."""
    limit, trims, seen = settings.max_characters or len(context), list(_trims(settings, language)), set[str]()

    def is_too_long(candidate: Candidate) -> bool:
        return candidate.end - candidate.start > limit

    for start, end, probability in sorted(reading.candidates, key=is_too_long):
        for trim in trims:
            first, last = trim(context[start:end])
            if context[start + first : start + last].strip():  # no rule empties an answer
                start, end = _stripped(context, start + first, start + last)
        text = rules.with_ascii_digits(context[start:end]) if settings.ascii_digits else context[start:end]
        if text not in seen:
            seen.add(text)
            yield Answer(text=text, start=start, end=end, score=probability)
        if len(seen) == settings.n_best:
            return


def _trims(settings: Settings, language: str) -> Iterator[Callable[[str], tuple[int, int]]]:
    if settings.max_characters:
        yield partial(rules.shortened, characters=settings.max_characters, language=language)
    if settings.drop_unclosed_bracket:
        yield rules.without_unclosed_bracket
    if settings.strip_punctuation:
        yield rules.without_edge_punctuation


def _stripped(context: str, start: int, end: int) -> tuple[int, int]:
    text = context[start:end]
    return end - len(text.lstrip()), start + len(text.rstrip())
