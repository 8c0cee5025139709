"""Chooses the columns that a job compares, pairs those of two tables, and infers their kinds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gen.errors import GenError, suggest
from gen.io.entries import is_row_id
from gen.linkage.columns import MAX_FIELDS, field_texts
from gen.linkage.dummies import with_dummies
from gen.linkage.kinds import Profile, Role, holds_readings, holds_whole_name, infer_profiles, sample_of
from gen.linkage.normalisation import Kind
from gen.workflows.dedupe.ids import numbers_rows
from gen.workflows.dedupe.table import JOINER, TableColumns, TableRows
from templates.text.tokens import one_line

_SAMPLED_ROWS = 3000
_PAIRED_ROLES = (Role.NAME, Role.PERSON, Role.BIRTH, Role.STREET, Role.PHONE, Role.EMAIL)


@dataclass(frozen=True)
class DedupeOptions:
    """Holds the options of `gen dedupe` that decide its result. A field may be written `A=B` for two tables."""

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
        sides = [name for text in given for name in text.split("=")]
        return list(dict.fromkeys([*given, *sides, *(part for name in sides for part in name.split(JOINER))]))


class Selection(NamedTuple):
    """Says how a job uses the columns of its tables. A field has the name that it has in the first table."""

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
        columns.append(_with_parts(table, _with_plain_names(TableColumns(own, same, differ, own_sources))))
    if tables[0].records and not columns[0].fields:
        raise GenError(f"{tables[0].records[0].place}: the table has only ids. Name what to compare with --field.")

    kinds = _kinds(options.kinds, [name for own in columns for name in (*own.fields, *differ)])
    if len(tables) == 2 and (trained_on is None or all(len(own.fields) == 1 for own in columns)):
        if trained_on is None and not fields:
            columns, joined = _with_names_joined(tables, columns, kinds)
            kinds = dict.fromkeys(joined, Kind.PERSON) | kinds
        columns[1] = _paired(tables, columns, kinds)
    wholes = {part: name for name, parts in columns[0].parts.items() for part in parts}
    may_differ = [one_line(wholes.get(name, name)) for name in may_differ]
    profiles = _profiles(tables, columns, kinds)
    if trained_on is None:
        profiles = with_dummies(profiles, _sampled_records(tables, columns))
    return Selection(columns, ids, may_differ, profiles)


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


def _with_parts(table: TableRows, columns: TableColumns) -> TableColumns:
    """Return the columns with the parts of each field that is written `A+B`."""
    names = (*columns.fields, *columns.same, *columns.differ)
    parts = {name: own for name in names if (own := table.parts_of(columns.sources.get(name, name)))}
    return columns._replace(parts=parts)


def _with_names_joined(
    tables: Sequence[TableRows], columns: Sequence[TableColumns], kinds: Mapping[str, Kind]
) -> tuple[list[TableColumns], list[str]]:
    """Join the parts of a person's name where two tables split it in different ways, and pair the results.

    Returns:
        The columns of each table, and the fields that hold the whole names.
    """
    found = list(columns)
    joined: list[str] = []
    if set(columns[0].fields) == set(columns[1].fields):
        return found, joined
    profiles = [_profiles([table], [own], kinds) for table, own in zip(tables, columns, strict=True)]
    for readings in (False, True):
        groups = [
            _name_columns(own, profile, readings=readings) for own, profile in zip(columns, profiles, strict=True)
        ]
        ours, theirs = map(set, groups)
        if ours <= theirs or theirs <= ours or len(ours) == len(theirs) == 1:
            continue
        groups = [list(filter(holds_whole_name, group))[:1] or group for group in groups]
        name = JOINER.join(groups[0])
        if name in columns[1].fields and name not in groups[1]:
            continue
        found = [_joined(own, name, group) for own, group in zip(found, groups, strict=True)]
        joined.append(name)
    return found, joined


def _name_columns(columns: TableColumns, profiles: Mapping[str, Profile], *, readings: bool) -> list[str]:
    """Return the fields that may hold a person's name or a part of it, or else those that hold their readings."""
    return [
        name
        for name in columns.fields
        if name in profiles
        and name not in (*columns.same, *columns.differ)
        and holds_readings(name) == readings
        and (profiles[name].role is Role.PERSON or (profiles[name].role, profiles[name].kind) == (Role.NAME, Kind.TEXT))
    ]


def _joined(columns: TableColumns, name: str, group: Sequence[str]) -> TableColumns:
    """Return the columns with one field in the place of a group of fields."""
    fields = list(dict.fromkeys(name if field in group else field for field in columns.fields))
    parts = [columns.sources.get(field, field) for field in group]
    sources = {field: source for field, source in columns.sources.items() if field not in group}
    if (source := JOINER.join(parts)) != name:
        sources[name] = source
    all_parts = {**columns.parts, name: parts} if len(parts) > 1 else columns.parts
    return columns._replace(fields=fields, sources=sources, parts=all_parts)


def _kinds(given: Sequence[str], fields: Collection[str]) -> dict[str, Kind]:
    """Parse the values of `--kind`."""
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


def _sampled_records(tables: Sequence[TableRows], columns: Sequence[TableColumns]) -> list[dict[str, str]]:
    return [
        own.as_record(own.entry_of(record, own.sources))
        for table, own in zip(tables, columns, strict=True)
        for record in sample_of(table.records, _SAMPLED_ROWS)
    ]


def _profiles(
    tables: Sequence[TableRows], columns: Sequence[TableColumns], kinds: Mapping[str, Kind]
) -> dict[str, Profile]:
    """Infer the profile of each field from a sample of the rows. The fields that both tables have come first."""
    records = _sampled_records(tables, columns)
    shared = [name for name in columns[0].fields if name in columns[-1].fields]
    names = [*shared, *(name for own in columns for name in own.fields), *(name for row in records for name in row)]
    names = list(dict.fromkeys(names))
    same = set(columns[0].same)
    profiles = infer_profiles({name: field_texts(records, name) for name in names if name not in same}, kinds)
    return infer_profiles({name: field_texts(records, name) for name in names if name in same}, kinds) | profiles


def _paired(tables: Sequence[TableRows], columns: Sequence[TableColumns], kinds: Mapping[str, Kind]) -> TableColumns:
    """Return the second table's columns. One that clearly corresponds to a column of the first gets that name."""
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
    ids = [
        name
        for name in names
        if is_row_id(name) or numbers_rows(name, [table.texts for table in tables if name in table.name_set])
    ]
    if all(set(table.own_names()) - set(ids) for table in tables if table.records):
        return ids
    return [name for name in ids if is_row_id(name)]  # a table of nothing but codes is compared by them
