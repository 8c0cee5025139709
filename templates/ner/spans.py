"""Spans: gold ones, the candidates of a window, and the choice among those that were found."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from templates.text.tokens import Tokens
from templates.text.windows import Window
from templates.text.words import split_words

_MOST_WORDS_BEFORE = 8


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


class Naming(NamedTuple):
    """How a template says which place of a span it means. With neither, all places of a string are one candidate."""

    first_place: int | None = None  # of the window's first token, for a model that points
    brackets: tuple[Tokens, Tokens] | None = None  # for any other: `Jordan (to Jordan)`, where a string repeats


BY_TOKENS = Naming()


class CandidateSpans:
    """The spans of a window. Each is proposed by its tokens, and then labelled under its name."""

    def __init__(
        self, window: Window, max_words: int, naming: Naming = BY_TOKENS, known: Iterable[LabelledSpan] = ()
    ) -> None:
        self.window, self._brackets, self.points = window, naming.brackets, naming.first_place is not None
        self.tokens = window.tokens if naming.first_place is None else list(window.positions(naming.first_place))
        self.at: dict[Place, Tokens] = {}
        self.places: dict[Tokens, list[Place]] = defaultdict(list)
        self.next_tokens: dict[Tokens, dict[int, None]] = defaultdict(dict)  # ordered sets
        self._names: dict[Tokens, dict[Tokens, list[Place]]] = defaultdict(dict)
        for start in window.starts:
            for end in range(start + 1, min(start + max_words, len(window.words)) + 1):
                self._add(Place(start, end), self.at.get(Place(start, end - 1), ()), self.tokens[end - 1])
        self.known: dict[Place, set[str]] = defaultdict(set)  # the labels that a dictionary gives
        for span in known:
            start, end = (bisect_left(window.words, (edge,)) for edge in span[:2])
            if start in window.starts and start < end and self.offsets(place := Place(start, end)) == span[:2]:
                self.known[place].add(span.label)
                if place not in self.at:
                    self._add(place, (), chain.from_iterable(self.tokens[start:end]))

    def offsets(self, place: Place) -> tuple[int, int]:
        return self.window.words[place.start].start, self.window.words[place.end - 1].end

    def name(self, place: Place) -> Tokens:
        """Its tokens and, if they stand elsewhere too, as many of the words before it as tell the places apart."""
        tokens = self.at[place]
        if not self._brackets or len(others := self.places[tokens]) == 1:
            return tokens
        for count in range(1, _MOST_WORDS_BEFORE + 1):
            before = self.tokens[max(place.start - count, 0) : place.start]
            others = [each for each in others if self.tokens[max(each.start - count, 0) : each.start] == before]
            if len(others) == 1:
                break
        return (*tokens, *self._brackets[0], *chain.from_iterable(before), *tokens, *self._brackets[1])

    def names(self, tokens: Tokens) -> dict[Tokens, list[Place]]:
        """The places that have these tokens, by their names."""
        if tokens not in self._names:
            for place in self.places[tokens]:
                self._names[tokens].setdefault(self.name(place), []).append(place)
        return self._names[tokens]

    def _add(self, place: Place, tokens: Tokens, more: Iterable[int]) -> None:
        for token in more:
            self.next_tokens[tokens][token] = None
            tokens += (token,)
        self.at[place] = tokens
        self.places[tokens].append(place)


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
