"""Computes ROUGE as rouge-score does, but splits words by language. Its own tokenizer keeps only ASCII."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from importlib.metadata import version
from itertools import chain, count
from types import SimpleNamespace
from typing import Any, Protocol

from rapidfuzz.distance import LCSseq

from gen.errors import GenError
from gen.metrics.base import Metric, Statistics
from retrieval.words import primary_language, split_words

_MAX_WORDS = 100_000
_MAX_STEPS = 10**8


class _WithTarget(Protocol):
    target: str


class Rouge(Metric[_WithTarget, str]):
    """Computes each ROUGE score as the mean F1 over the rows.

    >>> Rouge("en").evaluate([SimpleNamespace(target="oil prices rise")], ["Oil prices fall"])
    {'rouge1': 66.67, 'rouge2': 50.0, 'rougeL': 66.67, 'rougeLsum': 66.67}
    """

    names = ("rouge1", "rouge2", "rougeL", "rougeLsum")
    main = "rouge1"

    def __init__(self, language: str, stem: bool = False) -> None:
        self._language = language
        self._stem = stem
        self._words = lru_cache(2)(self._split)
        words = f"ipadic-{version('ipadic')}" if primary_language(language) == "ja" else "unicode"
        method = f"lang:{language}|words:{words}|case:lower|stem:{'porter' if stem else 'no'}|mean:f1"
        self.signature = f"rouge-score:{version('rouge-score')}|{method}"

    def statistics(self, row: _WithTarget, prediction: str) -> Statistics:
        """Return each score against the reference for which it is highest."""
        references = (row.target, *getattr(row, "other_targets", ()))
        by_reference = [self._against(reference, prediction) for reference in references]
        return {name: max(scores[name] for scores in by_reference) for name in self.names}

    def _against(self, target: str, prediction: str) -> Statistics:
        ngrams = {name: score.fmeasure for name, score in self._scorer.score(target, prediction).items()}
        whole = _rouge_l(self._words(target), self._words(prediction))
        if "\n" not in target + prediction:
            return ngrams | {"rougeL": whole, "rougeLsum": whole}
        lines = ([words for words in map(self._split, text.split("\n")) if words] for text in (target, prediction))
        return ngrams | {"rougeL": whole, "rougeLsum": _rouge_l_sum(*lines)}

    @cached_property
    def _scorer(self) -> Any:
        from rouge_score.rouge_scorer import RougeScorer  # brings in nltk, which takes a second

        return RougeScorer(self.names[:2], tokenizer=SimpleNamespace(tokenize=self._words))

    @cached_property
    def _stemmer(self) -> Any:
        from rouge_score.tokenizers import DefaultTokenizer

        return DefaultTokenizer(use_stemmer=True)

    def _split(self, text: str) -> list[str]:
        """Return the words of a text. With stemming on, ASCII words are stemmed as in rouge-score."""
        words = split_words(text, self._language)
        return ["".join(self._stemmer.tokenize(word)) if self._stem and word.isascii() else word for word in words]


def _rouge_l(target: list[str], prediction: list[str]) -> float:
    """Return the F1 of the longest common subsequence.

    rapidfuzz finds it bit-parallel. rouge-score fills a table of all pairs of words in Python, which for the longest
    allowed texts would have ten billion cells.
    """
    if min(len(target), len(prediction)) > _MAX_WORDS:
        raise GenError(f"ROUGE-L takes texts of up to {_MAX_WORDS:,} words. Split or remove the longer rows.")
    numbers = defaultdict[str, int](count().__next__)
    first, second = ([numbers[word] for word in words] for words in (target, prediction))
    return 2 * LCSseq.similarity(first, second) / max(len(first) + len(second), 1)


def _rouge_l_sum(target: list[list[str]], prediction: list[list[str]]) -> float:
    """Return summary-level ROUGE-L over lines (Lin, 2004, section 3.2). Ties are broken as in rouge-score."""
    own = Counter(chain(*target))
    theirs = Counter(chain(*prediction))
    if own.total() * len(prediction) + theirs.total() * len(target) > _MAX_STEPS:
        raise GenError(
            f"rougeLsum takes texts whose words times the other's lines are up to {_MAX_STEPS:,}. Split or remove the "
            "longer rows."
        )
    found = Counter[str]()
    others = [(line, _position_masks(line)) for line in prediction]
    for line in target:
        positions = {
            position
            for other, masks in others
            if masks.keys() & line
            for position in _lcs_positions(line, other, masks)
        }
        found.update(line[position] for position in positions)
    return 2 * (found & theirs).total() / max(own.total() + theirs.total(), 1)


def _position_masks(words: list[str]) -> dict[str, int]:
    """Return for each word an integer whose set bits are the word's positions."""
    masks = defaultdict[str, int](int)
    for position, word in enumerate(words):
        masks[word] |= 1 << position
    return dict(masks)


def _lcs_positions(first: list[str], second: list[str], masks: dict[str, int]) -> Iterator[int]:
    """Yield the positions in `first` of a longest common subsequence.

    Each row of the dynamic programming table is one integer (Hyyrö, 2004). `masks` is `_position_masks(second)`.
    """
    rows = [full := (1 << len(second)) - 1]
    for word in first:
        matched = rows[-1] & masks.get(word, 0)
        rows.append((rows[-1] + matched | rows[-1] - matched) & full)

    def length(row: int, column: int) -> int:
        return column - (rows[row] & (1 << column) - 1).bit_count()

    row = len(first)
    column = len(second)
    while row and column:
        if first[row - 1] == second[column - 1]:
            row -= 1
            column -= 1
            yield row
        elif length(row, column - 1) > length(row - 1, column):
            column -= 1
        else:
            row -= 1
