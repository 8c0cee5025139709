"""Defines gold spans and candidate spans, and selects the entities among the spans that were found."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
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
    """Yield for each stretch of a text the spans that overlap it. The stretches must be sorted by their starts.

    >>> spans = [LabelledSpan(3, 6, "PER"), LabelledSpan(7, 9, "LOC")]
    >>> [len(found) for found in overlapping([(0, 4), (2, 9), (9, 12)], spans)]
    [1, 2, 0]
    """
    ahead = sorted(spans, reverse=True)
    reached = list[LabelledSpan]()
    for start, end in stretches:
        while ahead and ahead[-1].start < end:
            reached.append(ahead.pop())
        reached = [span for span in reached if start < span.end]
        yield [span for span in reached if span.start < end]


class Place(NamedTuple):
    """Locates a span in a window, by the indexes of its words. `end` is exclusive."""

    start: int
    end: int


class Naming(NamedTuple):
    """Says how a template tells apart several occurrences of the same words.

    If neither field is set, all occurrences are one candidate, and get the same label.
    """

    first_place: int | None = None  # of the window's first token, for a model that points
    brackets: tuple[Tokens, Tokens] | None = None  # for any other: `Jordan (to Jordan)`, where a string repeats


BY_TOKENS = Naming()


class CandidateSpans:
    """Holds the candidate spans of a window. Each is proposed by its tokens, and labelled under its `name`.

    Attributes:
        tokens: those of each word or, for a model that points, their positions.
        known: the labels that a dictionary gives some places.
    """

    def __init__(
        self, window: Window, max_words: int, naming: Naming = BY_TOKENS, known: Iterable[LabelledSpan] = ()
    ) -> None:
        self.window = window
        self.points = naming.first_place is not None
        self.tokens = window.tokens if naming.first_place is None else list(window.positions(naming.first_place))
        self.known: dict[Place, set[str]] = {}
        self._max_words = max_words
        self._brackets = naming.brackets
        self._places: dict[Tokens, list[Place]] = {}
        for span in known:
            if place := self.place_of(span):
                self.known.setdefault(place, set()).add(span.label)

    def __contains__(self, place: Place) -> bool:
        last_end = min(place.start + self._max_words, len(self.tokens))
        return (place.start in self.window.starts and place.start < place.end <= last_end) or place in self.known

    @cached_property
    def at(self) -> dict[Place, Tokens]:
        """The tokens of every candidate. Listing them is slow, so a search with a proposer does without."""
        at: dict[Place, Tokens] = {}
        for start in self.window.starts:
            for end, tokens in enumerate(accumulate(self.tokens[start : start + self._max_words]), start=start + 1):
                at[Place(start, end)] = tokens
        return at | {place: self.tokens_at(place) for place in self.known}

    @cached_property
    def _words_by_first_token(self) -> dict[int, list[int]]:
        words = defaultdict(list)
        for word in self.window.starts:
            words[self.tokens[word][0]].append(word)
        return words

    @property
    def first_tokens(self) -> list[int]:
        """The distinct tokens with which a candidate starts."""
        return list(self._words_by_first_token)

    def place_of(self, span: LabelledSpan) -> Place | None:
        """Return the words that have exactly a span's offsets, if it starts in this window."""
        start, end = (bisect_left(self.window.words, (edge,)) for edge in span[:2])
        place = Place(start, end)
        return place if start in self.window.starts and start < end and self.offsets(place) == span[:2] else None

    def offsets(self, place: Place) -> tuple[int, int]:
        return self.window.words[place.start].start, self.window.words[place.end - 1].end

    def tokens_at(self, place: Place) -> Tokens:
        return tuple(chain.from_iterable(self.tokens[place.start : place.end]))

    def places_with(self, tokens: Tokens) -> list[Place]:
        """Return the candidates that have exactly these tokens."""
        if tokens not in self._places:
            reached = self._reaching(tokens, len(tokens))
            self._places[tokens] = [place for place, own in reached if own == tokens and place in self]
        return self._places[tokens]

    def next_tokens(self, tokens: Tokens) -> list[int]:
        """Return the distinct tokens that follow these in some candidate."""
        following = (
            own[len(tokens)]
            for place, own in self._reaching(tokens, len(tokens) + 1)
            if place in self or any(name.start == place.start and name.end > place.end for name in self.known)
        )
        return list(dict.fromkeys(following))

    def name(self, place: Place) -> Tokens:
        """Return the tokens by which a template refers to a span.

        They are the span's own tokens. If those occur elsewhere too, they are repeated in brackets, after as many of
        the preceding words as tell the occurrences apart.
        """
        tokens = self.tokens_at(place)
        if not self._brackets or len(others := self.places_with(tokens)) == 1:
            return tokens
        for count in range(1, _MOST_WORDS_BEFORE + 1):
            before = self.tokens[max(place.start - count, 0) : place.start]
            others = [other for other in others if self.tokens[max(other.start - count, 0) : other.start] == before]
            if len(others) == 1:
                break
        return (*tokens, *self._brackets[0], *chain.from_iterable(before), *tokens, *self._brackets[1])

    def names(self, tokens: Tokens) -> dict[Tokens, list[Place]]:
        """Return the places that have these tokens, by their names."""
        names: dict[Tokens, list[Place]] = {}
        for place in self.places_with(tokens):
            names.setdefault(self.name(place), []).append(place)
        return names

    def _reaching(self, tokens: Tokens, count: int) -> Iterator[tuple[Place, Tokens]]:
        """Yield the shortest runs of words that start with `tokens` and have at least `count` tokens.

        Each comes with all its tokens.
        """
        for start in self._words_by_first_token.get(tokens[0], ()):
            for end, own in enumerate(accumulate(self.tokens[start : start + count]), start=start + 1):
                if len(own) >= count:
                    if own[: len(tokens)] == tokens:
                        yield Place(start, end), own
                    break


def count_unreachable(text: str, gold_spans: Sequence[LabelledSpan], language: str, max_words: int) -> dict[str, int]:
    """Return how many gold entities are not among the candidate spans, by cause."""
    words = split_words(text, language) if gold_spans else []
    firsts, lasts = ({word[edge]: number for number, word in enumerate(words)} for edge in (0, 1))
    sizes = [lasts[end] - firsts[start] + 1 for start, end, _ in gold_spans if start in firsts and end in lasts]
    too_long = sum(size > max_words for size in sizes)
    return {"off_word_boundary": len(gold_spans) - len(sizes), "over_max_words": too_long}


def count_overlaps(spans: Sequence[LabelledSpan]) -> int:
    """Return how many of the sorted spans overlap the one before."""
    return sum(second.start < first.end for first, second in pairwise(spans))


class VotedSpan(NamedTuple):
    """Holds a found span. In sorted order, the best span comes last."""

    votes: int
    score: float
    start: int
    end: int
    label: str


def select(text: str, found: Iterable[VotedSpan], nested: bool) -> list[Entity]:
    """Return the best spans that do not overlap, in the order of the text.

    With `nested`, spans may overlap, and each keeps only its best label.
    """
    kept: dict[tuple[int, int], Entity] = {}
    covered = bytearray(len(text))
    for _, score, start, end, label in sorted(found, reverse=True):
        if (start, end) not in kept and (nested or not any(covered[start:end])):
            kept[start, end] = Entity(start, end, text[start:end], label, score)
            covered[start:end] = b"\1" * (end - start)
    return [kept[offsets] for offsets in sorted(kept)]
