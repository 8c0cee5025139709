"""Chooses the columns that a job compares, pairs those of two tables, and infers their kinds."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gen.errors import GenError, suggest
from gen.io.entries import is_row_id
from gen.linkage.columns import MAX_FIELDS, field_texts
from gen.linkage.kinds import Profile, Role, infer_profiles, sample_of, tells_variants_apart
from gen.linkage.normalisation import Kind
from gen.workflows.dedupe.table import TableColumns, TableRows
from templates.text.tokens import one_line

_ID_NAME = re.compile(r"(?i:.*[ _.-](id|key|no)|.*(番号|コード))|.*[a-z](Id|ID)|.*[^\x00-\x7f]ID")
_RANDOM_ID = re.compile(r"[0-9a-f-]{20,}", re.IGNORECASE)
_MIN_SERIAL_ROWS = 10  # in fewer rows, ages or sizes may run from 1 by chance
_SAMPLED_ROWS = 3000
_PAIRED_ROLES = (Role.NAME, Role.PERSON, Role.BIRTH, Role.STREET, Role.PHONE, Role.EMAIL)


@dataclass(frozen=True)
class DedupeOptions:
    """The options of `gen dedupe` that decide its result. A field may be written `A=B` for two tables."""

    fields: Sequence[str] = ()
    same: Sequence[str] = ()
    candidates: int | None = None
    one_to_one: bool = False
    differ: Sequence[str] = ()
    may_differ: Sequence[str] = ()
    kinds: Sequence[str] = ()  # each is FIELD=KIND

    def names(self) -> list[str]:
        """Return every text that may be the name of a column."""
        given = [*self.fields, *self.same, *self.differ, *self.may_differ]
        return list(dict.fromkeys([*given, *(name for text in given for name in text.split("="))]))


class Selection(NamedTuple):
    """What a job does with the columns of its tables. A field has the name that it has in the first table."""

    tables: list[TableColumns]
    ids: list[str]  # the columns that are left out
    may_differ: list[str]
    profiles: dict[str, Profile]


def select_columns(tables: Sequence[TableRows], options: DedupeOptions, trained_on: Sequence[str] | None) -> Selection:
    """Decide how the columns of one table, or of two, are used.

    Args:
        tables: The table, and the other table if there is one.
        options: What the user has asked for.
        trained_on: The fields that a run was trained on, or None if the job has no run.

    Returns:
        The columns of each table, and the profile of each field.

    Raises:
        GenError: An option names a column that is not there, or there are too many fields.
    """
    sources: dict[str, str] = {}
    fields = _resolved(tables, options.fields, "--field", sources)
    same = _resolved(tables, options.same, "--same", sources)
    differ = _resolved(tables, options.differ, "--differ", sources)
    may_differ = _resolved(tables[:1], options.may_differ, "--may-differ", {})
    if both := [name for name in differ if name in may_differ]:
        raise GenError(f"--differ and --may-differ both name {both[0]!r}. Leave out one of them.")
    _check_width(tables, fields, same)

    kept = [*(trained_on or ()), *same, *sources.values(), *(differ if trained_on is None else ())]
    ids = [] if fields else _id_fields(tables, kept)
    columns = []
    for table, own_sources in zip(tables, ({}, sources), strict=False):
        names = {source: name for name, source in own_sources.items()}
        skipped = {*ids, *(name for name in own_sources if name not in names)}
        own = fields or [names.get(name, name) for name in table.own_names() if name not in skipped]
        columns.append(_with_plain_names(TableColumns(own, same, differ, own_sources)))
    if tables[0].records and not columns[0].fields:
        raise GenError(f"{tables[0].records[0].place}: the table has only ids. Name what to compare with --field.")

    kinds = _kinds(options.kinds, [name for own in columns for name in (*own.fields, *differ)])
    if len(tables) == 2 and (trained_on is None or all(len(own.fields) == 1 for own in columns)):
        columns[1] = _paired(tables, columns, kinds)
    return Selection(columns, ids, list(map(one_line, may_differ)), _profiles(tables, columns, kinds))


def _resolved(tables: Sequence[TableRows], given: Sequence[str], option: str, sources: dict[str, str]) -> list[str]:
    """Return the first table's names for the values of an option, and add the second's other names to `sources`."""
    names = []
    for text in given:
        name, _, source = (text, "", "") if text in tables[0].name_set else text.partition("=")
        if source and len(tables) == 1:
            raise GenError(f"{option} {text} pairs the columns of two tables. Add --against FILE, or name one column.")
        if source:
            sources[name] = source
        tables[0].require(name, option)
        if len(tables) == 2:
            hint = f" If this table has another name for it, write {option} {name}=NAME."
            tables[1].require(sources.get(name, name), option, hint)
        names.append(name)
    return list(dict.fromkeys(names))


def _with_plain_names(columns: TableColumns) -> TableColumns:
    """Return the columns with each field named on one line, as an entry has it. A header may have several."""
    groups = (columns.fields, columns.same, columns.differ)
    sources = {one_line(name): columns.sources.get(name, name) for group in groups for name in group}
    fields, same, differ = (list(map(one_line, group)) for group in groups)
    return TableColumns(fields, same, differ, {name: source for name, source in sources.items() if name != source})


def _kinds(given: Sequence[str], fields: Collection[str]) -> dict[str, Kind]:
    kinds = {}
    for text in given:
        name, _, kind = one_line(text).rpartition("=")
        kind = kind.replace("organization", Kind.ORGANISATION)
        if not name or kind not in list(Kind):
            raise GenError(f"--kind {text}: write FIELD=KIND, where the kind is one of {', '.join(Kind)}.")
        if fields and name not in fields:
            raise GenError(f"--kind {text}: no field {name!r} is compared; {suggest(name, list(fields))}")
        kinds[name] = Kind(kind)
    return kinds


def _check_width(tables: Sequence[TableRows], fields: Sequence[str], same: Sequence[str]) -> None:
    """Refuse a job with too many fields to compare. A field that only one of two tables has does not count."""
    shared = set.intersection(*(set(table.own_names()) for table in tables))
    compared = set(fields) or {name for name in shared if not is_row_id(name)}
    count = len(compared - set(same))
    if count > MAX_FIELDS and tables[0].records:
        raise GenError(
            f"{tables[0].records[0].place}: there are {count:,} fields to compare, and the limit is {MAX_FIELDS}. "
            "Name the fields that identify a row, such as its name and address, with --field."
        )


def _profiles(
    tables: Sequence[TableRows], columns: Sequence[TableColumns], kinds: Mapping[str, Kind]
) -> dict[str, Profile]:
    """Infer the profile of each field from a sample of the rows. The fields that both tables have come first."""
    records = [
        own.as_record(own.entry_of(record, own.sources))
        for table, own in zip(tables, columns, strict=True)
        for record in sample_of(table.records, _SAMPLED_ROWS)
    ]
    shared = [name for name in columns[0].fields if name in columns[-1].fields]
    names = [*shared, *(name for own in columns for name in own.fields), *(name for row in records for name in row)]
    names = list(dict.fromkeys(names))
    same = set(columns[0].same)
    profiles = infer_profiles({name: field_texts(records, name) for name in names if name not in same}, kinds)
    return infer_profiles({name: field_texts(records, name) for name in names if name in same}, kinds) | profiles


def _paired(tables: Sequence[TableRows], columns: Sequence[TableColumns], kinds: Mapping[str, Kind]) -> TableColumns:
    """Return the second table's columns, with the first table's names for those that plainly hold the same."""
    first, second = columns
    pairs = [(first.fields[0], second.fields[0])] if len(first.fields) == len(second.fields) == 1 else []
    if not pairs and set(first.fields) - set(second.fields) and set(second.fields) - set(first.fields):
        profiles = [_profiles([table], [own], kinds) for table, own in zip(tables, columns, strict=True)]
        for role in _PAIRED_ROLES:
            ours, theirs = ([name for name in found if found[name].role is role] for found in profiles)
            is_plain = len(ours) == len(theirs) == 1 or (role is Role.NAME and ours and theirs)
            if is_plain and ours[0] not in second.fields and theirs[0] not in first.fields:
                pairs.append((ours[0], theirs[0]))
    names = {theirs: ours for ours, theirs in pairs if theirs != ours}
    sources = {**second.sources, **{ours: second.sources.get(theirs, theirs) for theirs, ours in names.items()}}
    return second._replace(fields=[names.get(name, name) for name in second.fields], sources=sources)


def _id_fields(tables: Sequence[TableRows], kept: Collection[str]) -> list[str]:
    """Return the columns that only number the rows, judging by their names and their values."""
    names = dict.fromkeys(name for table in tables for name in table.own_names() if name not in kept)
    ids = [name for name in names if is_row_id(name) or _numbers_rows(name, tables)]
    if all(set(table.own_names()) - set(ids) for table in tables if table.records):
        return ids
    return [name for name in ids if is_row_id(name)]  # a table of nothing but codes is compared by them


def _numbers_rows(name: str, tables: Sequence[TableRows]) -> bool:
    """Return whether no two rows share a value of a column, which also counts the rows or is named like an id."""
    if tells_variants_apart(name):
        return False
    own = [table for table in tables if name in table.name_set]
    if not all(_are_unique(table.texts(name, _SAMPLED_ROWS)) for table in own):  # quick, and usually enough
        return False
    columns = [table.texts(name) for table in own]
    if not all(map(_are_unique, columns)):
        return False
    texts = [text for column in columns for text in column]
    if _are_unique(texts) and (_ID_NAME.fullmatch(name) or all(map(_RANDOM_ID.fullmatch, texts))):
        return True
    return all(map(_are_serial, columns))


def _are_unique(texts: Sequence[str]) -> bool:
    return all(texts) and len(set(texts)) == len(texts)


def _are_serial(texts: Sequence[str]) -> bool:
    if len(texts) < _MIN_SERIAL_ROWS or not all(text.isdecimal() and len(text) < 19 for text in texts):
        return False
    numbers = list(map(int, texts))
    return max(numbers) - min(numbers) < 2 * len(numbers)
