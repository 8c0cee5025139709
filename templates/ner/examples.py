"""A window with its gold entities: which spans are right, which are wrong, and which cannot be taught."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from templates.ner.spans import CandidateSpans, LabelledSpan, Place, overlapping
from templates.text.windows import Splitter, Window
from templates.text.words import Word, split_words

# How the words of a hard negative differ from its entity's, at the start and at the end. Those that share the entity's
# start cost fewer nodes.
_SHIFTS = ((0, -1), (0, -1), (0, 1), (0, 1), (0, -2), (0, 2), (1, 0), (1, 0), (-1, 0), (-1, 0), (2, 0), (-2, 0))
_LONGEST_FALSE_START = 4  # words


@dataclass(frozen=True)
class NerExample:
    window: Window
    gold_spans: Sequence[LabelledSpan]  # those that touch the window
    known: Sequence[LabelledSpan] = ()  # and such hits of the dictionary


def examples_of(
    splitter: Splitter, text: str, gold_spans: Sequence[LabelledSpan], hits: Sequence[LabelledSpan]
) -> Iterator[NerExample]:
    """The windows of a text, which hold each hit whole and as words of its own."""
    longest = max((len(split_words(text[start:end], splitter.language)) for start, end, _ in hits), default=0)
    splitter = replace(splitter, max_words=max(splitter.max_words, longest))
    unbroken = [Word(span.start, span.end) for span in (*gold_spans, *hits)]
    windows = list(splitter.windows(text, unbroken, {edge for hit in hits for edge in hit[:2]}))
    stretches = [(window.words[0].start, window.words[-1].end) for window in windows]
    return map(NerExample, windows, overlapping(stretches, gold_spans), overlapping(stretches, hits))


class SpanLabels:
    def __init__(self, spans: CandidateSpans, gold_spans: Sequence[LabelledSpan]) -> None:
        self.spans = spans
        by_offsets = {spans.offsets(place): place for place in spans.at}
        reached = {span: by_offsets[span[:2]] for span in gold_spans if span[:2] in by_offsets}
        self._places = list(reached.values())
        # One place for each name.
        by_name = {(spans.name(place), span.label): place for span, place in reached.items()}
        self.right = [(place, label) for (_, label), place in by_name.items()]
        self.right_starts = {spans.at[place][0] for place in self._places}
        # Part of an entity that cannot be taught is neither right nor wrong.
        unsure = [
            place
            for span in gold_spans
            if span not in reached
            for (start, end), place in by_offsets.items()
            if start < span.end and span.start < end
        ]
        not_wrong = {
            each for place in (*unsure, *self._places) for each in spans.names(spans.at[place])[spans.name(place)]
        }
        self.wrong = {place: tokens for place, tokens in spans.at.items() if place not in not_wrong}
        first_words = (tokens for place, tokens in self.wrong.items() if place.end - place.start == 1)
        self.wrong_starts = {tokens[0] for tokens in first_words} - self.right_starts

    def hard_negatives(self, rng: Random) -> Iterator[Place]:
        """For each entity, a wrong span whose edge lies a word or two from its own, and one with the same words."""
        for start, end in self._places:
            slipped = [Place(start + left, end + right) for left, right in _SHIFTS]
            for near in (slipped, self.spans.places[self.spans.at[Place(start, end)]]):
                if misses := [place for place in near if place in self.wrong]:
                    yield rng.choice(misses)
        yield from (place for place in self.spans.known if place in self.wrong)

    def false_start(self, token: int, rng: Random) -> Place:
        """A wrong span that starts with the token. It is most often short, or ends where an entity does."""
        ends = {place.end for place in self._places}
        weights = {
            place: 1 if place.end in ends else 2.5 ** (place.start + 1 - place.end)
            for place, tokens in self.wrong.items()
            if tokens[0] == token and place.end - place.start <= _LONGEST_FALSE_START
        }
        return rng.choices(list(weights), list(weights.values()))[0]
