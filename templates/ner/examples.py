"""Pairs windows with their gold entities, and says which candidate spans are right and which are wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from templates.ner.dictionary import Dictionary
from templates.ner.spans import CandidateSpans, LabelledSpan, Place, overlapping
from templates.text.tokens import Tokens
from templates.text.windows import Splitter, Window
from templates.text.words import Word, split_words

# How the words of a hard negative differ from its entity's, at the start and at the end. Those that share the entity's
# start cost fewer nodes.
_SHIFTS = ((0, -1), (0, -1), (0, 1), (0, 1), (0, -2), (0, 2), (1, 0), (1, 0), (-1, 0), (-1, 0), (2, 0), (-2, 0))
_LONGEST_FALSE_START = 4  # words


@dataclass(frozen=True)
class NerExample:
    """Holds a window with its gold entities and its dictionary hits."""

    window: Window
    gold_spans: Sequence[LabelledSpan]  # those that touch the window
    known: Sequence[LabelledSpan] = ()  # the dictionary's hits that touch the window


def examples_of(
    splitter: Splitter, text: str, gold_spans: Sequence[LabelledSpan], hits: Sequence[LabelledSpan]
) -> Iterator[NerExample]:
    """Return the windows of a text. No sentence ends inside a gold span or a hit, and each hit is whole words."""
    longest = max((len(split_words(text[start:end], splitter.language)) for start, end, _ in hits), default=0)
    splitter = replace(splitter, max_words=max(splitter.max_words, longest))
    unbroken = [Word(span.start, span.end) for span in (*gold_spans, *hits)]
    windows = splitter.windows(text, unbroken, {edge for hit in hits for edge in hit[:2]})
    stretches = [(window.words[0].start, window.words[-1].end) for window in windows]
    return map(NerExample, windows, overlapping(stretches, gold_spans), overlapping(stretches, hits))


def unlabelled_examples(
    splitter: Splitter, texts: Sequence[str], dictionary: Dictionary
) -> Iterator[tuple[int, NerExample]]:
    """Yield the windows of many texts, each with the index of its text. They are tokenized in batches."""
    hits = [list(dictionary.hits(text)) for text in texts]
    without_hits = iter(splitter.windows_of([text for text, own in zip(texts, hits, strict=True) if not own]))
    for index, (text, own) in enumerate(zip(texts, hits, strict=True)):
        if own:
            yield from ((index, example) for example in examples_of(splitter, text, (), own))
        else:
            yield from ((index, NerExample(window, ())) for window in next(without_hits))


class SpanLabels:
    """Says which candidate spans of a window are right and which are wrong. Some are neither."""

    def __init__(self, spans: CandidateSpans, gold_spans: Sequence[LabelledSpan]) -> None:
        self.spans = spans
        reached = {span: place for span in gold_spans if (place := spans.place_of(span)) and place in spans}
        self._places = list(reached.values())
        # One place for each name.
        by_name = {(spans.name(place), span.label): place for span, place in reached.items()}
        self.right = [(place, label) for (_, label), place in by_name.items()]
        self.right_starts = {spans.tokens[place.start][0] for place in self._places}
        # Part of an entity that is not a candidate is neither right nor wrong.
        unsure = [
            place
            for span in gold_spans
            if span not in reached
            for place in spans.at
            if spans.offsets(place)[0] < span.end and span.start < spans.offsets(place)[1]
        ]
        self._not_wrong = {
            namesake
            for place in (*unsure, *self._places)
            for namesake in spans.names(spans.tokens_at(place))[spans.name(place)]
        }
        wrong_words = (word for word in spans.window.starts if (word, word + 1) not in self._not_wrong)
        self.wrong_starts = {spans.tokens[word][0] for word in wrong_words} - self.right_starts

    @cached_property
    def wrong(self) -> list[Tokens]:
        """The tokens of every wrong span."""
        return [tokens for place, tokens in self.spans.at.items() if place not in self._not_wrong]

    def is_wrong(self, place: Place) -> bool:
        return place in self.spans and place not in self._not_wrong

    def hard_negatives(self, rng: Random) -> Iterator[Place]:
        """Yield wrong spans that are easy to confuse with an entity.

        Each entity gives one whose edge is a word or two from its own, and one with the same words elsewhere. The
        dictionary's wrong hits are yielded too.
        """
        for start, end in self._places:
            slipped = [Place(start + left, end + right) for left, right in _SHIFTS]
            for near in (slipped, self.spans.places_with(self.spans.tokens_at(Place(start, end)))):
                if misses := list(filter(self.is_wrong, near)):
                    yield rng.choice(misses)
        yield from filter(self.is_wrong, self.spans.known)

    def false_start(self, token: int, rng: Random) -> Place:
        """Return a random wrong span that starts with the token. Most are short, or end where an entity does."""
        ends = {place.end for place in self._places}
        starts = (word for word in self.spans.window.starts if self.spans.tokens[word][0] == token)
        places = (Place(start, start + size) for start in starts for size in range(1, _LONGEST_FALSE_START + 1))
        weights = {
            place: 1 if place.end in ends else 2.5 ** (place.start + 1 - place.end)
            for place in filter(self.is_wrong, places)
        }
        return rng.choices(list(weights), list(weights.values()))[0]
