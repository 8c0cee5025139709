"""Infers what each column of a table holds, from its header and its values."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gen.linkage import japanese
from gen.linkage.columns import LONG_FIELD_LENGTH
from gen.linkage.normalisation import (
    MISSING,
    Kind,
    Value,
    as_amount,
    as_date,
    is_placeholder,
    normalised,
    plain_text,
    split_legal_form,
    writes_day_first,
)
from gen.utils.kanji import HAN

if TYPE_CHECKING:
    from nicknames import NickNamer

T = TypeVar("T")

_SAMPLE_SIZE = 300  # values of each column
_TESTED_VALUES = 100  # of those, for whether they look like one kind
_GENERATION = 30  # years
_MOST = 0.8
_MANY = 0.4
_MIN_VARIETY = 0.25  # distinct values for each value, in a column that tells rows apart


class Role(Enum):
    """What a column says about the identity of a row. This is finer than its kind."""

    NAME = auto()  # of the thing that a row is about, unless that is a person
    PERSON = auto()  # the name of the person that a row is about, or a part of it
    BIRTH = auto()
    IDENTIFIER = auto()
    VARIANT = auto()  # tells apart things of one name: a size, a serial number
    STREET = auto()
    REGION = auto()  # a part of an address that many share
    GEOCODE = auto()  # a coordinate that many share, and that so only stands for some town
    PHONE = auto()
    EMAIL = auto()
    ATTRIBUTE = auto()  # any other short value
    DESCRIPTION = auto()  # a long text or a list, which is never written twice alike


class Profile(NamedTuple):
    """How the values of a column are read and weighed."""

    kind: Kind
    role: Role
    day_first: bool = False
    dummies: tuple[str, ...] = ()  # values in standard form that this column uses as placeholders

    @property
    def is_name(self) -> bool:
        """Whether the column names the person or the thing that a row is about."""
        return self.role in (Role.NAME, Role.PERSON)

    def read(self, text: str) -> Value:
        """Return a value of the column in standard form."""
        value = normalised(text, self.kind, day_first=self.day_first)
        return MISSING if value.text in self.dummies else value


def _header(words: str, japanese_words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b|{japanese_words}")


# The first pattern that a header has gives its kind and role.
_HEADERS = [
    (_header(r"e ?mail|mail", "メール"), Kind.CODE, Role.EMAIL),
    (_header(r"(?:tele)?phone|tel|telefon[oe]?|mobile|fax", "電話|携帯|ファックス"), Kind.PHONE, Role.PHONE),
    (_header(r"birth ?(?:date|day|year)|of birth|dob|born|geburtsdatum", "生年|誕生日"), Kind.DATE, Role.BIRTH),
    (
        _header(
            r"serial|s n|vin|imei|isbn|size|colou?r|edition|version|variant|(?:model|part) ?(?:no|number)|mpn|branch",
            "製造番号|シリアル|型番|品番|サイズ|^色$|カラー|支店|枝番",
        ),
        Kind.CODE,
        Role.VARIANT,
    ),
    (_header(r"flat|apt|apartment|room|suite|floor", "部屋|号室|^階"), Kind.CODE, Role.VARIANT),
    (
        _header(
            r"city|town|suburb|state|county|province|region|country|prefecture|place|zip|zipcode|post(?:al)? ?code|plz",
            "都道府県|市区町村|郵便番号|〒",
        ),
        Kind.ADDRESS,
        Role.REGION,
    ),
    (_header(r"lat|latitude|lng|lon|longitude", "緯度|経度"), Kind.ADDRESS, Role.GEOCODE),
    (
        _header(r"addr(?:ess?e?)?|street|strasse|house (?:no|number)|building", "住所|所在地|番地|建物"),
        Kind.ADDRESS,
        Role.STREET,
    ),
    (
        _header(
            r"(?:given|first|fore|middle|last|sur|family|full|nick|f|l|vor|nach) ?name|given|family|^first$|^last$"
            r"|^person(?: name)?$|pr[eé]nom|apellidos?",
            "氏名|姓|^名$|^セイ$|^メイ$",
        ),
        Kind.PERSON,
        Role.PERSON,
    ),
    (_header(r"date|year|month|time|timestamp|datum|at$", "日付|年月|日時|年度|日$"), Kind.DATE, Role.ATTRIBUTE),
    (
        _header(r"price|amount|total|cost|balance|salary|qty|quantity|weight|age", "金額|価格|単価|数量|合計|年齢"),
        Kind.AMOUNT,
        Role.ATTRIBUTE,
    ),
    (_header(r"id|no|number|code|key|ssn|sku|ean|upc|gtin|ref|url", "番号|コード"), Kind.CODE, Role.IDENTIFIER),
    (_header(r"authors?|coauthors?|tags|keywords|genres|categories", "著者|タグ"), Kind.LIST, Role.DESCRIPTION),
    (
        _header(
            r"company|firm|firma|organi[sz]ation|org|employer|vendor|supplier|manufacturer",
            "会社|社名|法人|企業|商号|団体|取引先",
        ),
        Kind.ORGANISATION,
        Role.ATTRIBUTE,
    ),
]
_NAME_HEADER = _header(r"name|title|product|item|nom|nombre|titel", "名|タイトル|件名")
_READING_HEADER = _header(r"kana|furigana|yomi|reading", "カナ|かな|ガナ|がな|ヨミ|よみ|読み")
_WHOLE_NAME_HEADER = _header(r"full ?name", "氏名|姓名")
_HEADER_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[^A-Za-zÀ-ÿ])|[\W_]+")

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_PHONE = re.compile(
    r"(?=(?:\D*\d){7})(?:\+\d[\d ()./-]+|\(?\d{2,5}\)?(?:[ /-]+\d{2,4}){1,2}[ -]\d{3,4}|\d{3}[ -]\d{4})"
)
_STREET = re.compile(
    r"(?=.*\d).*\b(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|place|court|close|boulevard|blvd|flat|apt)\b"
    r"|.*(?:strasse|str\.|weg|straat) \d"
)
_CODE = re.compile(r"(?=\D*\d)[a-z0-9._/#-]{4,}")
_LONG_NUMBER = re.compile(r"\d{5,}")
_LIST = re.compile(r"\[.*\]|.*\w ?(?:[;|]|\*\*) ?\w.*")
_DEFAULT_ROLES = {
    Kind.PERSON: Role.PERSON,
    Kind.ADDRESS: Role.STREET,
    Kind.PHONE: Role.PHONE,
    Kind.CODE: Role.IDENTIFIER,
    Kind.LIST: Role.DESCRIPTION,
}


def sample_of(items: Sequence[T], size: int = _SAMPLE_SIZE) -> Sequence[T]:
    """Return up to `size` items, spread evenly."""
    return items[:: len(items) // size + 1]


def infer_profiles(columns: Mapping[str, Sequence[str]], kinds: Mapping[str, Kind] | None = None) -> dict[str, Profile]:
    """Infer the kind and the role of each column.

    Args:
        columns: Some values of each column, under its header.
        kinds: The kinds that the user has set.

    Returns:
        The profile of each column.

    Example:
        >>> profiles = infer_profiles({"取引先": ["㈱高橋"], "a": ["30 Jun 1975"], "b": ["0113 496 0101"]})
        >>> [str(profile.kind) for profile in profiles.values()]
        ['organisation', 'date', 'phone']
    """
    kinds = kinds or {}
    headers = {name: _header_words(name) for name in columns}
    samples = {
        name: list(map(plain_text, sample_of([text for text in texts if not is_placeholder(text)])))
        for name, texts in columns.items()
    }
    profiles = {name: _profile(headers[name], samples[name], kinds.get(name)) for name in columns}
    return _with_subject(profiles, headers, samples, kinds)


def tells_variants_apart(header: str) -> bool:
    """Return whether a header names something like a serial number, which belongs to the thing and not to its row."""
    return _by_header(_header_words(header))[1] is Role.VARIANT


def holds_readings(header: str) -> bool:
    """Return whether a header names the reading of a Japanese name."""
    words = _header_words(header)
    return bool(_READING_HEADER.search(words)) or words in ("セイ", "メイ")


def holds_whole_name(header: str) -> bool:
    """Return whether a header names a person's whole name, and not a part of it."""
    return bool(_WHOLE_NAME_HEADER.search(_header_words(header)))


def _header_words(name: str) -> str:
    return " ".join(_HEADER_BREAK.sub(" ", unicodedata.normalize("NFKC", name)).casefold().split())


def _by_header(header: str) -> tuple[Kind, Role]:
    found = ((kind, role) for pattern, kind, role in _HEADERS if pattern.search(header))
    return next(found, (Kind.TEXT, Role.ATTRIBUTE))


def _profile(header: str, values: Sequence[str], given: Kind | None) -> Profile:
    kind, role = _by_header(header)
    if kind is Kind.TEXT or not _fits(kind, values):
        kind, role = _by_values(values)
    if given and given is not kind:
        kind = given
        role = _DEFAULT_ROLES.get(kind, Role.ATTRIBUTE)
    is_varied = len(set(values)) >= _MIN_VARIETY * len(values)
    if role is Role.IDENTIFIER and not is_varied:
        role = Role.ATTRIBUTE
    if role is Role.GEOCODE and is_varied:
        role = Role.STREET
    if values and fmean(map(len, values)) > LONG_FIELD_LENGTH:
        role = Role.DESCRIPTION
    return Profile(kind, role, writes_day_first(values))


def _fraction(test: Callable[[str], object], values: Sequence[str]) -> float:
    return sum(bool(test(value)) for value in values) / max(len(values), 1)


def _fits(kind: Kind, values: Sequence[str]) -> bool:
    """Return whether the values can be of the kind that their header suggests."""
    if not values or kind not in (Kind.DATE, Kind.PHONE, Kind.AMOUNT):
        return True
    return _fraction(re.compile(r"[\d一二三四五六七八九十]").search, values) >= _MANY


def _by_values(values: Sequence[str]) -> tuple[Kind, Role]:
    tests: list[tuple[Callable[[str], object], float, Kind]] = [
        (as_date, _MOST, Kind.DATE),
        (_PHONE.fullmatch, _MOST, Kind.PHONE),
        (_LONG_NUMBER.fullmatch, _MOST, Kind.CODE),
        (as_amount, _MOST, Kind.AMOUNT),
        (_CODE.fullmatch, _MOST, Kind.CODE),
        (lambda value: _STREET.match(value) or japanese.ADDRESS.search(value), _MANY, Kind.ADDRESS),
        (lambda value: split_legal_form(value, shortest=3).qualifier, _MANY / 2, Kind.ORGANISATION),
        (_LIST.fullmatch, _MANY, Kind.LIST),
        (_is_person_name, _MANY, Kind.PERSON),
    ]
    if _fraction(_EMAIL.fullmatch, values) >= _MOST:
        return Kind.CODE, Role.EMAIL
    short = [value[: 2 * LONG_FIELD_LENGTH] for value in sample_of(values, _TESTED_VALUES)]
    kind = next((kind for test, least, kind in tests if _fraction(test, short) >= least), Kind.TEXT)
    if kind is Kind.LIST and _fraction(_is_prose, short) >= _MANY:
        kind = Kind.TEXT
    return kind, Role.ATTRIBUTE if kind is Kind.PERSON else _DEFAULT_ROLES.get(kind, Role.ATTRIBUTE)


def _is_prose(value: str) -> bool:
    """Return whether the parts between a value's separators are too long for the items of a list."""
    return max(len(part.split()) for part in re.split(r"[;|,]|\*\*", value)) > 8


def _is_person_name(value: str) -> bool:
    if HAN.search(value):
        return len(value) <= 8 and japanese.is_person_name(value)
    words = value.replace(",", " ").split()
    return 0 < len(words) <= 3 and all(word.strip(".").isalpha() for word in words) and _is_given_name(words[0])


def _is_given_name(word: str) -> bool:
    return bool(nicknames().nicknames_of(word) or nicknames().canonicals_of(word))


@cache
def nicknames() -> "NickNamer":
    """Return the table of English given names and their short forms."""
    from nicknames import NickNamer

    return NickNamer()


def _with_subject(
    profiles: Mapping[str, Profile],
    headers: Mapping[str, str],
    samples: Mapping[str, Sequence[str]],
    kinds: Mapping[str, Kind],
) -> dict[str, Profile]:
    """Give the role of a name to the columns that name what a row is about, and to their readings."""
    found = dict(profiles)
    readings = [name for name in found if _READING_HEADER.search(headers[name])]
    subject = next((name for name in found if found[name].role is Role.PERSON), None)
    if subject is None:
        subject = _name_column(found, headers, samples)
        if subject is None:
            return found
        has_birth_date = any(profile.role is Role.BIRTH for profile in found.values())
        kind = found[subject].kind
        if kind is Kind.TEXT and has_birth_date and subject not in kinds:
            kind = Kind.PERSON
        found[subject] = found[subject]._replace(kind=kind, role=Role.PERSON if kind is Kind.PERSON else Role.NAME)
    dates = [name for name in found if found[name].kind is Kind.DATE]
    if found[subject].role is Role.PERSON and len(dates) == 1 and _span_generations(samples[dates[0]]):
        found[dates[0]] = found[dates[0]]._replace(role=Role.BIRTH)
    for name in readings:
        if found[name].role is Role.ATTRIBUTE and name not in kinds:
            found[name] = found[subject]
    return found


def _span_generations(values: Sequence[str]) -> bool:
    """Return whether some dates lie as far apart as people's birth dates do."""
    years = sorted(int(date[:4]) for date in map(as_date, values) if date)
    return bool(years) and years[-1 - len(years) // 10] - years[len(years) // 10] >= _GENERATION


def _name_column(
    profiles: Mapping[str, Profile], headers: Mapping[str, str], samples: Mapping[str, Sequence[str]]
) -> str | None:
    """Return the first column that has the header of a name, or else the first with varied short texts."""
    if len(profiles) == 1:
        return next(iter(profiles))
    texts = [name for name, profile in profiles.items() if profile.kind in (Kind.TEXT, Kind.PERSON, Kind.ORGANISATION)]
    texts = [name for name in texts if not _READING_HEADER.search(headers[name])] or texts
    variety = {name: len(set(samples[name])) for name in texts}
    short = [name for name in texts if profiles[name].role is Role.ATTRIBUTE]
    most = max((variety[name] for name in short), default=0)
    named = [name for name in texts if _NAME_HEADER.search(headers[name]) and 4 * variety[name] >= most]
    streets = [len(set(samples[name])) for name in profiles if profiles[name].role is Role.STREET]
    varied = [name for name in short if 2 * variety[name] >= most and 8 * variety[name] >= max(streets, default=0)]
    people = [name for name in short[:1] if profiles[name].kind is Kind.PERSON]
    return next(iter(named or people or varied), None)
