"""Splits Japanese into index terms with MeCab, following Lucene's kuromoji analyzer as closely as possible.

Most differences are compounds that only one of the two splits, such as 毎日新聞.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from retrieval import japanese

UserDictionary = Mapping[str, Sequence[str]]  # a text, and the terms that it is split into

# The lists and limits are Lucene's, so that a search server agrees with the embedded index.
_STOP_TAGS = frozenset({"助詞", "助動詞", "接続詞", "記号", "フィラー", "その他"})
_STOP_WORDS = frozenset(
    "あっ あり ある い いう いる う うち お および おり か かつて から が き ここ こと この これ これら さ さらに "  # noqa: SIM905
    "し しかし する ず せ せる そして その その他 その後 それ それぞれ た ただし たち ため たり だ だっ つ て "
    "で でき できる です では でも と という といった とき ところ として とともに とも と共に な ない なお "
    "なかっ ながら なく なっ など なら なり なる に において における について にて によって により による "
    "に対して に対する に関する の ので のみ は ば へ ほか ほとんど ほど ます また または まで も もの ものの "
    "や よう より ら られ られる れ れる を ん 及び 特に".split()
)
_KANJI_LENGTH = 2
_KANJI_PENALTY = 3000
_OTHER_LENGTH = 7
_OTHER_PENALTY = 700

_WORDS_AND_COST = r"-F'%m\t%H\n' -E'%pc'"
_KANJI = regex.compile(r"\p{Han}+")
_WIDTH_VARIANTS = re.compile(r"[！-～･-ﾟ]+")
_PUNCTUATION = regex.compile(r"[\p{P}\p{S}\p{Z}\p{Cc}\p{Cf}]")
_LONG_KATAKANA = regex.compile(r"[ァ-ー]{3,}ー")


class Morpheme(NamedTuple):
    surface: str
    tag: str
    base_form: str
    is_known: bool


class JapaneseAnalyzer:
    """Returns the base forms of a text's content words.

    Long compounds are split. Width, case and a final long vowel are normalised. An entry of the user dictionary applies
    wherever its text occurs, and the longest entry wins.

    >>> JapaneseAnalyzer()("朝日新聞のＡＩがｻｰﾊﾞｰを動かした。")
    ['朝日', '新聞', 'ai', 'サーバ', '動かす']
    >>> JapaneseAnalyzer({"朝日新聞": ["朝日新聞"]})("朝日新聞の記者")
    ['朝日新聞', '記者']
    """

    def __init__(self, user_dictionary: UserDictionary | None = None) -> None:
        entries = (user_dictionary or {}).items()
        if wrong := [text for text, terms in entries if isinstance(terms, str)]:
            raise TypeError(
                f"the user dictionary must give a list of terms for {wrong[0]}; put a single one in a list."
            )
        self._entries = folded(user_dictionary or {})
        # A named list takes the longest entry first.
        self._entry = regex.compile(r"(\L<entries>)", entries=self._entries) if self._entries else None

    def __call__(self, text: str) -> list[str]:
        text = _fold_width(text)
        terms: list[str] = []
        for number, part in enumerate(self._entry.split(text) if self._entry else [text]):
            terms += self._entries[part] if number % 2 else _content_words(part)
        return [
            term[:-1] if _LONG_KATAKANA.fullmatch(term) else term.lower() for term in terms if term not in _STOP_WORDS
        ]


def folded(user_dictionary: UserDictionary) -> dict[str, list[str]]:
    """Normalise the width of a user dictionary's entries. Kuromoji does that to a text, but not to the entries."""
    return {_fold_width(text): list(map(_fold_width, terms)) for text, terms in user_dictionary.items() if text}


def _fold_width(text: str) -> str:
    """Normalise full-width and half-width characters. Full NFKC would also spell out ㈱ and ℃."""
    return _WIDTH_VARIANTS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), unicodedata.normalize("NFC", text))


def _content_words(text: str) -> Iterator[str]:
    for token in japanese.tokens(text):
        for word in _parts(_word(token.surface, token.feature_raw)):
            if word.tag not in _STOP_TAGS and not _PUNCTUATION.match(word.surface):
                yield word.base_form


@lru_cache(maxsize=2**17)
def _parts(whole: Morpheme) -> list[Morpheme]:
    """Split a long word if its parts cost less than the penalty for its length. This is kuromoji's search mode."""
    surface = whole.surface
    if "・" in surface and not whole.is_known:
        # To MeCab the dot is katakana, and joins a whole foreign name into one word.
        return [part for word in _read(surface.replace("・", "、"))[1] for part in _parts(word)]
    if surface.isascii() or not _penalty(surface):
        return [whole]
    # A space forces a boundary, and changes no cost.
    readings = [_read(f"{surface[:cut]} {surface[cut:]}") for cut in range(len(surface))]
    # Kuromoji's unknown words run to the end of their script, so only the last part may be one.
    _, words = min(
        ((cost, words) for cost, words in readings if all(word.is_known for word in words[:-1])), default=(0, [whole])
    )
    return [part for word in words for part in _parts(word)] if len(words) > 1 else [whole]


def _read(text: str) -> tuple[int, list[Morpheme]]:
    """Return the cost of MeCab's best analysis of a text, including the length penalties, and its words."""
    *lines, cost = japanese.tagger(_WORDS_AND_COST).parse(text).split("\n")
    words = [_word(*line.split("\t")) for line in lines]
    return int(cost) + sum(_penalty(word.surface) for word in words), words


def _word(surface: str, features: str) -> Morpheme:
    tag, _, _, _, _, _, base_form, *_ = features.split(",")
    return Morpheme(surface, tag, surface if base_form == "*" else base_form, is_known=base_form != "*")


def _penalty(surface: str) -> int:
    if _KANJI.fullmatch(surface):
        return max(len(surface) - _KANJI_LENGTH, 0) * _KANJI_PENALTY
    return max(len(surface) - _OTHER_LENGTH, 0) * _OTHER_PENALTY
