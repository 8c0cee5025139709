"""A window with its gold entities: which spans are right, which are wrong, and which cannot be taught."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from templates.ner.spans import CandidateSpans, LabelledSpan, Place, overlapping
from templates.text.tokens import Tokens
from templates.text.windows import Splitter, Window
from templates.text.words import Word

# How the words of a hard negative differ from its entity's, at the start and at the end. Those that share the entity's
# start cost fewer nodes.
_SHIFTS = ((0, -1), (0, -1), (0, 1), (0, 1), (0, -2), (0, 2), (1, 0), (1, 0), (-1, 0), (-1, 0), (2, 0), (-2, 0))
_LONGEST_FALSE_START = 4  # words


@dataclass(frozen=True)
class NerExample:
    window: Window
    gold_spans: Sequence[LabelledSpan]  # those that touch the window


def examples_of(splitter: Splitter, text: str, gold_spans: Sequence[LabelledSpan]) -> Iterator[NerExample]:
    windows = list(splitter.windows(text, [Word(span.start, span.end) for span in gold_spans]))
    stretches = ((window.words[0].start, window.words[-1].end) for window in windows)
    return map(NerExample, windows, overlapping(stretches, gold_spans))


class SpanLabels:
    def __init__(self, spans: CandidateSpans, gold_spans: Sequence[LabelledSpan]) -> None:
        self._spans = spans
        by_offsets = {spans.offsets(place): place for place in spans.at}
        reached = {span: by_offsets[span[:2]] for span in gold_spans if span[:2] in by_offsets}
        self._places = list(reached.values())
        self.right = list(dict.fromkeys((spans.at[place], span.label) for span, place in reached.items()))
        self.right_starts = {tokens[0] for tokens, _ in self.right}
        # Part of an entity that cannot be taught is neither right nor wrong.
        unsure = {
            spans.at[place]
            for span in gold_spans
            if span not in reached
            for (start, end), place in by_offsets.items()
            if start < span.end and span.start < end
        }
        not_wrong = unsure.union(tokens for tokens, _ in self.right)
        self.wrong = {place: tokens for place, tokens in spans.at.items() if tokens not in not_wrong}
        first_words = (tokens for place, tokens in self.wrong.items() if place.end - place.start == 1)
        self.wrong_starts = {tokens[0] for tokens in first_words} - self.right_starts

    def hard_negatives(self, rng: Random) -> Iterator[Tokens]:
        """For each entity, a wrong span whose edge lies a word or two from its own."""
        for start, end in self._places:
            slipped = [Place(start + left, end + right) for left, right in _SHIFTS]
            if misses := [self.wrong[place] for place in slipped if place in self.wrong]:
                yield rng.choice(misses)

    def false_start(self, token: int, rng: Random) -> Tokens:
        """A wrong span that starts with the token. It is most often short, or ends where an entity does."""
        ends = {place.end for place in self._places}
        weights = {
            tokens: 1 if end in ends else 2.5 ** (start + 1 - end)
            for (start, end), tokens in self.wrong.items()
            if tokens[0] == token and end - start <= _LONGEST_FALSE_START
        }
        return rng.choices(list(weights), list(weights.values()))[0]
