"""Finds token offsets for Python tokenizers, which give none: those of the Tohoku BERTs, ByT5 and Marian."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import regex
from rapidfuzz.distance import Levenshtein

Offsets = list[tuple[int, int]]

# MeCab crashes on a very long text, and an alignment takes time with the square of the length.
_PIECE = re.compile(r".{1,4000}\Z|.{1,4000}(?=\s)|.{0,3999}。|.{1,4000}", re.DOTALL)
_LETTER = regex.compile(r"(?=\S)\X")
_ONE_AT_A_TIME = Lock()  # a tokenizer's MeCab tagger is shared by all its copies


@dataclass(frozen=True)
class AlignedTokens:
    ids: list[int]
    offsets: Offsets

    def __len__(self) -> int:
        return len(self.ids)


class AligningTokenizer:
    """Gives a Python tokenizer's own ids, with the part of the text that each stands for."""

    def __init__(self, tokenizer: Any, *, of_targets: bool = False) -> None:
        if of_targets:
            tokenizer = _twin(tokenizer)
            tokenizer._switch_to_target_mode()
        self._tokenizer = tokenizer
        self._unknown = tokenizer.unk_token
        self._special = set(tokenizer.all_special_tokens)

    def encode(self, text: str) -> AlignedTokens:
        if hasattr(self._tokenizer, "_utf_vocab_size"):  # ByT5, whose tokens are bytes
            spans = [(index, index + 1) for index, character in enumerate(text) for _ in character.encode()]
            return AlignedTokens([byte + self._tokenizer.offset for byte in text.encode()], spans)
        tokens = list[str]()
        offsets = Offsets()
        for piece in _PIECE.finditer(text):
            with _ONE_AT_A_TIME:
                found = list(self._tokens(piece[0].replace("\0", " ")))
            tokens += (self._unknown if token in self._special else token for token, _ in found)
            surfaces = [surface for _, surface in found]
            offsets += ((piece.start() + start, piece.start() + end) for start, end in align(piece[0], surfaces))
        return AlignedTokens(self._tokenizer.convert_tokens_to_ids(tokens), offsets)

    def _tokens(self, text: str) -> Iterator[tuple[str, str]]:
        """Yield each token, with its text as the tokenizer has normalised it."""
        tokenizer = self._tokenizer
        if not (getattr(tokenizer, "do_word_tokenize", False) and tokenizer.do_subword_tokenize):
            tokens = tokenizer.tokenize(text, split_special_tokens=True)
            yield from ((token, "\ufffd" if token == self._unknown else token.replace("▁", "")) for token in tokens)
            return
        # Word by word, since only the word can say what an unknown token stands for.
        for word in tokenizer.word_tokenizer.tokenize(text):
            tokens = tokenizer.subword_tokenizer.tokenize(word)
            if tokenizer.subword_tokenizer_type == "character" and len(tokens) == len(word):
                yield from zip(tokens, word, strict=True)
            elif tokens == [self._unknown]:
                yield self._unknown, word
            else:
                yield from (
                    (token, token[2:] if at and token[:2] == "##" else token.replace("▁", ""))
                    for at, token in enumerate(tokens)
                )


def align(text: str, surfaces: Sequence[str]) -> Offsets:
    """Return the offsets in a text of each of its normalised pieces. An empty piece is put before the next.

    >>> align("ｶﾞｽ ㈱A", ["ガス", "(", "株", ")", "", "a"])
    [(0, 3), (4, 5), (4, 5), (4, 5), (5, 5), (5, 6)]
    """
    letters = [(character, found.span()) for found in _LETTER.finditer(text) for character in _folded(found[0])]
    pieces = list(map(_folded, surfaces))
    own = [span for _, span in letters] or [(0, len(text))]
    spans = [own[min(index, len(own) - 1)] for index in _origins("".join(pieces), "".join(c for c, _ in letters))]
    offsets = Offsets()
    start = 0
    for piece in pieces:
        if piece:
            offsets.append((spans[start][0], spans[start + len(piece) - 1][1]))
        else:
            offsets.append((spans[start][0],) * 2 if start < len(spans) else (len(text), len(text)))
        start += len(piece)
    return offsets


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKD", text).casefold().split())


def _origins(changed: str, original: str) -> Iterable[int]:
    """Return for each character of a normalised text its index in the original."""
    if changed == original:
        return range(len(changed))
    return [
        min(edit.dest_start + step, max(edit.dest_end - 1, edit.dest_start))
        for edit in Levenshtein.opcodes(changed, original)
        for step in range(edit.src_end - edit.src_start)
    ]


def _twin(tokenizer: Any) -> Any:
    """Return a shallow copy. `copy` would go through the pickling methods, which load the tokenizer's files again."""
    twin = object.__new__(type(tokenizer))
    vars(twin).update(vars(tokenizer))
    return twin
