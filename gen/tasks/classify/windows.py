"""Splits a text that is longer than the model's window into parts of about equal length."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from gen.decoding.generator import Generator
from gen.errors import GenError
from gen.models.tokenization import truncate
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.rows import LabelledRow
from templates.text.tokens import Encoding

TRUNCATED_ROWS = "row[|s]", "[was|were] truncated. To read more, raise classify.max_windows or lengths.source."
_SPARE_TOKENS = 4  # of a window, so that it can start at the start of a word


class TextPart(NamedTuple):
    """What the model reads in one window."""

    text: str
    pair: str = ""


class RowParts(NamedTuple):
    """The windows of one row."""

    parts: list[TextPart]
    was_truncated: bool = False


class TextSplitter:
    """Splits rows into windows.

    Args:
        generator: the model.
        config: the settings.
        other_tokens: how many tokens of each input are neither of the texts nor the model's special tokens.
    """

    def __init__(self, generator: Generator, config: ClassifyConfig, other_tokens: int) -> None:
        self._encoder = generator.encoder
        self._has_pairs = config.has_pairs
        self._most_windows = config.classify.max_windows or 1
        self._room = config.lengths.source - self._encoder.literal.source_frame.size - other_tokens
        if self._has_pairs and self._room < 2:
            raise GenError("classify.question leaves no room for the two texts. Raise lengths.source.")

    def split(self, row: LabelledRow) -> RowParts:
        """Return a row's windows. Of a pair, the longer text is split, and the shorter one is in every window."""
        pair = row.text_pair if self._has_pairs else ""
        is_left_to_the_encoder = not pair and (self._most_windows == 1 or self._room < 2)
        if is_left_to_the_encoder or self._surely_fits(row.text, pair):
            return RowParts([TextPart(row.text, pair)])
        count = self._room * self._most_windows + 1
        first, second = self._encoder.literal.encode_starts([row.text, pair], count, self._encoder.as_source)
        is_first_split = len(first[1]) >= len(second[1])
        shorter, longer = (second, first) if is_first_split else (first, second)
        kept = truncate(*shorter, self._room // 2)
        pieces, was_truncated = self._pieces(*longer, self._room - len(kept.ids))
        parts = [TextPart(piece, kept.text) if is_first_split else TextPart(kept.text, piece) for piece in pieces]
        return RowParts(parts, was_truncated or kept.was_truncated)

    def _surely_fits(self, text: str, pair: str) -> bool:
        """Return whether the texts fit one window without tokenizing them. A token has at least one byte."""
        return len(text) + len(pair) < self._room and len(f" {text} {pair}".encode()) <= self._room

    def _pieces(self, text: str, encoding: Encoding, room: int) -> tuple[list[str], bool]:
        """Return the pieces of a text that each fit `room` tokens, and whether the end of the text is left out."""
        if len(encoding) <= room:
            return [text], False
        spare = min(_SPARE_TOKENS, room // 4)
        tokens = min(len(encoding), (room - spare) * self._most_windows)
        count = ceil(tokens / (room - spare))
        offsets = encoding.offsets
        cuts = [_cut(text, offsets, tokens * number // count, spare) for number in range(1, count)]
        end = offsets[tokens][0] if tokens < len(encoding) else len(text)
        return [text[start:stop].strip() for start, stop in pairwise([0, *cuts, end])], tokens < len(encoding)


def _cut(text: str, offsets: Sequence[tuple[int, int]], token: int, spare: int) -> int:
    """Return the character at which a window starts: at this token, or at a word that starts just before it."""
    starts = [offsets[index][0] for index in range(token, max(token - spare, 0), -1)]
    return next((start for start in starts if " " in text[max(start - 1, 0) : start + 1]), offsets[token][0])
