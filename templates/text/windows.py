"""Splits a text of any length into windows that a model can read."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, compress, islice, pairwise
from typing import NamedTuple

from templates.text.tokens import Encoding, LiteralTokenizer, Tokens
from templates.text.words import Word, cut_words, split_sentences, split_words

SMALLEST_WINDOW = 8  # tokens
_SENTENCES_AT_ONCE = 256
_LINE_BREAK = re.compile("[\n\r\u2028\u2029]")


@dataclass(frozen=True)
class Window:
    """Holds a part of a text. Windows overlap, but each word is the start of spans in only one."""

    words: Sequence[Word]
    tokens: Sequence[Tokens]  # of each word
    first_start: int  # its spans start at the words from this one
    last_start: int  # up to this one
    marks: Mapping[int, int] = field(default_factory=dict)  # a token that stands before a word, and is no part of it

    @property
    def starts(self) -> range:
        return range(self.first_start, self.last_start + 1)

    def ids(self) -> list[int]:
        if not self.marks:
            return list(chain.from_iterable(self.tokens))
        marked = ((self.marks[word], *own) if word in self.marks else own for word, own in enumerate(self.tokens))
        return list(chain.from_iterable(marked))

    def positions(self, first: int) -> Iterator[Tokens]:
        """Yield for each word the positions of its tokens among the `ids`, counted from `first`."""
        for word, tokens in enumerate(self.tokens):
            first += len(tokens) + (word in self.marks)
            yield tuple(range(first - len(tokens), first))


@dataclass(frozen=True)
class Splitter:
    """Splits texts into windows of at most `size` tokens, which overlap so that spans of `max_words` fit."""

    tokenizer: LiteralTokenizer
    language: str
    size: int  # tokens
    max_words: int
    joins_sentences: bool = False
    line_break: int | None = None  # the token that stands for one
    keeps_added_spaces: bool = True  # which give a name the same tokens wherever it stands
    before_batch: Callable[[], object] = lambda: None  # a book takes seconds to tokenize, so it may need pauses

    def windows(self, text: str, unbroken: Sequence[Word] = (), edges: Collection[int] = ()) -> list[Window]:
        """Split a text. No sentence ends inside one of the `unbroken` stretches, and no word crosses the `edges`."""
        sentences = split_sentences(text, cut_words(split_words(text, self.language), edges), unbroken)
        return self._windows([text], ((0, words) for words in sentences))[0]

    def windows_of(self, texts: Sequence[str]) -> list[list[Window]]:
        """Split many texts, which is faster than calling `windows` for each."""
        sentences = (
            (index, words)
            for index, text in enumerate(texts)
            for words in split_sentences(text, split_words(text, self.language))
        )
        return self._windows(texts, sentences)

    def _windows(self, texts: Sequence[str], sentences: Iterator[tuple[int, Sequence[Word]]]) -> list[list[Window]]:
        """Return the windows of each text, given the words of each sentence with the index of its text."""
        parts: list[list[list[tuple[Word, Tokens]]]] = [[] for _ in texts]
        while batch := list(islice(sentences, _SENTENCES_AT_ONCE)):
            self.before_batch()
            given = [Sentence(texts[index], words) for index, words in batch]
            for (index, _), words in zip(batch, tokenized(self.tokenizer, given, self.keeps_added_spaces), strict=True):
                if self.joins_sentences and parts[index]:
                    parts[index][0] += words
                elif words:
                    parts[index].append(words)
        return [
            [window for part in own for window in self._slide(text, *map(list, zip(*part, strict=True)))]
            for text, own in zip(texts, parts, strict=True)
        ]

    def _slide(self, text: str, words: list[Word], tokens: list[Tokens]) -> Iterator[Window]:
        """Yield overlapping windows over some words, so that each word starts spans in exactly one of them."""
        if self.line_break is None and sum(map(len, tokens)) <= self.size:
            yield Window(words, tokens, 0, len(words) - 1)
            return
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


class Sentence(NamedTuple):
    """Holds some words, and the whole text that their offsets point into."""

    text: str
    words: Sequence[Word]


def tokenized(
    tokenizer: LiteralTokenizer, sentences: Sequence[Sentence], keeps_added_spaces: bool
) -> list[list[tuple[Word, Tokens]]]:
    """Return each sentence's words with their tokens. A token for a space that the text lacks is kept only if asked."""
    space = None if keeps_added_spaces else tokenizer.space_id
    found = []
    for (text, words), all_tokens in zip(sentences, word_tokens(tokenizer, sentences), strict=True):
        own = []
        # A tokenizer may drop a character altogether; such a word can be inside a span, but not its edge.
        for word, tokens in compress(zip(words, all_tokens, strict=True), all_tokens):
            is_added = tokens[0] == space and tokens[1:] and not text[word.start - 1 : word.start].isspace()
            own.append((word, tokens[1:] if is_added else tokens))
        found.append(own)
    return found


def word_tokens(tokenizer: LiteralTokenizer, sentences: Sequence[Sentence]) -> list[list[Tokens]]:
    """Return the tokens of each word, as a sentence is read but with a space wherever a token would join two words.

    The first word gets a space too, so that a name has the same tokens wherever it stands.
    """
    spelled = [_with_spaces(*sentence) for sentence in sentences]
    found: list[list[Tokens]] = [[] for _ in sentences]
    pending = list(range(len(sentences)))
    while pending:
        encodings = tokenizer.encode("".join(spelled[index]) for index in pending)
        unsettled = []
        for index, encoding in zip(pending, encodings, strict=True):
            words = spelled[index]
            found[index], joined = _by_word(encoding, words)
            if unspaced := {word for word in joined if not words[word].startswith(" ")}:
                spelled[index] = [f" {word}" if number in unspaced else word for number, word in enumerate(words)]
                unsettled.append(index)
        pending = unsettled
    return found


def _with_spaces(text: str, words: Sequence[Word]) -> list[str]:
    """Return the text of each word, after a space unless it touches the word before."""
    pairs = pairwise([(-1, -1), *words])
    return [" " + text[start:end] if before < start else text[start:end] for (_, before), (start, end) in pairs]


def _by_word(encoding: Encoding, words: Sequence[str]) -> tuple[list[Tokens], list[int]]:
    """Return the tokens of each word, and the indexes of the words that a token joins to the word before."""
    ends = list(accumulate(map(len, words)))
    last = len(words) - 1
    tokens: list[Tokens] = [()] * len(words)
    joined: list[int] = []
    for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
        word = bisect_right(ends, start, 0, last)
        tokens[word] += (token,)
        if end > ends[word]:
            joined += range(word + 1, bisect_right(ends, end - 1, 0, last) + 1)
    return tokens, joined
