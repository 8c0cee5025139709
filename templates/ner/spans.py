"""Spans: gold ones, the candidates of a window, and the choice among those that were found."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from templates.text.tokens import Tokens
from templates.text.windows import Window
from templates.text.words import split_words


@dataclass(frozen=True)
class Entity:
    """A found entity. `text` is the slice from `start` to `end` of the given text, and `score` is from 0 to 1."""

    start: int
    end: int
    text: str
    label: str
    score: float


class LabelledSpan(NamedTuple):
    """A gold entity, by its character offsets."""

    start: int
    end: int
    label: str


def overlapping(stretches: Iterable[tuple[int, int]], spans: Iterable[LabelledSpan]) -> Iterator[list[LabelledSpan]]:
    """For each stretch of a text, the entities that touch it. The stretches must come in the order of their starts.

    >>> spans = [LabelledSpan(3, 6, "PER"), LabelledSpan(7, 9, "LOC")]
    >>> [len(each) for each in overlapping([(0, 4), (2, 9), (9, 12)], spans)]
    [1, 2, 0]
    """
    ahead, reached = sorted(spans, reverse=True), list[LabelledSpan]()
    for start, end in stretches:
        while ahead and ahead[-1].start < end:
            reached.append(ahead.pop())
        reached = [span for span in reached if start < span.end]
        yield [span for span in reached if span.start < end]


class Place(NamedTuple):
    """Words of a window, `end` exclusive."""

    start: int
    end: int


class CandidateSpans:
    """The spans of a window. A template holds no place, so spans with the same tokens are one candidate."""

    def __init__(self, window: Window, max_words: int) -> None:
        self.window = window
        self.at: dict[Place, Tokens] = {}
        self.places: dict[Tokens, list[Place]] = defaultdict(list)
        self.next_tokens: dict[Tokens, dict[int, None]] = defaultdict(dict)  # ordered sets
        for start in window.starts:
            tokens: Tokens = ()
            for end, word in enumerate(window.tokens[start : start + max_words], start=start + 1):
                for token in word:
                    self.next_tokens[tokens][token] = None
                    tokens += (token,)
                self.at[Place(start, end)] = tokens
                self.places[tokens].append(Place(start, end))

    def offsets(self, place: Place) -> tuple[int, int]:
        return self.window.words[place.start].start, self.window.words[place.end - 1].end


def count_unreachable(text: str, gold_spans: Sequence[LabelledSpan], language: str, max_words: int) -> dict[str, int]:
    """How many gold entities are not among the candidate spans, by cause."""
    words = split_words(text, language) if gold_spans else []
    firsts, lasts = ({word[edge]: number for number, word in enumerate(words)} for edge in (0, 1))
    sizes = [lasts[end] - firsts[start] + 1 for start, end, _ in gold_spans if start in firsts and end in lasts]
    too_long = sum(size > max_words for size in sizes)
    return {"off_word_boundary": len(gold_spans) - len(sizes), "over_max_words": too_long}


def count_overlaps(spans: Sequence[LabelledSpan]) -> int:
    """How many of the sorted spans overlap the one before."""
    return sum(second.start < first.end for first, second in pairwise(spans))


class VotedSpan(NamedTuple):
    """A found span. They sort with the best last."""

    votes: int
    score: float
    start: int
    end: int
    label: str


def select(text: str, found: Iterable[VotedSpan], nested: bool) -> list[Entity]:
    """The best that do not overlap or, with `nested`, the best label of each span. In the order of the text."""
    kept: dict[tuple[int, int], Entity] = {}
    covered = bytearray(len(text))
    for _, score, start, end, label in sorted(found, reverse=True):
        if (start, end) not in kept and (nested or not any(covered[start:end])):
            kept[start, end] = Entity(start, end, text[start:end], label, score)
            covered[start:end] = b"\1" * (end - start)
    return [kept[offsets] for offsets in sorted(kept)]
