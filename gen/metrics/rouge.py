"""ROUGE from rouge-score, on words that are right for the language. Its own tokenizer keeps only ASCII."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib.metadata import version
from itertools import count
from statistics import fmean

from rapidfuzz.distance import LCSseq

from gen.errors import GenError
from retrieval.words import primary_language, split_words

NAMES = ("rouge1", "rouge2", "rougeL")
_MOST_WORDS = 100_000


class _Tokenizer:
    def __init__(self, language: str, stem: bool) -> None:
        from rouge_score.tokenizers import DefaultTokenizer

        self._language, self._stemmer = language, DefaultTokenizer(use_stemmer=True) if stem else None
        self.tokenize = lru_cache(2)(self._tokenize)

    def _tokenize(self, text: str) -> list[str]:
        return list(map(self._stem, split_words(text, self._language)))

    def _stem(self, word: str) -> str:
        """rouge-score's own rule, for the words that it can read."""
        return "".join(self._stemmer.tokenize(word)) if self._stemmer and word.isascii() else word


def rouge(targets: Sequence[str], predictions: Sequence[str], language: str, stem: bool = False) -> dict[str, float]:
    """Mean F1 over the rows.

    >>> rouge(["oil prices rise"], ["Oil prices fall"], "en")
    {'rouge1': 66.67, 'rouge2': 50.0, 'rougeL': 66.67}
    """
    scores = by_row(targets, predictions, language, stem)
    return {name: round(100 * fmean(score[name] for score in scores), 2) for name in NAMES}


def by_row(targets: Sequence[str], predictions: Sequence[str], language: str, stem: bool) -> list[dict[str, float]]:
    """F1, from 0 to 1."""
    from rouge_score.rouge_scorer import RougeScorer  # brings in nltk, which takes a second

    tokenizer = _Tokenizer(language, stem)
    scorer, scores = RougeScorer(NAMES[:2], tokenizer=tokenizer), []
    for target, prediction in zip(targets, predictions, strict=True):
        ngrams = {name: score.fmeasure for name, score in scorer.score(target, prediction).items()}
        scores.append(ngrams | {"rougeL": _rouge_l(tokenizer.tokenize(target), tokenizer.tokenize(prediction))})
    return scores


def _rouge_l(target: list[str], prediction: list[str]) -> float:
    """rouge-score fills a table of the two lengths' product in Python. This takes 64 cells at a step."""
    if min(len(target), len(prediction)) > _MOST_WORDS:
        raise GenError(f"ROUGE-L takes texts of up to {_MOST_WORDS:,} words. Split or remove the longer rows.")
    numbers = defaultdict[str, int](count().__next__)
    first, second = ([numbers[word] for word in words] for words in (target, prediction))
    return 2 * LCSseq.similarity(first, second) / max(len(first) + len(second), 1)


def signature(language: str, stem: bool = False) -> str:
    words = f"ipadic-{version('ipadic')}" if primary_language(language) == "ja" else "unicode"
    stemmer = "porter" if stem else "no"
    return f"rouge-score:{version('rouge-score')}|lang:{language}|words:{words}|case:lower|stem:{stemmer}|mean:f1"
