"""Can this tokenizer read and write the data?"""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from gen.console import log
from gen.errors import GenError
from templates.tokens import LiteralTokenizer

_MOST_UNKNOWN = 0.3
_NAMED = 20


def check_coverage(tokenizer: LiteralTokenizer, model: str, sources: Iterable[str], targets: Iterable[str]) -> None:
    """Refuse data that is largely unknown to the tokenizer, and name the unknown characters of any other."""
    for side, verb, texts in (("targets", "write", targets), ("sources", "read", sources)):
        # By character: a whole unknown sentence may be one token, which hides how much is lost.
        counts = Counter(character for text in texts for character in unicodedata.normalize("NFC", text))
        del counts[" "]
        unknown = _unknown(tokenizer, counts)
        if not unknown:
            continue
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
