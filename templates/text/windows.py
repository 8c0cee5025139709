"""A text of any length as pieces that a model can read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from templates.text.tokens import LiteralTokenizer, Tokens
from templates.text.words import Word, split_sentences, split_words


@dataclass(frozen=True)
class Window:
    """A sentence, or part of a long one. Windows overlap, but each word is the start of spans in only one."""

    words: Sequence[Word]
    tokens: Sequence[Tokens]  # of each word
    first_start: int  # its spans start at the words from this one
    last_start: int  # up to this one

    @property
    def starts(self) -> range:
        return range(self.first_start, self.last_start + 1)

    def ids(self) -> list[int]:
        return list(chain.from_iterable(self.tokens))


@dataclass(frozen=True)
class Splitter:
    tokenizer: LiteralTokenizer
    language: str
    size: int  # tokens
    max_words: int

    def windows(self, text: str, unbroken: Sequence[Word] = ()) -> Iterator[Window]:
        for words in split_sentences(text, split_words(text, self.language), unbroken):
            # A tokenizer may drop a character altogether; such a word can be inside a span, but not its edge.
            aligned = zip(words, word_tokens(self.tokenizer, text, words), strict=True)
            kept = [(word, tokens) for word, tokens in aligned if tokens]
            yield from self._slide([word for word, _ in kept], [tokens for _, tokens in kept])

    def _slide(self, words: list[Word], tokens: list[Tokens]) -> Iterator[Window]:
        before = [0, *accumulate(map(len, tokens))]  # how many tokens stand before each word
        start = 0
        while start < len(words):
            # Some context on the left, unless the longest span needs the room.
            reach = before[min(start + self.max_words, len(words))]
            first = min(bisect_left(before, max(before[start] - self.size // 4, reach - self.size)), start)
            last = max(bisect_right(before, before[first] + self.size) - 1, start + 1)
            stop = last if last == len(words) else max(last - self.max_words, start + 1)
            yield Window(words[first:last], tokens[first:last], start - first, stop - first - 1)
            start = stop


def word_tokens(tokenizer: LiteralTokenizer, text: str, words: Sequence[Word]) -> list[Tokens]:
    """The tokens of each word, as the text is read but with a space wherever a token would join two words.

    The first word gets a space too, so that a name has the same tokens wherever it stands.
    """
    spaced = [number == 0 or words[number - 1].end < word.start for number, word in enumerate(words)]
    while True:
        shown = [
            (" " if has_space else "") + text[word.start : word.end]
            for word, has_space in zip(words, spaced, strict=True)
        ]
        ends = list(accumulate(map(len, shown)))
        (encoding,) = tokenizer.encode(["".join(shown)])
        tokens: list[list[int]] = [[] for _ in words]
        joined = set[int]()
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            first = min(bisect_right(ends, start), len(words) - 1)
            tokens[first].append(token)
            joined.update(word for word in range(first + 1, bisect_right(ends, end - 1) + 1) if not spaced[word])
        if not joined:
            return list(map(tuple, tokens))
        spaced = [has_space or number in joined for number, has_space in enumerate(spaced)]
