"""Converts tokens with tags to one text with entities, and reads the layouts in which records hold tokens."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import regex

from gen.errors import AmbiguousFileError, GenError
from gen.io.annotations.spans import SPAN_NAMES, Entity, with_spans
from gen.io.layouts import Fields, Layout, Wanted, named
from gen.io.values import from_cell, number_as_text
from retrieval.words import SPACED, UNSPACED

TAG = re.compile(r"O|[BIMESLU]([-_].+)?", re.IGNORECASE)
TAG_NAMES = ("ner_tags", "ner_tag", "tags", "tag", "labels", "label", "ner", "ne")
UNNAMED = "entity"  # the label of bare B and I tags
_OPENS = "BSU"
_CLOSES = "ESLU"
_UNSPACED = regex.compile(UNSPACED, regex.V1)
_SPACED = regex.compile(SPACED, regex.V1)
_TOKENS_NAMES = ("tokens", "tokenized_text", "words")
_SENTENCE_NAMES = ("sentence_id", "sentence_#", "sent_id", "sentence_idx", "sentence")
_TOKEN_NAMES = ("word", "token", "words", "tokens")


def tagged_spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield the token spans of IOB1, BIO, BIOES, BMES or BILOU tags. An entity goes on until a tag ends it.

    >>> list(tagged_spans(["I-PER", "I-PER", "B_PER", "O", "S-LOC", "B"]))
    [(0, 2, 'PER'), (2, 3, 'PER'), (4, 5, 'LOC'), (5, 6, 'entity')]
    """
    parts = [(tag[0].upper(), "" if tag.upper() == "O" else tag[2:] or UNNAMED) for tag in [*tags, "O"]]
    start = 0
    for end, ((role, label), (next_role, next_label)) in enumerate(pairwise(parts), start=1):
        if role in _CLOSES or next_role in _OPENS or label != next_label:
            if label:
                yield start, end, label
            start = end


def joined(tokens: Sequence[str], text: str | None = None) -> tuple[str, list[tuple[int, int]]]:
    """Return the text of some tokens, and the offsets of each. A given text is used if it has exactly these tokens.

    >>> joined(["New", "York", "に", "行く"])[0], joined(["to", "東京", "by", "air"])[0], joined(list("한 국어"))[0]
    ('New Yorkに行く', 'to 東京 by air', '한 국어')
    """
    if text is not None and (offsets := _offsets_in(text, tokens)) is not None:
        return text, offsets
    words = sum(len(token) > 1 and bool(_SPACED.match(token)) for token in tokens)
    is_unspaced = sum(bool(_UNSPACED.search(token)) for token in tokens) >= max(words, 1)
    is_by_letter = " " in tokens and all(len(token) == 1 for token in tokens)
    parts = list[str]()
    offsets = []
    size = 0
    for before, token in pairwise([" ", *tokens]):
        are_words = bool(_SPACED.match(before[-1:]) and _SPACED.match(token)) and len(before + token) > 2
        has_gap = before.strip() and token.strip() and not is_by_letter and (are_words or not is_unspaced)
        parts.append(f" {token}" if has_gap else token)
        size += len(parts[-1])
        offsets.append((size - len(token), size))
    return "".join(parts), offsets


def _offsets_in(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
    """Return the offsets of the tokens in a text, or None if the text has anything else but whitespace."""
    offsets = []
    end = 0
    for token in map(str.strip, tokens):
        if (start := text.find(token, end)) < 0 or text[end:start].strip():
            return None
        end = start + len(token)
        offsets.append((start, end))
    return None if text[end:].strip() else offsets


def entities_of(offsets: Sequence[tuple[int, int]], spans: Iterator[tuple[int, int, str]]) -> list[Entity]:
    """Return entities with character offsets, from spans that count tokens."""
    return [{"start": offsets[first][0], "end": offsets[stop - 1][1], "label": label} for first, stop, label in spans]


def _holds_tokens(fields: Fields, wanted: Wanted) -> bool:
    tokens = from_cell(fields.get(named(fields, *_TOKENS_NAMES) or ""))
    if not (isinstance(tokens, list) and all(isinstance(token, str) for token in tokens)):
        return False
    # Beside a text, tokens matter only where nothing but their tags says what the entities are.
    has_spans = any(name in fields for name in (wanted.name("entities"), *SPAN_NAMES[:3]))
    tags = from_cell(fields.get(named(fields, *TAG_NAMES) or ""))
    has_tags = (
        isinstance(tags, list) and len(tags) == len(tokens) and not any(isinstance(tag, list | dict) for tag in tags)
    )
    return not fields.keys() & {wanted.text, "text"} or (
        wanted.gold and not has_spans and (has_tags or "ner" in fields)
    )


def _from_lists(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    (fields,) = records
    tokens = [str(number_as_text(token)) for token in _listed(fields, named(fields, *_TOKENS_NAMES) or "tokens")]
    text, offsets = joined(tokens, fields.get(wanted.text))
    name = wanted.renamed.get("entities") if wanted.renamed.get("entities") in fields else named(fields, *TAG_NAMES)
    given = _listed(fields, name) if name else []
    spans: Iterator[tuple[int, int, str]] | None
    if not name or (not wanted.gold and given and not isinstance(given[0], list) and not _names(given, name, wanted)):
        spans = None
    elif name == named(fields, "ner") and all(isinstance(span, list) for span in given):
        spans = (_token_span(span, len(tokens)) for span in given)
    elif len(given) != len(tokens):
        raise GenError(f"it has {len(tokens)} tokens, and {len(given)} tags in {name!r}.")
    else:
        spans = tagged_spans(_tags(given, name, wanted))
    yield with_spans(fields, text, None if spans is None else entities_of(offsets, spans), wanted)


def _listed(fields: Fields, name: str) -> list[Any]:
    if not isinstance(value := from_cell(fields.get(name)), list):
        raise GenError(f"{name!r} is not a list.")
    return value


def _token_span(span: list[Any], tokens: int) -> tuple[int, int, str]:
    first, last, label = span
    if not 0 <= first <= last < tokens:
        raise GenError(f"the entity {span} lies outside its {tokens} tokens. Its last token is counted too, from 0.")
    return first, last + 1, label


def _names(given: Sequence[Any], field: str, wanted: Wanted) -> Sequence[str]:
    """Return the tag of each number, or nothing if they are unknown. If no tag is a number, only `O` is returned."""
    if not any(str(number_as_text(tag)).isdecimal() for tag in given):
        return ["O"]
    setting = wanted.source.config and wanted.source.config.tag_names
    return wanted.source.class_names.get(field) or setting or ()


def _tags(given: Sequence[Any], field: str, wanted: Wanted) -> list[str]:
    if not (names := _names(given, field, wanted)):
        raise AmbiguousFileError(
            f"{wanted.source.name}: the tags in {field!r} are numbers. Name them in their order, such as "
            "'ner.tags=[O, B-PER, I-PER]'."
        )
    tags = [str(number_as_text(tag)).strip() for tag in given]
    if beyond := [tag for tag in tags if tag.isdecimal() and int(tag) >= len(names)]:
        raise GenError(f"the tag {beyond[0]} has no name: there are {len(names)}, counted from 0. Check ner.tags.")
    tags = [names[int(tag)] if tag.isdecimal() else tag for tag in tags]
    if wrong := [tag for tag in tags if not tag or tag.lstrip("-").isdecimal() or tag in ("None", "True", "False")]:
        raise GenError(f"{wrong[0]!r} is no tag such as O, B-PER or I-PER.")
    # Few-NERD and others have the label alone, which is IOB1 without its I.
    return [tag if TAG.fullmatch(tag) else f"I-{tag}" for tag in tags]


def _is_one_token(fields: Fields, wanted: Wanted) -> bool:
    word = named(fields, *_TOKEN_NAMES)
    return (
        bool(word and named(fields, *_SENTENCE_NAMES))
        and wanted.text not in fields
        and not isinstance(from_cell(fields[word or ""]), list)
    )


def _from_rows(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    sentence = named(records[0], *_SENTENCE_NAMES)
    word = named(records[0], *_TOKEN_NAMES)
    tag = named(records[0], *TAG_NAMES)
    text, offsets = joined([str(number_as_text(row[word or ""]) or "").strip(" ") or " " for row in records])
    entities = entities_of(offsets, tagged_spans(_tags([row[tag] for row in records], tag, wanted))) if tag else None
    yield with_spans({str(sentence): records[0][str(sentence)]}, text, entities, wanted)


TOKEN_LISTS = Layout("lists of tokens with their tags or spans", _holds_tokens, _from_lists)
TOKEN_ROWS = Layout(
    "one token in each row", _is_one_token, _from_rows, lambda row: row.get(named(row, *_SENTENCE_NAMES) or "")
)
