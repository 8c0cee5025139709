"""Detects the language of the rows."""

from collections.abc import Sequence
from statistics import median
from typing import Any
from unicodedata import normalize

import regex

from gen.config.choices import Choice
from gen.recipe.context import Choices, DataContext
from retrieval.words import primary_language

_SAMPLE_CHARACTERS = 20_000
_LEAST_CHARACTERS_PER_TEXT = 200
_FEWEST_WORDS = 4  # of a sentence, as opposed to a name or a code
_CHINESE = ("zh", "yue", "wuu")
_NEARLY_ALL = 0.99
_FEW_ACCENTS = 0.02  # of the characters
_FEW_STRAYS = 0.01  # of the characters
_FEW_LOWER_CASE = 1 / 3  # of the words


def languages(context: DataContext[Any]) -> Choices:
    """Choose `language`, and `target_language` for a translation, if the config names no language."""
    if context.config.has_set("language"):
        return
    data = context.data
    # A file of predictions may have no sources.
    sources = data.source_texts if any(data.source_texts) else data.target_texts
    language = detect_language(sources)
    yield Choice("language", language, "It was detected in the rows." if data.count else "There are no rows to tell.")
    if context.config.generates and (written := detect_translation(sources, data.target_texts, language)):
        yield Choice("target_language", written, "The targets are in another script than the sources.")


def detect_language(texts: Sequence[str]) -> str:
    """Return the language code of some texts.

    ASCII text counts as English, and so does a list of names in Latin script: a detector would guess at random.

    >>> detect_language(["東京で大雨が降った。"]), detect_language(["Acme Inc", "Orbit Ltd", "Zeta Corp"])
    ('ja', 'en')
    """
    sample = _without_stray_letters(normalize("NFKC", _sample(texts)))
    not_ascii = sum(not character.isascii() for character in regex.findall(r"\p{L}", sample))
    if not not_ascii:
        return "en"
    are_names = median(len(text.split(None, _FEWEST_WORDS)) for text in texts) < _FEWEST_WORDS
    if are_names and _is_capitalised(sample):  # short phrases in lower case do show their language by their accents
        not_ascii = len(regex.findall(r"[^\P{L}\p{Latin}]", sample))
    if are_names and not_ascii < _FEW_ACCENTS * len(sample):
        return "en"
    from py3langid import classify  # its model takes a moment to load

    language = str(classify(sample)[0])
    return "ja" if language in _CHINESE and _has_only_japanese_kanji(sample) else language


def detect_translation(sources: Sequence[str], targets: Sequence[str], language: str) -> str | None:
    """Return the language of the targets if their script shows that it is not `language`, that of the sources."""
    source_sample = _sample(sources)
    target_sample = _sample(targets)
    if not regex.search(r"\p{L}", target_sample) or _is_latin(source_sample) == _is_latin(target_sample):
        return None
    written = detect_language(targets)
    return None if primary_language(written) == primary_language(language) else written


def _sample(texts: Sequence[str]) -> str:
    """Return the starts of many texts as one, so that a few long texts do not decide."""
    length = max(_SAMPLE_CHARACTERS // max(len(texts), 1), _LEAST_CHARACTERS_PER_TEXT)
    return " ".join(text[:length] for text in texts)[:_SAMPLE_CHARACTERS]


def _without_stray_letters(text: str) -> str:
    """Remove the letters of other scripts from a text in Latin script, if they are so few that they are strays."""
    latin, strays = regex.subn(r"[^\P{L}\p{Latin}]", "", text)
    return str(latin) if strays < _FEW_STRAYS * len(text) else text


def _has_only_japanese_kanji(text: str) -> bool:
    """Return whether a text's kanji are in the Japanese character set. Names in kanji alone look Chinese otherwise.

    >>> list(map(_has_only_japanese_kanji, ["山田太郎 東京都", "你們說什麼", "东京下雨"]))
    [True, False, False]
    """
    kanji = "".join(regex.findall(r"\p{Han}", text))
    return len(kanji.encode("cp932", errors="ignore").decode("cp932")) >= _NEARLY_ALL * len(kanji)


def _is_capitalised(text: str) -> bool:
    """Return whether few words start with a lower-case letter, as `de` and `van` do in names."""
    words = text.split()
    return sum(word[0].islower() for word in words) <= _FEW_LOWER_CASE * len(words)


def _is_latin(text: str) -> bool:
    return len(regex.findall(r"\p{Latin}", text)) >= 0.9 * len(regex.findall(r"\p{L}", text))
