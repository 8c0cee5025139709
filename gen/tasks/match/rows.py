"""Defines a labelled pair and its prediction, and recognises a file of pairs."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import BaseModel, BeforeValidator, FieldSerializationInfo, field_serializer

from gen.io.entries import Entry, arranged, as_entry, entry_key, entry_text
from gen.io.values import Text
from gen.tasks.guessing import Columns, Guess, name_words
from gen.tasks.match.config import MATCH, NO_MATCH
from gen.tasks.rows import AS_TEXT, RetrievingRow, is_blank

# `gen` and DeepMatcher write `left_`, and Magellan writes `ltable_`.
_PREFIXES = {
    "left": re.compile(r"(?:left_|ltable[_.])(.*)", re.IGNORECASE | re.DOTALL),
    "right": re.compile(r"(?:right_|rtable[_.])(.*)", re.IGNORECASE | re.DOTALL),
}
# If only one of two columns has such a word in its name, the two texts play different roles.
_ROLE_WORDS = ("question", "answer", "premise", "hypothesis", "claim", "passage", "document", "質問", "回答", "前提")

LABELS = dict.fromkeys(["1", "1.0", "true", "yes"], True) | dict.fromkeys(["0", "0.0", "false", "no"], False)


def _as_label(value: Any) -> bool:
    if (label := LABELS.get(normalize("NFKC", str(value)).strip().lower())) is None:
        raise ValueError("A label is 1, true or yes for a match, and otherwise 0, false or no")
    return label


def _record(fields: Mapping[str, Any], side: str) -> dict[str, Any]:
    """Return the columns that have one side's prefix, without that prefix and without the id."""
    found = ((_PREFIXES[side].fullmatch(str(name)), value) for name, value in fields.items())
    return {match[1]: value for match, value in found if match and match[1].lower() != "id"}


Side = Annotated[Text | dict[Text, Text], BeforeValidator(as_entry, json_schema_input_type=str | dict[str, Any])]


class MatchRow(RetrievingRow):
    """Holds two names or records, and whether they match."""

    input_fields = ("left", "right")
    gold_fields = ("label",)

    left: Side = ""
    right: Side = ""
    label: Annotated[bool, BeforeValidator(_as_label)] = False

    @field_serializer("left", "right")
    def _entry(self, entry: Entry, info: FieldSerializationInfo) -> Entry:
        return entry_text(entry) if info.context == AS_TEXT else entry

    @classmethod
    def reshaped(cls, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the fields with the records `left` and `right`, built from columns such as `left_name`."""
        records = {side: _record(fields, side) for side in _PREFIXES if side not in fields}
        return {**fields, **{side: record for side, record in records.items() if record}}

    def input_texts(self) -> dict[str, str]:
        return {"left": entry_text(self.left, names=False), "right": entry_text(self.right, names=False)}

    def is_blank(self) -> bool:
        """Return whether either side is blank, so that there is nothing to compare."""
        return any(map(is_blank, self.input_texts().values()))

    def gold_text(self) -> str:
        return MATCH if self.label else NO_MATCH

    def gold_labels(self) -> list[str]:
        return [self.gold_text()]

    def group_keys(self) -> list[Sequence[str]]:
        """Group by both sides. If that links all rows, group by one side, and last by the pair itself."""
        left, right = (entry_key(arranged(side, ())) for side in (self.left, self.right))
        return [[left, right], [left], [right], ["\0".join(sorted([left.lower(), right.lower()]))]]

    def sides(self, order: Sequence[str] = ()) -> list[Entry]:
        """Return the two entries in a fixed order, so that the score is the same whichever was given first."""
        left = arranged(self.left, order)
        right = arranged(self.right, order)
        if isinstance(left, dict) and isinstance(right, dict):
            first = min(list(left), list(right))
            if [name for name in left if name in right] != [name for name in right if name in left]:
                left = arranged(left, [*order, *first])
                right = arranged(right, [*order, *first])
        return sorted([left, right], key=lambda entry: (len(text := entry_text(entry)), text))


class MatchPrediction(BaseModel):
    """Holds the decision for a pair, and the probability that it matches."""

    match: bool
    score: float | None = None

    def __str__(self) -> str:
        return MATCH if self.match else NO_MATCH


def guess_pairs(columns: Columns) -> Guess | None:
    """Recognise a column of yes and no beside `left` and `right`, or beside two texts of similar length."""
    flags = [name for name in columns.names if columns.mostly(name, lambda value: str(value).strip().lower() in LABELS)]
    named = columns.named("label", "match", "is_match", "is_duplicate", "same", "gold")
    if named and columns.named("left") and columns.named("right"):  # it may be labelled only in part
        values = {normalize("NFKC", str(row.get(named))).strip().lower() for row in columns.rows} - {"", "none"}
        flags += [named] if values and values <= LABELS.keys() else []
    varied = [name for name in flags if len({str(row.get(name)) for row in columns.rows}) > 1]
    if not (label := named if named in flags else next(reversed(varied), None)):
        return None
    left = columns.named("left")
    right = columns.named("right")
    if not (left and right):
        # An article and its headline may have a flag beside them too, but they differ in length.
        texts = columns.texts(*flags)[:2]
        if len(texts) < 2 or columns.length(texts[0]) > 2 * columns.length(texts[1]):
            return None
        left, right = sorted(texts, key=columns.names.index)
    fields = {"left": left, "right": right, "label": label}
    # `match` ignores the order of its two sides, so a task that reads an ordered pair fits such texts better.
    left_words, right_words = (name_words(name).split() for name in (left, right))
    has_roles = any((word in left_words) != (word in right_words) for word in _ROLE_WORDS)
    reason = "two similar fields have a yes or a no beside them"
    return Guess(fields, reason, gives_way_to="text_pair" if has_roles else None)
