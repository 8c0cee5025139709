"""ROUGE from rouge-score, on words that are right for the language. Its own tokenizer keeps only ASCII."""

from collections import defaultdict
from functools import cached_property, lru_cache
from importlib.metadata import version
from itertools import count
from types import SimpleNamespace
from typing import Any, Protocol

from rapidfuzz.distance import LCSseq

from gen.errors import GenError
from gen.metrics.base import Metric, Statistics
from retrieval.words import primary_language, split_words

_MOST_WORDS = 100_000


class _WithTarget(Protocol):
    target: str


class Rouge(Metric[_WithTarget, str]):
    """The mean F1 over the rows.

    >>> Rouge("en").evaluate([SimpleNamespace(target="oil prices rise")], ["Oil prices fall"])
    {'rouge1': 66.67, 'rouge2': 50.0, 'rougeL': 66.67}
    """

    names, main = ("rouge1", "rouge2", "rougeL"), "rouge1"

    def __init__(self, language: str, stem: bool = False) -> None:
        self._language, self._stem, self._words = language, stem, lru_cache(2)(self._split)
        words = f"ipadic-{version('ipadic')}" if primary_language(language) == "ja" else "unicode"
        method = f"lang:{language}|words:{words}|case:lower|stem:{'porter' if stem else 'no'}|mean:f1"
        self.signature = f"rouge-score:{version('rouge-score')}|{method}"

    def statistics(self, row: _WithTarget, prediction: str) -> Statistics:
        """Each score against the reference that suits it best."""
        each = [self._against(target, prediction) for target in (row.target, *getattr(row, "other_targets", ()))]
        return {name: max(scores[name] for scores in each) for name in self.names}

    def _against(self, target: str, prediction: str) -> Statistics:
        ngrams = {name: score.fmeasure for name, score in self._scorer.score(target, prediction).items()}
        return ngrams | {"rougeL": _rouge_l(self._words(target), self._words(prediction))}

    @cached_property
    def _scorer(self) -> Any:
        from rouge_score.rouge_scorer import RougeScorer  # brings in nltk, which takes a second

        return RougeScorer(self.names[:2], tokenizer=SimpleNamespace(tokenize=self._words))

    @cached_property
    def _stemmer(self) -> Any:
        from rouge_score.tokenizers import DefaultTokenizer

        return DefaultTokenizer(use_stemmer=True)

    def _split(self, text: str) -> list[str]:
        """The words of a text, stemmed by rouge-score's own rule where it can read them."""
        words = split_words(text, self._language)
        return ["".join(self._stemmer.tokenize(word)) if self._stem and word.isascii() else word for word in words]


def _rouge_l(target: list[str], prediction: list[str]) -> float:
    """The F1 of the longest common subsequence, bit-parallel. rouge-score fills the whole table in Python."""
    if min(len(target), len(prediction)) > _MOST_WORDS:
        raise GenError(f"ROUGE-L takes texts of up to {_MOST_WORDS:,} words. Split or remove the longer rows.")
    numbers = defaultdict[str, int](count().__next__)
    first, second = ([numbers[word] for word in words] for words in (target, prediction))
    return 2 * LCSseq.similarity(first, second) / max(len(first) + len(second), 1)
