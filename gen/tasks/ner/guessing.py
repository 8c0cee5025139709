"""Whether a file's columns are texts and their entities."""

from typing import Any

from pydantic import ValidationError

from gen.guessing.columns import Columns, Guess
from gen.tasks.ner.rows import Row


def guess_entities(columns: Columns) -> Guess | None:
    for name in columns.names:
        has_some = any(_count(row.get(name)) for row in columns.rows)
        if (
            has_some
            and columns.mostly(name, lambda value: _count(value) is not None)
            and (texts := columns.texts(name))
        ):
            return Guess({"text": columns.named("text") or texts[0], "entities": name}, "the rows have labelled spans")
    return None


def _count(value: Any) -> int | None:
    try:
        return len(Row.model_validate({"entities": value}).entities)
    except ValidationError:
        return None
