"""Exact match and F1 of an answer, as SQuAD 2.0's script counts them, and in a like way beyond English."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import regex

from gen.metrics.jaccard import jaccard
from retrieval.words import MARK, UNSPACED, primary_language

NAMES = ("exact_match", "f1", "jaccard")

_IGNORED = regex.compile(r"[\p{P}\p{Cf}$+<=>^`|~]")
_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
# As in JSQuAD and MLQA, each letter of a script without spaces is a word.
_WORD = regex.compile(rf"{UNSPACED}{MARK}*|[^\s{UNSPACED}]+", regex.V1)


def answer_scores(answers: Sequence[Sequence[str]], predictions: Sequence[str], language: str) -> dict[str, float]:
    rows = [row_scores(gold, prediction, language) for gold, prediction in zip(answers, predictions, strict=True)]
    return {name: round(100 * fmean(row[name] for row in rows), 2) for name in NAMES}


def row_scores(answers: Sequence[str], prediction: str, language: str) -> dict[str, float]:
    """From 0 to 1, each against the gold answer that it suits best. With none, the right prediction is empty.

    >>> row_scores(["the Nile", "Nile river"], "Nile.", "en")
    {'exact_match': 1.0, 'f1': 1.0, 'jaccard': 0.0}
    """
    answers, predicted = answers or [""], _words(prediction, language)
    golds = [words for answer in answers if (words := _words(answer, language))] or [[]]
    return {
        "exact_match": float(predicted in golds),
        "f1": max(_f1(gold, predicted) for gold in golds),
        "jaccard": max(jaccard(answer, prediction, language) for answer in answers) / 100,
    }


def signature(language: str) -> str:
    words = "ipadic" if primary_language(language) == "ja" else "spaces"
    script = "2.0" if primary_language(language) == "en" else "unicode"
    return f"squad:{script}|lang:{language}|jaccard-words:{words}|case:lower|gold:best"


def _words(text: str, language: str) -> list[str]:
    if primary_language(language) == "en":
        return _ARTICLE.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split()
    words: list[str] = _WORD.findall(_IGNORED.sub("", unicodedata.normalize("NFC", text).lower()))
    return words


def _f1(gold: list[str], predicted: list[str]) -> float:
    shared = (Counter(gold) & Counter(predicted)).total()
    return 2 * shared / (len(gold) + len(predicted)) if gold or predicted else 1.0
