"""Where a gold answer stands in its context."""

import re
from itertools import zip_longest
from typing import NamedTuple

from gen.tasks.qa.rows import Row


class Located(NamedTuple):
    start: int
    end: int
    given: int | None  # the start that the row named


def locate(row: Row) -> Located | None:
    """The first gold answer that the context has: nearest to its `answer_start`, or else first as whole words.

    >>> locate(Row(context="a cat, a  cat", answer="a cat", answer_start=5))
    Located(start=7, end=13, given=5)
    """
    for text, given in zip_longest(row.answer, row.answer_start[: len(row.answer)]):
        # A lookahead, because occurrences may overlap.
        pattern = "(?=({}))".format(r"\s+".join(map(re.escape, text.split())))
        if text.strip() and (places := [found.span(1) for found in re.finditer(pattern, row.context)]):
            if given is None or given < 0:
                return Located(*min(places, key=lambda place: _cut_words(row.context, place)), None)
            start = given + len(text) - len(text.lstrip())
            return Located(*min(places, key=lambda place: abs(place[0] - start)), start)
    return None


def _cut_words(text: str, edges: tuple[int, int]) -> int:
    return sum(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in edges)
