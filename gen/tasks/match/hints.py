"""What is easy to compute about a pair and hard for a model to see, as text."""

import unicodedata
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Indel, LCSseq, Levenshtein
from tokenizers import Encoding

from gen.entries import Entry, entry_text
from gen.tasks.match.config import MatchConfig
from gen.tasks.match.numbers import compared_numbers
from gen.tasks.match.sounds import consonants, romanised

_MOST_SHARED = 16  # subwords in the hint
_COMPARED = 10_000  # characters of each side
_TOP_GRADE = 5  # each grade is a token whose meaning has to be learned, so there are few


def hints(
    entries: Sequence[Entry], encodings: Sequence[Encoding], unknown: int | None, config: MatchConfig
) -> Iterator[str]:
    # Distances take time with the product of two lengths.
    wanted, sides = config.match.hints, [entry_text(entry)[:_COMPARED] for entry in entries]
    if "edit_distance" in wanted:
        first, second = map(str.casefold, sides)
        yield f"Edits: {Levenshtein.distance(first, second)} of {max(len(first), len(second))}."
    if "shared_subwords" in wanted:
        known = set(encodings[1].ids) - {unknown}
        places = zip(encodings[0].ids, encodings[0].offsets, strict=True)
        pieces = dict.fromkeys(sides[0][start:end].strip() for token, (start, end) in places if token in known)
        shared = [piece for piece in pieces if piece.isalnum() or len(piece) > 1]
        yield f"Shared: {' '.join(shared[:_MOST_SHARED]) or 'none'}."
    if "abbreviation" in wanted:
        plain = (unicodedata.normalize("NFKC", side).casefold() for side in sides)
        yield f"Short {_within(*plain)}"
    if "sound" in wanted:
        first, second = (romanised(side, config.language) for side in sides)
        one, other = consonants(first), consonants(second)
        alike = int(_TOP_GRADE * Indel.normalized_similarity(one, other)) if one and other else 0
        yield f"Sound {_within(first, second)} {alike} {'same' if first and first[0] == second[:1] else 'other'}"
    if "numbers" in wanted:
        yield from compared_numbers(*entries)


def _within(first: str, second: str) -> int:
    """How much of the shorter stands in the longer, in order.

    >>> _within("日特塗", "日本特殊塗料"), _within("日本製粉", "日本公庫"), _within("", "a")
    (5, 2, 0)
    """
    return _TOP_GRADE * LCSseq.similarity(first, second) // max(min(len(first), len(second)), 1)
