"""The candidate spans of a window."""

from collections import defaultdict
from typing import NamedTuple

from templates.forest import Tokens
from templates.windows import Window


class Place(NamedTuple):
    """Words of a window, `end` exclusive."""

    start: int
    end: int


class Spans:
    """A template holds a span's tokens and not its place, so spans with the same tokens are one candidate."""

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
