"""Scores free text: ROUGE, exact match, chrF and BLEU from sacrebleu, and unsupported names and numbers."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

from gen.errors import GenError
from gen.metrics.base import Metric, RowResult, Statistics, percent
from gen.metrics.rouge import Rouge
from retrieval.grounding.facts import Facts
from retrieval.grounding.words import SourceText
from retrieval.words import primary_language
from templates.text.tokens import with_plain_line_breaks

# sacrebleu's own choice for Korean needs a further dictionary, and it has none for the other unspaced scripts.
_TOKENIZERS = {"ja": "ja-mecab", "zh": "zh"} | dict.fromkeys(("ko", "th", "lo", "km", "my"), "char")
_MAX_JAPANESE_CHARACTERS = 100_000  # MeCab's path cost overflows on much more
# Change it whenever the rules change for what a source supports.
_UNSUPPORTED_SIGNATURE = "unsupported|numbers:value|names:forms+markers"


class _Pair(Protocol):
    source: str
    target: str
    other_targets: list[str]


class TextScores(Metric[_Pair, str]):
    """Scores generated texts. ROUGE and exact match are means over the rows; chrF and BLEU are corpus scores.

    Args:
        language: The language of the targets.
        stem: Whether ROUGE stems English words.
        facts: Which words are names and which are house style, for `unsupported`.
        source_language: The language of the sources, if it differs.
    """

    names = (*Rouge.names, "exact_match", "chrf", "bleu")
    main = Rouge.main
    faults = ("unsupported",)

    def __init__(
        self, language: str, stem: bool = False, facts: Facts | None = None, source_language: str = ""
    ) -> None:
        self._rouge = Rouge(language, stem)
        self._facts = facts or Facts(language=language)
        self._source_language = source_language or language
        self._tokenizer = _TOKENIZERS.get(primary_language(language))
        self._reference_counts = set[int]()

    @property
    def signature(self) -> str:  # type: ignore[override]
        """Describe how the scores were computed. sacrebleu's part names the number of references seen so far."""
        counts = self._reference_counts or {1}
        signatures = [self._rouge.signature]
        for name, scorer in self._sacrebleu.items():
            scorer.num_refs = min(counts) if len(counts) == 1 else -1
            signatures.append(f"sacrebleu:{name}|{scorer.get_signature()}")
        return " ".join([*signatures, _UNSUPPORTED_SIGNATURE])

    def statistics(self, row: _Pair, prediction: str) -> Statistics:
        references = [row.target, *row.other_targets]
        statistics: dict[Any, float] = dict(self._rouge.statistics(row, prediction))
        statistics["exact_match"] = _exact(prediction) in map(_exact, references)
        self._reference_counts.add(len(references))
        text, *others = map(self._for_sacrebleu, (prediction, *references))
        for name, scorer in self._sacrebleu.items():
            # As sacrebleu's own significance tests take them.
            (counts,) = scorer._extract_corpus_statistics([text], [[other] for other in others])
            statistics |= {(name, index): count for index, count in enumerate(counts)}
        if row.source:
            source = SourceText(row.source, self._source_language)
            for name, written in (("unsupported", prediction), ("unsupported_in_gold", row.target)):
                statistics[name] = bool(self._facts.unsupported(written, source))
            statistics["sources"] = 1
        return statistics

    def judged(self, row: _Pair, prediction: str) -> RowResult:
        """Return the same result as the base class, but faster, because chrF and BLEU are not computed."""
        is_exact = _exact(prediction) in map(_exact, [row.target, *row.other_targets])
        return RowResult(is_exact, round(100.0 * self._rouge.statistics(row, prediction)[self.main], 2))

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        scores = super().scores(sums, rows)
        for name, scorer in self._sacrebleu.items():
            counts: Sequence[float] = [sums[key] for key in sorted(key for key in sums if key[0] == name)]
            scores[name] = float(scorer._compute_score_from_stats(counts).score) if counts else 0.0
        if sources := sums.get("sources"):
            scores |= {name: percent(sums[name], sources) for name in ("unsupported", "unsupported_in_gold")}
        return scores

    @cached_property
    def _sacrebleu(self) -> dict[str, Any]:
        from sacrebleu.metrics.bleu import BLEU
        from sacrebleu.metrics.chrf import CHRF

        return {"chrf": CHRF(), "bleu": BLEU(tokenize=self._tokenizer)}

    def _for_sacrebleu(self, text: str) -> str:
        if self._tokenizer == "ja-mecab" and len(text) > _MAX_JAPANESE_CHARACTERS:
            raise GenError(
                f"BLEU takes Japanese of up to {_MAX_JAPANESE_CHARACTERS:,} characters. "
                "Split or remove the longer rows."
            )
        return unicodedata.normalize("NFC", text).replace("\0", " ")


def _exact(text: str) -> str:
    return unicodedata.normalize("NFC", with_plain_line_breaks(text))
