"""Computes an answer's exact match and F1 as SQuAD 2.0's script does, and in a similar way for other languages."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import regex

from gen.metrics.base import Metric, Statistics
from retrieval.words import MARK, UNSPACED, primary_language, split_words

_IGNORED = regex.compile(r"[\p{P}\p{Cf}$+<=>^`|~]")
_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
# As in JSQuAD and MLQA, each character of a script without spaces is a word.
_WORD = regex.compile(rf"{UNSPACED}{MARK}*|[^\s{UNSPACED}]+", regex.V1)


class _Question(Protocol):
    @property
    def answers(self) -> list[str]: ...


class _Answer(Protocol):
    text: str


class AnswerOverlap(Metric[_Question, _Answer]):
    """Scores answers by exact match, F1 and Jaccard. Each is a mean over the rows."""

    names = ("exact_match", "f1", "jaccard")
    main = "f1"

    def __init__(self, language: str) -> None:
        self._language = language
        script = "2.0" if primary_language(language) == "en" else "unicode"
        words = "ipadic" if primary_language(language) == "ja" else "spaces"
        self.signature = f"squad:{script}|lang:{language}|jaccard-words:{words}|case:lower|gold:best"

    def statistics(self, row: _Question, prediction: _Answer | None) -> Statistics:
        return row_scores(row.answers, prediction.text if prediction else "", self._language)


def row_scores(answers: Sequence[str], prediction: str, language: str) -> dict[str, float]:
    """Return one row's scores from 0 to 1, each against its best gold answer.

    If the row has no gold answer, the right answer is the empty text.

    >>> row_scores(["the Nile", "Nile river"], "Nile.", "en")
    {'exact_match': 1.0, 'f1': 1.0, 'jaccard': 0.0}
    """
    answers = answers or [""]
    predicted = _words(prediction, language)
    golds = [words for answer in answers if (words := _words(answer, language))] or [[]]
    return {
        "exact_match": float(predicted in golds),
        "f1": max(_f1(gold, predicted) for gold in golds),
        "jaccard": max(jaccard(answer, prediction, language) for answer in answers) / 100,
    }


def _words(text: str, language: str) -> list[str]:
    if primary_language(language) == "en":
        return _ARTICLE.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split()
    words: list[str] = _WORD.findall(_IGNORED.sub("", unicodedata.normalize("NFC", text).lower()))
    return words


def _f1(gold: list[str], predicted: list[str]) -> float:
    shared = (Counter(gold) & Counter(predicted)).total()
    return 2 * shared / (len(gold) + len(predicted)) if gold or predicted else 1.0


def jaccard(target: str, prediction: str, language: str) -> float:
    """Return the percentage of all distinct words that both texts have. Punctuation is kept.

    >>> jaccard("so sad", "Sad", "en")
    50.0
    """
    first = _word_set(target, language)
    second = _word_set(prediction, language)
    return 100 * len(first & second) / len(first | second) if first or second else 100.0


def _word_set(text: str, language: str) -> set[str]:
    return set(split_words(text, language) if primary_language(language) == "ja" else text.lower().split())
