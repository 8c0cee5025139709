"""Gives the standard forms and the readings of kanji."""

from typing import Any

import regex

from retrieval import japanese

HAN = regex.compile(r"\p{Han}")
_READING = 7  # the index among the IPA dictionary's features; an unknown word has fewer


class _StandardForms(dict[int, str]):
    """A table for `str.translate` that looks up each character when it is first met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = _standard_form(character) if HAN.match(character) else character
        return self[code]


_STANDARD_FORMS = _StandardForms()


def in_standard_kanji(text: str) -> str:
    """Return a text with the usual form of each old or variant kanji.

    >>> in_standard_kanji("髙橋と渡邊")
    '高橋と渡辺'
    """
    return text.translate(_STANDARD_FORMS)


def variants_of(character: str) -> list[str]:
    """Return a kanji's family of variants, with its usual form last."""
    from ja_itaiji import Itaiji

    return list(Itaiji.get_family(character))


def kana_readings(text: str, count: int) -> list[str]:
    """Return the readings in katakana of a text's `count` likeliest analyses, without repeats.

    >>> kana_readings("山田太郎", 1)
    ['ヤマダタロウ']
    """
    parses = japanese.tagger().nbestToNodeList(text, count)
    return list(dict.fromkeys("".join(map(reading_of_word, words)) for words in parses))


def reading_of_word(word: Any) -> str:
    """Return the reading of one of MeCab's words, or the word itself if the dictionary lacks it."""
    return str(word.feature[_READING] if len(word.feature) > _READING else word.surface)


def _standard_form(character: str) -> str:
    """Return a kanji's form in the Jōyō table. A rare kanji that the table lacks gives a common variant of itself."""
    import joyokanji

    standard: str = joyokanji.convert(character, variants=True)
    if standard != character or _is_common(character):
        return standard
    relatives = [relative for relative in variants_of(character) if _is_common(relative)]
    return str(joyokanji.convert(relatives[-1])) if relatives else character


def _is_common(character: str) -> bool:
    """Return whether a kanji is in level 1 of JIS X 0208."""
    encoded = character.encode("euc_jp", errors="ignore")
    return len(encoded) == 2 and 0xB0 <= encoded[0] <= 0xCF
