"""Makes the rows of `--merged`: one for each cluster."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gen.io.encoders import with_added
from gen.linkage import japanese
from gen.linkage.kinds import Profile, Role, holds_readings
from gen.linkage.normalisation import Kind
from gen.utils.kanji import HAN
from gen.workflows.dedupe.previous import ClusterId
from gen.workflows.dedupe.table import Table, cell_text
from templates.text.tokens import one_line

_ANY_TEXT = Profile(Kind.TEXT, Role.ATTRIBUTE)


def merged_rows(
    table: Table, ids: Sequence[ClusterId], id_columns: Sequence[str], needs_review: Callable[[int], bool]
) -> Iterator[dict[str, Any]]:
    """Yield one row for each cluster, in the order of their first rows.

    Args:
        table: The table.
        ids: The cluster of each row.
        id_columns: The columns that were left out as ids. They get the values of the cluster's first row.
        needs_review: Tells whether a row needs review.
    """
    members = defaultdict[ClusterId, list[int]](list)
    for row, cluster in enumerate(ids):
        members[cluster].append(row)
    names = table.rows.own_names()
    id_field = table.rows.id_field
    first_only = {id_field, *id_columns}
    profiles = {name: table.profiles.get(one_line(name), _ANY_TEXT) for name in names}
    name_columns = {name for name in names if profiles[name].is_name}
    name_columns -= {name for name in names if holds_readings(name)}
    address = {name for name in names if profiles[name].role in (Role.STREET, Role.REGION, Role.GEOCODE)}
    street = next((name for name in names if profiles[name].role is Role.STREET), None)

    def chosen(name: str, cells: Sequence[Any]) -> Any:
        if name in first_only or len(cells) == 1:
            return cells[0]
        return best_value(cells, profiles[name], prefer_kanji=name in name_columns)

    for cluster, rows in members.items():
        records = [table.rows.records[row].fields for row in rows]
        at_street = _at_best_street(records, street, profiles[street]) if street else records
        values = {
            name: chosen(name, [record.get(name) for record in (at_street if name in address else records)])
            for name in names
        }
        member_ids = [record.get(id_field) for record in records] if id_field else rows
        yield with_added(
            values, {"cluster": cluster, "members": member_ids, "needs_review": any(map(needs_review, rows))}
        )


def _at_best_street(records: Sequence[Mapping[str, Any]], column: str, profile: Profile) -> Sequence[Mapping[str, Any]]:
    """Return the rows whose street is the chosen one or is empty, so that the merged address is not a mix of two."""
    if len(records) == 1:
        return records
    cells = [record.get(column) for record in records]
    best = profile.read(cell_text(best_value(cells, profile))).text
    streets = [profile.read(cell_text(cell)).text for cell in cells]
    return [record for record, street in zip(records, streets, strict=True) if street in (best, "")]


def best_value(values: Sequence[Any], profile: Profile = _ANY_TEXT, *, prefer_kanji: bool = False) -> Any:
    """Return the most frequent value that is not missing, in its most frequent spelling.

    Args:
        values: The cells of a cluster in one column. They are counted in standard form. A tie goes to the longest,
            and then to the first.
        profile: The profile of the column.
        prefer_kanji: Whether a value in kana is only a reading, if another has kanji.

    >>> best_value(["N/A", "N/A", "Zeta Labs", "Zeta Laboratories"]), best_value(["Acme", "Acmee", "ACME"])
    ('Zeta Laboratories', 'Acme')
    """
    texts = list(map(cell_text, values))
    spellings = Counter(texts)
    if len(spellings) == 1:
        return values[0]
    standard = {text: form for text in spellings if (form := profile.read(text).text)}
    if prefer_kanji:
        standard = _without_readings(standard)
    counts = Counter(standard[text] for text in texts if text in standard)
    best = max(standard, key=lambda text: (counts[standard[text]], spellings[text], len(text)), default=texts[0])
    return values[texts.index(best)]


def _without_readings(standard: Mapping[str, str]) -> dict[str, str]:
    """Leave out each spelling that sounds like one with more kanji. `standard` has their standard forms."""
    kanji = {form: len(HAN.findall(form)) for form in standard.values()}
    fullest = max(kanji, key=kanji.__getitem__, default="")

    def is_reading(form: str) -> bool:
        if kanji[form] == kanji[fullest] or not japanese.KANA.search(form):
            return False
        return japanese.is_kana(form) or not set(japanese.readings(form)).isdisjoint(japanese.readings(fullest))

    return {text: form for text, form in standard.items() if not is_reading(form)}
