"""ROUGE from rouge-score, on words that are right for the language. Its own tokenizer keeps only ASCII."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from statistics import fmean

from retrieval.words import primary_language, split_words

NAMES = ("rouge1", "rouge2", "rougeL")


@dataclass
class _Tokenizer:
    language: str

    def tokenize(self, text: str) -> list[str]:
        return split_words(text, self.language)


def rouge(targets: Sequence[str], predictions: Sequence[str], language: str) -> dict[str, float]:
    """Mean F1 over the rows.

    >>> rouge(["oil prices rise"], ["Oil prices fall"], "en")
    {'rouge1': 66.67, 'rouge2': 50.0, 'rougeL': 66.67}
    """
    from rouge_score.rouge_scorer import RougeScorer  # brings in nltk, which takes a second

    scorer = RougeScorer(NAMES, tokenizer=_Tokenizer(language))
    scores = [scorer.score(target, prediction) for target, prediction in zip(targets, predictions, strict=True)]
    return {name: round(100 * fmean(score[name].fmeasure for score in scores), 2) for name in NAMES}


def signature(language: str) -> str:
    words = f"ipadic-{version('ipadic')}" if primary_language(language) == "ja" else "unicode"
    return f"rouge-score:{version('rouge-score')}|lang:{language}|words:{words}|case:lower|stem:no|mean:f1"
