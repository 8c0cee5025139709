"""A window with its gold entities: which spans are right, which are wrong, and which cannot be taught."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from templates.entities import Mark, overlapping
from templates.forest import Tokens
from templates.spans import Place, Spans
from templates.windows import Splitter, Window
from templates.words import Word

# How the words of a near miss differ from its entity's, at the start and at the end. Those that share the entity's
# start cost fewer nodes.
_SLIPS = ((0, -1), (0, -1), (0, 1), (0, 1), (0, -2), (0, 2), (1, 0), (1, 0), (-1, 0), (-1, 0), (2, 0), (-2, 0))
_LONGEST_FALSE_START = 4  # words


@dataclass(frozen=True)
class Lesson:
    window: Window
    marks: Sequence[Mark]  # those that touch the window


def lessons(splitter: Splitter, text: str, marks: Sequence[Mark]) -> Iterator[Lesson]:
    windows = list(splitter.windows(text, [Word(mark.start, mark.end) for mark in marks]))
    stretches = ((window.words[0].start, window.words[-1].end) for window in windows)
    return map(Lesson, windows, overlapping(stretches, marks))


class Answers:
    def __init__(self, spans: Spans, marks: Sequence[Mark]) -> None:
        self._spans = spans
        by_offsets = {spans.offsets(place): place for place in spans.at}
        reached = {mark: by_offsets[mark[:2]] for mark in marks if mark[:2] in by_offsets}
        self._places = list(reached.values())
        self.right = list(dict.fromkeys((spans.at[place], mark.label) for mark, place in reached.items()))
        self.right_starts = {tokens[0] for tokens, _ in self.right}
        # Part of an entity that cannot be taught is neither right nor wrong.
        unsure = {
            spans.at[place]
            for mark in marks
            if mark not in reached
            for (start, end), place in by_offsets.items()
            if start < mark.end and mark.start < end
        }
        not_wrong = unsure.union(tokens for tokens, _ in self.right)
        self.wrong = {place: tokens for place, tokens in spans.at.items() if tokens not in not_wrong}
        first_words = (tokens for place, tokens in self.wrong.items() if place.end - place.start == 1)
        self.wrong_starts = {tokens[0] for tokens in first_words} - self.right_starts

    def near_misses(self, chance: Random) -> Iterator[Tokens]:
        """One for each entity."""
        for start, end in self._places:
            slipped = [Place(start + left, end + right) for left, right in _SLIPS]
            if misses := [self.wrong[place] for place in slipped if place in self.wrong]:
                yield chance.choice(misses)

    def false_start(self, token: int, chance: Random) -> Tokens:
        """A wrong span that starts with the token. It is most often short, or ends where an entity does."""
        ends = {place.end for place in self._places}
        weights = {
            tokens: 1 if end in ends else 2.5 ** (start + 1 - end)
            for (start, end), tokens in self.wrong.items()
            if tokens[0] == token and end - start <= _LONGEST_FALSE_START
        }
        return chance.choices(list(weights), list(weights.values()))[0]
