"""Defines the row of `seq2seq`, and the layout in which its texts are lists."""

import re
import unicodedata
from collections.abc import Iterator
from operator import not_
from typing import Annotated, Any, TypeGuard

import regex
from pydantic import BeforeValidator, Field, PositiveInt

from gen.config.schema import Config
from gen.io.chat import Message, prompt_messages
from gen.io.layouts import Fields, Layout, Wanted, named
from gen.io.values import Text, list_from_cell, number_as_text
from gen.tasks.rows import RetrievingRow
from retrieval.words import UNSPACED

_AFTER_UNSPACED = regex.compile(rf"(?<={UNSPACED}|[。！？」])\0", regex.V1)


def _as_limit(value: Any) -> Any:
    text = number_as_text(value)
    if isinstance(text, bool):
        raise ValueError("A limit is a number of characters")
    return unicodedata.normalize("NFKC", text).strip() or None if isinstance(text, str) else text


class Seq2SeqRow(RetrievingRow):
    """Holds a source with its target. `other_targets` are further references, which are only used for scoring."""

    input_fields = ("source",)
    gold_fields = ("target",)
    optional_gold_fields = ("other_targets",)
    optional_input_fields = ("examples", "max_characters", "messages")

    source: Text = ""
    target: Text = ""
    # Left out of a dump when empty, since runs store digests of their rows.
    other_targets: Annotated[list[Text], BeforeValidator(list_from_cell)] = Field(default=[], exclude_if=not_)
    max_characters: Annotated[PositiveInt | None, BeforeValidator(_as_limit)] = Field(default=None, exclude_if=not_)
    messages: Annotated[list[Message], BeforeValidator(prompt_messages)] = Field(default=[], exclude_if=not_)

    @classmethod
    def reshaped(cls, fields: Fields) -> Fields:
        """Accept other spellings of the limit's column, such as `Max Characters`. Ignoring it would go unnoticed."""
        column = named(fields, "max_characters")
        return {"max_characters": fields[column], **fields} if column else fields

    @property
    def is_conversation(self) -> bool:
        """Whether the row has messages before its last one."""
        return len(self.messages) > 1

    def character_limit(self, config: Config) -> int | None:
        """Return the row's own limit of characters, or else that of the config."""
        return self.max_characters or config.decoding.max_characters

    def gold_labels(self) -> list[str]:
        """Return the target if it is one word, because it may then be a label."""
        return [self.target] if re.fullmatch(r"[A-Za-z]+|\w{1,8}", self.target) else []


def _from_lists(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Join a source that is a list of sentences. Split a list of targets into the first one and the others."""
    fields = dict(records[0])
    source, target = (wanted.name(field) if wanted.name(field) in fields else field for field in ("source", "target"))
    if _are_texts(sentences := fields.get(source)):
        fields[source] = _AFTER_UNSPACED.sub("", "\0".join(map(str.strip, sentences))).replace("\0", " ")
    if _are_texts(references := fields.get(target)):
        fields[target], *fields["other_targets"] = references
    yield fields


def _are_texts(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) and "\0" not in item for item in value)


LISTS = Layout("", lambda *_: True, _from_lists)
