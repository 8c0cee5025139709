"""CoNLL columns: a word first and its tag last on each line, and an empty line after each sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from gen.errors import GenError
from gen.records import Line, Record, read_lines

_TAG = re.compile(r"O|[BIESLU]-.+")
_OPENS, _CLOSES = "BSU", "ESLU"


def read_conll(path: Path) -> Iterator[Record]:
    """Each sentence as its words joined by spaces, and its entities if the file has tags."""
    for is_sentence, group in groupby(read_lines(path), lambda line: bool(line.text) and not _is_document_start(line)):
        if is_sentence and (lines := [line for line in group if not _is_comment(line)]):
            yield _sentence(lines)


def tagged_spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """IOB1, BIO, BIOES and BILOU need not be told apart: an entity goes on until a tag says otherwise.

    >>> list(tagged_spans(["I-PER", "I-PER", "B-PER", "O", "S-LOC", "I-LOC"]))
    [(0, 2, 'PER'), (2, 3, 'PER'), (4, 5, 'LOC'), (5, 6, 'LOC')]
    """
    start = 0
    for end, (tag, following) in enumerate(zip(tags, [*tags[1:], "O"], strict=False), start=1):
        if tag[0] in _CLOSES or following[0] in _OPENS or tag[2:] != following[2:]:
            if tag != "O":
                yield start, end, tag[2:]
            start = end


def _sentence(lines: Sequence[Line]) -> Record:
    # Not str.split: a word may be, or hold, an ideographic or no-break space.
    rows = [re.split(r" *\t[ \t]*" if "\t" in line.text else " +", line.text) for line in lines]
    words = [row[0] for row in rows]
    text = " ".join(words)
    if all(len(row) == 1 for row in rows):
        return Record(lines[0].place, {"text": text})
    for line, row in zip(lines, rows, strict=True):
        if len(row) == 1 or not _TAG.fullmatch(row[-1]):
            raise GenError(
                f"{line.place}: {line.text[:60]!r} does not end in a tag. Each line of a CoNLL file holds a word first "
                "and a tag such as O, B-PER or I-PER last. If this file is JSONL, set data.format=jsonl."
            )
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    spans = tagged_spans([row[-1] for row in rows])
    entities = [{"start": starts[first], "end": starts[last] - 1, "label": label} for first, last, label in spans]
    return Record(lines[0].place, {"text": text, "entities": entities})


def _is_document_start(line: Line) -> bool:
    return line.text.startswith("-DOCSTART-")


def _is_comment(line: Line) -> bool:
    """Such as `# sent_id = 7`. A line that ends in a tag is the word "#"."""
    return line.text.startswith("# ") and not _TAG.fullmatch(line.text.split()[-1])
