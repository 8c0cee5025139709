"""The tokens of each word of a sentence."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from templates.forest import Tokens
from templates.tokens import LiteralTokenizer
from templates.words import Word


def word_tokens(tokenizer: LiteralTokenizer, text: str, words: Sequence[Word]) -> list[Tokens]:
    """As the tokenizer reads the text, except that a space is put in wherever a token would join two words.

    The first word gets a space too, so that a name has the same tokens wherever it stands.
    """
    spaced = [number == 0 or words[number - 1].end < word.start for number, word in enumerate(words)]
    while True:
        shown = [" " * has_space + text[word.start : word.end] for word, has_space in zip(words, spaced, strict=True)]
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
