"""Can this tokenizer read and write the data?"""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from gen.console import log
from gen.errors import GenError
from templates.tokens import LiteralTokenizer, one_line

_MOST_UNKNOWN = 0.3
_NAMED = 20


class Coverage:
    """By character: a whole unknown sentence may be one token, which hides how much is lost."""

    def __init__(self) -> None:
        self._sources, self._targets = Counter[str](), Counter[str]()

    def add(self, sources: Iterable[str], targets: Iterable[str] = ()) -> None:
        for counts, texts in ((self._sources, sources), (self._targets, targets)):
            counts.update(unicodedata.normalize("NFC", " ".join(map(one_line, texts))))
            del counts[" "]

    def check(self, tokenizer: LiteralTokenizer, model: str) -> None:
        """Refuse data that is largely unknown to the tokenizer, and name the unknown characters of any other."""
        _check(tokenizer, model, self._targets, "targets", "write")
        _check(tokenizer, model, self._sources, "sources", "read")


def _check(tokenizer: LiteralTokenizer, model: str, counts: Counter[str], side: str, verb: str) -> None:
    unknown = _unknown(tokenizer, counts)
    if not unknown:
        return
    share = unknown.total() / counts.total()
    named = " ".join(character for character, _ in unknown.most_common(_NAMED))
    if len(unknown) > _NAMED:
        named += f" and {len(unknown) - _NAMED:,} more"
    if share > _MOST_UNKNOWN:
        raise GenError(
            f"the tokenizer of {model} cannot {verb} this data: {share:.0%} of the characters in the {side} become "
            f"unknown tokens ({named}). Use a model made for the language, or a multilingual one such as "
            "FacebookAI/xlm-roberta-base or google/mt5-small."
        )
    log.warning(f"{model} cannot {verb} these characters, found {unknown.total():,} times in the {side}: {named}")


def _unknown(tokenizer: LiteralTokenizer, counts: Counter[str]) -> Counter[str]:
    encodings = zip(counts.items(), tokenizer.encode(counts), strict=True)
    return Counter(dict(count for count, encoding in encodings if tokenizer.unknown_id in encoding.ids))
