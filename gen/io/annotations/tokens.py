"""Tokens with tags, as one text with entities. Also the layouts in which a record holds tokens."""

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
_OPENS, _CLOSES = "BSU", "ESLU"
_UNSPACED, _SPACED = regex.compile(UNSPACED, regex.V1), regex.compile(SPACED, regex.V1)
_TOKENS_NAMES = ("tokens", "tokenized_text", "words")
_SENTENCE_NAMES = ("sentence_id", "sentence_#", "sent_id", "sentence_idx", "sentence")
_TOKEN_NAMES = ("word", "token", "words", "tokens")


def tagged_spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """The entities of IOB1, BIO, BIOES, BMES or BILOU tags. In each, an entity goes on until a tag says otherwise.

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
    """The text of some tokens, and the place of each. It is the given one if that holds just these tokens.

    >>> joined(["New", "York", "に", "行く"])[0], joined(["to", "東京", "by", "air"])[0], joined(list("한 국어"))[0]
    ('New Yorkに行く', 'to 東京 by air', '한 국어')
    """
    if text is not None and (places := _places_in(text, tokens)) is not None:
        return text, places
    words = sum(len(token) > 1 and bool(_SPACED.match(token)) for token in tokens)
    is_unspaced = sum(bool(_UNSPACED.search(token)) for token in tokens) >= max(words, 1)
    is_by_letter = " " in tokens and all(len(token) == 1 for token in tokens)
    parts, places, size = list[str](), [], 0
    for before, token in pairwise([" ", *tokens]):
        are_words = bool(_SPACED.match(before[-1:]) and _SPACED.match(token)) and len(before + token) > 2
        has_gap = before.strip() and token.strip() and not is_by_letter and (are_words or not is_unspaced)
        parts.append(f" {token}" if has_gap else token)
        size += len(parts[-1])
        places.append((size - len(token), size))
    return "".join(parts), places


def _places_in(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
    places, end = [], 0
    for token in map(str.strip, tokens):
        if (start := text.find(token, end)) < 0 or text[end:start].strip():
            return None
        places.append((start, end := start + len(token)))
    return None if text[end:].strip() else places


def entities_of(places: Sequence[tuple[int, int]], spans: Iterator[tuple[int, int, str]]) -> list[Entity]:
    return [{"start": places[first][0], "end": places[stop - 1][1], "label": label} for first, stop, label in spans]


def _holds_tokens(fields: Fields, wanted: Wanted) -> bool:
    tokens = from_cell(fields.get(named(fields, *_TOKENS_NAMES) or ""))
    if not (isinstance(tokens, list) and all(isinstance(each, str) for each in tokens)):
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
    tokens = [str(number_as_text(each)) for each in _listed(fields, named(fields, *_TOKENS_NAMES) or "tokens")]
    text, places = joined(tokens, fields.get(wanted.text))
    name = wanted.renamed.get("entities") if wanted.renamed.get("entities") in fields else named(fields, *TAG_NAMES)
    given = _listed(fields, name) if name else []
    spans: Iterator[tuple[int, int, str]] | None
    if not name or (not wanted.gold and given and not isinstance(given[0], list) and not _names(given, name, wanted)):
        spans = None
    elif name == named(fields, "ner") and all(isinstance(each, list) for each in given):
        spans = (_token_span(each, len(tokens)) for each in given)
    elif len(given) != len(tokens):
        raise GenError(f"it has {len(tokens)} tokens, and {len(given)} tags in {name!r}.")
    else:
        spans = tagged_spans(_tags(given, name, wanted))
    yield with_spans(fields, text, None if spans is None else entities_of(places, spans), wanted)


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
    """The tag that each number stands for. Tags that are not numbers stand for themselves."""
    if not any(str(number_as_text(each)).isdecimal() for each in given):
        return ["O"]
    setting = wanted.source.config and wanted.source.config.tag_names
    return wanted.source.class_names.get(field) or setting or ()


def _tags(given: Sequence[Any], field: str, wanted: Wanted) -> list[str]:
    if not (names := _names(given, field, wanted)):
        raise AmbiguousFileError(
            f"{wanted.source.name}: the tags in {field!r} are numbers. Name them in their order, such as "
            "'ner.tags=[O, B-PER, I-PER]'."
        )
    tags = [str(number_as_text(each)).strip() for each in given]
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
    sentence, word, tag = (named(records[0], *each) for each in (_SENTENCE_NAMES, _TOKEN_NAMES, TAG_NAMES))
    text, places = joined([str(number_as_text(each[word or ""]) or "").strip(" ") or " " for each in records])
    entities = entities_of(places, tagged_spans(_tags([each[tag] for each in records], tag, wanted))) if tag else None
    yield with_spans({str(sentence): records[0][str(sentence)]}, text, entities, wanted)


TOKEN_LISTS = Layout("lists of tokens with their tags or spans", _holds_tokens, _from_lists)
TOKEN_ROWS = Layout(
    "one token in each row", _is_one_token, _from_rows, lambda row: row.get(named(row, *_SENTENCE_NAMES) or "")
)
