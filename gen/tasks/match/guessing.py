"""Whether a file's columns are pairs and their labels."""

from gen.guessing.columns import Columns, Guess
from gen.tasks.match.rows import LABELS


def guess_pairs(columns: Columns) -> Guess | None:
    flags = [name for name in columns.names if columns.mostly(name, lambda value: str(value).strip().lower() in LABELS)]
    named = columns.named("label", "match", "is_match", "is_duplicate", "same")
    varied = [name for name in flags if len({str(row.get(name)) for row in columns.rows}) > 1]
    if not (label := named if named in flags else next(reversed(varied), None)):
        return None
    left, right = columns.named("left"), columns.named("right")
    if not (left and right):
        # An article and its headline may have a flag beside them too, but they differ in length.
        texts = columns.texts(*flags)[:2]
        if len(texts) < 2 or columns.length(texts[0]) > 2 * columns.length(texts[1]):
            return None
        left, right = sorted(texts, key=columns.names.index)
    return Guess({"left": left, "right": right, "label": label}, "two like fields have a yes or a no beside them")
