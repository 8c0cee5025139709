"""A text of any length as pieces that a model can read."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise

from templates.text.tokens import LiteralTokenizer, Tokens
from templates.text.words import Word, split_sentences, split_words

SMALLEST_WINDOW = 8  # tokens
_LINE_BREAK = re.compile("[\n\r\u2028\u2029]")


@dataclass(frozen=True)
class Window:
    """A stretch of a text. Windows overlap, but each word is the start of spans in only one."""

    words: Sequence[Word]
    tokens: Sequence[Tokens]  # of each word
    first_start: int  # its spans start at the words from this one
    last_start: int  # up to this one
    marks: Mapping[int, int] = field(default_factory=dict)  # a token that stands before a word, and is no part of it

    @property
    def starts(self) -> range:
        return range(self.first_start, self.last_start + 1)

    def ids(self) -> list[int]:
        marked = ((self.marks[word], *own) if word in self.marks else own for word, own in enumerate(self.tokens))
        return list(chain.from_iterable(marked))

    def positions(self, first: int) -> Iterator[Tokens]:
        """For each word, where its tokens stand among the `ids`, counted from `first`."""
        for word, tokens in enumerate(self.tokens):
            first += len(tokens) + (word in self.marks)
            yield tuple(range(first - len(tokens), first))


@dataclass(frozen=True)
class Splitter:
    tokenizer: LiteralTokenizer
    language: str
    size: int  # tokens
    max_words: int
    joins_sentences: bool = False
    line_break: int | None = None  # the token that stands for one
    keeps_added_spaces: bool = True  # which give a name the same tokens wherever it stands
    before_sentence: Callable[[], object] = lambda: None  # a book takes seconds to tokenize, so it may need pauses

    def windows(self, text: str, unbroken: Sequence[Word] = (), edges: Collection[int] = ()) -> Iterator[Window]:
        """No sentence ends inside one of the `unbroken` stretches, and no word goes past one of the `edges`."""
        sentences = (
            self._tokenized(text, words)
            for words in split_sentences(text, _cut(split_words(text, self.language), edges), unbroken)
        )
        for part in [list(chain.from_iterable(sentences))] if self.joins_sentences else sentences:
            yield from self._slide(text, [word for word, _ in part], [tokens for _, tokens in part])

    def _tokenized(self, text: str, words: Sequence[Word]) -> list[tuple[Word, Tokens]]:
        self.before_sentence()
        return tokenized_words(self.tokenizer, text, words, self.keeps_added_spaces)

    def _slide(self, text: str, words: list[Word], tokens: list[Tokens]) -> Iterator[Window]:
        marks = {
            number: self.line_break
            for number, (word, following) in enumerate(pairwise(words), start=1)
            if self.line_break is not None and _LINE_BREAK.search(text, word.end, following.start)
        }
        # How many tokens stand before each word.
        before = [0, *accumulate(len(own) + (number in marks) for number, own in enumerate(tokens))]
        start = 0
        while start < len(words):
            # Some context on the left, unless the longest span needs the room.
            reach = before[min(start + self.max_words, len(words))]
            first = min(bisect_left(before, max(before[start] - self.size // 4, reach - self.size)), start)
            last = max(bisect_right(before, before[first] + self.size) - 1, start + 1)
            stop = last if last == len(words) else max(last - self.max_words, start + 1)
            own = {number - first: marks[number] for number in range(first + 1, last) if number in marks}
            yield Window(words[first:last], tokens[first:last], start - first, stop - first - 1, own)
            start = stop


def _cut(words: list[Word], edges: Collection[int]) -> list[Word]:
    if not edges:
        return words
    cuts = ([word.start, *(at for at in range(word.start + 1, word.end) if at in edges), word.end] for word in words)
    return [Word(*part) for each in cuts for part in pairwise(each)]


def tokenized_words(
    tokenizer: LiteralTokenizer, text: str, words: Sequence[Word], keeps_added_spaces: bool
) -> list[tuple[Word, Tokens]]:
    """Return each word with its tokens. A token for a space that the text lacks is kept only if that is asked for."""
    tokenized = []
    for word, tokens in zip(words, word_tokens(tokenizer, text, words), strict=True):
        is_added = tokens[1:] and tokens[0] == tokenizer.space_id and not text[word.start - 1 : word.start].isspace()
        # A tokenizer may drop a character altogether; such a word can be inside a span, but not its edge.
        if tokens:
            tokenized.append((word, tokens[1:] if is_added and not keeps_added_spaces else tokens))
    return tokenized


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
