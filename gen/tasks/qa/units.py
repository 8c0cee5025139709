"""The tokens of a context, with their places in the user's own text."""

import re
from typing import NamedTuple

from templates.tokens import LiteralTokenizer


class Unit(NamedTuple):
    """One token, or the few that share a character. Units cover all of a text but its spaces."""

    start: int
    end: int
    tokens: tuple[int, ...]


def split_units(tokenizer: LiteralTokenizer, text: str) -> list[Unit]:
    chunks = list(re.finditer(r"\S+", text))
    # The model is shown one space before each chunk, and a token for that space belongs to the chunk.
    origins = [place for chunk in chunks for place in (chunk.start(), *range(*chunk.span()))]
    (encoding,) = tokenizer.encode(["".join(f" {chunk[0]}" for chunk in chunks)])
    starts, groups, reached = list[int](), list[list[int]](), 0
    for token, (first, last) in zip(encoding.ids, encoding.offsets, strict=True):
        start = origins[min(first, len(origins) - 1)]
        if not groups or (start > starts[-1] and first >= reached):
            starts.append(start)
            groups.append([])
        groups[-1].append(token)
        reached = max(reached, last)
    ends = [start + len(text[start:end].rstrip()) for start, end in zip(starts, [*starts[1:], len(text)], strict=False)]
    return list(map(Unit, starts, ends, map(tuple, groups)))
