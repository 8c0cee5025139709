"""CoNLL columns: a word first and its tag last on each line, and an empty line after each sentence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any

from gen.errors import GenError
from gen.io.lines import Line, read_lines, record_of
from gen.io.records import LONGEST_ROW, DataFile, Records, too_long

_TAG = re.compile(r"O|[BIESLU]-.+")
_OPENS, _CLOSES = "BSU", "ESLU"
_SPACES = " \t\r\n"


def read_conll(source: DataFile) -> Records:
    """Each sentence as its words joined by spaces, and its entities if the file has tags."""
    for is_sentence, group in groupby(read_lines(source), _is_in_a_sentence):
        if is_sentence and (lines := [line for line in _bounded(group) if not _is_comment(line)]):
            yield record_of(lines, _sentence, lines)


def tagged_spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """The entities of IOB1, BIO, BIOES or BILOU tags. In each, an entity goes on until a tag says otherwise.

    >>> list(tagged_spans(["I-PER", "I-PER", "B-PER", "O", "S-LOC", "I-LOC"]))
    [(0, 2, 'PER'), (2, 3, 'PER'), (4, 5, 'LOC'), (5, 6, 'LOC')]
    """
    start = 0
    for end, (tag, following) in enumerate(zip(tags, [*tags[1:], "O"], strict=False), start=1):
        if tag[0] in _CLOSES or following[0] in _OPENS or tag[2:] != following[2:]:
            if tag != "O":
                yield start, end, tag[2:]
            start = end


def _bounded(lines: Iterable[Line]) -> Iterator[Line]:
    size = 0
    for line in lines:
        if (size := size + len(line.text)) > LONGEST_ROW:
            raise GenError(f"{too_long(line.place)} An empty line ends a sentence.")
        yield line


def _sentence(lines: Sequence[Line]) -> dict[str, Any]:
    # Not str.split: a word may be, or hold, an ideographic or no-break space.
    texts = [line.text.strip(_SPACES) for line in lines]
    rows = [[cell.strip(" ") for cell in text.split("\t" if "\t" in text else " ")] for text in texts]
    words = [row[0] for row in rows]
    if all(len(row) == 1 for row in rows):
        return {"text": " ".join(words)}
    for line, text, row in zip(lines, texts, rows, strict=True):
        if len(row) == 1 or not _TAG.fullmatch(row[-1]):
            raise GenError(
                f"{line.place}: {text[:60]!r} does not end in a tag. Each line of a CoNLL file holds a word first and "
                "a tag such as O, B-PER or I-PER last. For another kind of file, set data.format=jsonl or tsv."
            )
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    spans = tagged_spans([row[-1] for row in rows])
    entities = [{"start": starts[first], "end": starts[last] - 1, "label": label} for first, last, label in spans]
    return {"text": " ".join(words), "entities": entities}


def _is_in_a_sentence(line: Line) -> bool:
    text = line.text.strip(_SPACES)
    return bool(text) and not text.startswith("-DOCSTART-")


def _is_comment(line: Line) -> bool:
    """Whether a line is one such as `# sent_id = 7`. A line that ends in a tag is the word "#"."""
    return line.text.strip(_SPACES).startswith("# ") and not _TAG.fullmatch(line.text.split()[-1])
