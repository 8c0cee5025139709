"""Japanese words and index terms, from fugashi with the IPA dictionary."""

import textwrap
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any

import fugashi
import ipadic
import regex

# Particles, auxiliary verbs, conjunctions, symbols and fillers say nothing about the topic.
_STOP_TAGS = frozenset({"助詞", "助動詞", "接続詞", "記号", "フィラー", "その他"})
_STOP_WORDS = frozenset(
    {
        "する",
        "ある",
        "いる",
        "なる",
        "れる",
        "られる",
        "できる",
        "こと",
        "もの",
        "ため",
        "よう",
        "これ",
        "それ",
        "この",
        "その",
    }
)
_TAG, _BASE_FORM = 0, 6  # columns of an IPA dictionary entry
_HAS_LETTER = regex.compile(r"[\p{L}\p{N}]")
_LONG_KATAKANA = regex.compile(r"[ァ-ー]{3,}ー")
# MeCab's path cost overflows on very long input, which crashes the process.
_PIECE_LENGTH = 10_000


def surfaces(text: str) -> list[str]:
    return [token.surface for token in _tokens(text)]


def terms(text: str) -> list[str]:
    """Base forms of the content words, with width, case and a final long vowel folded.

    >>> terms("ＡＩがｻｰﾊﾞｰを動かした。")
    ['ai', 'サーバ', '動かす']
    """
    words = (
        token.surface if token.feature[_BASE_FORM] == "*" else token.feature[_BASE_FORM]
        for token in _tokens(unicodedata.normalize("NFKC", text))
        if token.feature[_TAG] not in _STOP_TAGS
    )
    return [
        word[:-1] if _LONG_KATAKANA.fullmatch(word) else word.lower()
        for word in words
        if word not in _STOP_WORDS and _HAS_LETTER.search(word)
    ]


def _tokens(text: str) -> Iterator[Any]:
    """A token is valid only until the next piece is tagged, so read it before asking for more."""
    text = " ".join(text.replace("\0", " ").split())  # MeCab stops reading at a NUL
    for piece in textwrap.wrap(text, _PIECE_LENGTH, break_on_hyphens=False):
        yield from _tagger()(piece)


@cache
def _tagger() -> Any:
    return fugashi.GenericTagger(ipadic.MECAB_ARGS)
