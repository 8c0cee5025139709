"""Writes a value in the standard form of its kind, so that two spellings of it become equal."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import regex

from gen.linkage import japanese
from retrieval.grounding.numerals import kanji_value


class Kind(StrEnum):
    """Says what the values of a column are."""

    PERSON = "person"
    ORGANISATION = "organisation"
    ADDRESS = "address"
    DATE = "date"
    PHONE = "phone"
    AMOUNT = "amount"
    CODE = "code"
    LIST = "list"
    TEXT = "text"


class Value(NamedTuple):
    """Holds a value in standard form. A missing value has an empty text."""

    text: str
    qualifier: str = ""  # a part that is often left out: a legal form, a prefecture, a currency or a unit


MISSING = Value("")

_PLACEHOLDER = re.compile(
    r"[\s\-‐–—―ー－_.?？*/・]*|[(\[<]?(?:#?n[/.]a\.?|nan?|nil|null|none|unknown|missing|undefined|tb[acd]|\\n|x{4,}"
    r"|not (?:available|applicable|known|given|provided|specified)|no (?:data|name|phone|e-?mail|address))[)\]>]?"
    r"|[(（]?(?:不明|不詳|なし|無し|未定|未入力|未設定|未登録|未記入|該当なし|非公開|ｎ／ａ)[)）]?"
    r"|(?=(?:\D*0){4})[0\-/ ()+]+|(?=(?:\D*9){7})[9\-/ ()+]+",
    re.IGNORECASE,
)
_PLACEHOLDER_DATES = ("0001-01-01", "1900-01-01", "9999-12-31")

_IGNORED = regex.compile(r"(?<=\p{Latin})\p{Mn}+|[\p{Variation_Selector}\p{Cf}]")
_DASH = regex.compile(r"[\p{Pd}−─━]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ı": "i", "’": "'"})
_JOINER = regex.compile(r"(?<=\w)(?:['・]|(?<!\d)[-/.]|[-/.](?!\d)|(?<=\d),(?=\d{3}(?!\d)))(?=\w)")
_WORD = regex.compile(r"(?:(?<!\S)-(?=\d))?\w+(?:(?<=\d)[-./:](?=\d)\w+)*(?:\++|#)?")
_SPACE_IN_JAPANESE = regex.compile(r"(?<=[\p{Han}\p{Katakana}ー]) | (?=[\p{Han}\p{Katakana}])")

_TITLE = re.compile(r"^(?:mrs?|ms|miss|mx|dr|prof|sir|herr|frau) (?=\S)")
_LEGAL_SYNONYMS = {
    "limited": "ltd",
    "incorporated": "inc",
    "corporation": "inc",
    "corp": "inc",
    "company": "",
    "co": "",
    "kk": "株式会社",
}
_SHORTEST_CLEAR_FORM = 3  # letters. In a column of any text, `AS` or `SE` may well be something else

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"(?:[ t]+(?P<time>\d\d?:\d\d.*))?"
_YEAR_FIRST = re.compile(rf"(\d{{4}}) ?[-/.年] ?(\d\d?) ?(?:[-/.月] ?(\d\d?)日?|月){_TIME}")
_COMPACT_DATE = re.compile(r"((?:1[89]|20)\d\d)(\d\d)(\d\d)")
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_TIME}")
_WITH_MONTH_NAME = re.compile(
    rf"(?:[a-z]+,? )?(?:\d\d?(?:st|nd|rd|th)?[ -]?{_MONTH}|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?)[ ,.-]*\d{{4}}{_TIME}"
)
_ERA_DATE = re.compile(r"(明治|大正|昭和|平成|令和|[mtshr]) ?(元|\d\d?)[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?")
_DATE_NUMERAL = re.compile("[〇一二三四五六七八九十千百]+(?=[年月日])")
_MIDNIGHT = re.compile(r"[0:.]+z?")

_AMOUNT = regex.compile(
    r"(?P<open>[-+(▲△]?) ?(?P<currency>\p{Sc}|[a-z]{3} )? ?(?P<sign>-?)"
    r"(?P<number>\.?\d(?:[\d,.' ]*\d)?(?:e[-+]?\d\d?)?|[\d,.〇一二三四五六七八九十百千万億兆]+)"
    r" ?(?P<unit>[\p{Sc}%]|\p{L}{1,4})?(?P<close>[-)]?)"
)
_DECIMAL_COMMA = re.compile(r"[\d.' ]*,(?:\d\d?|\d{4,})")
_CURRENCIES = {"円": "¥", "jpy": "¥", "yen": "¥", "usd": "$", "eur": "€", "gbp": "£"}
_MAX_SHORT_VALUE = 40  # characters of a date, an amount or a phone number


def is_placeholder(text: str) -> bool:
    """Return whether a cell only says that its value is not known.

    >>> list(map(is_placeholder, ["N/A", "-", "000-0000", "不明", "0", "Nancy"]))
    [True, True, True, True, False, False]
    """
    return len(text) <= _MAX_SHORT_VALUE and bool(_PLACEHOLDER.fullmatch(text))


def normalised(text: str, kind: Kind = Kind.TEXT, *, day_first: bool = False) -> Value:
    """Return a value in the standard form of its kind.

    A value that does not fit its kind is read as text. In text, a date, a Japanese address and a legal form are
    still recognised, so a column of mixed values loses little.

    Args:
        text: The value as it was written.
        kind: The kind of its column.
        day_first: Whether 03/04/2024 is in April.

    Returns:
        The value without case, width, accents and punctuation. Signs and groups of digits are kept.

    Example:
        >>> normalised("加藤鐵工㈱"), normalised("昭和50年6月30日").text, normalised("(1,200.50)", Kind.AMOUNT).text
        (Value(text='加藤鉄工', qualifier='株式会社'), '1975-06-30', '-1200.5')
    """
    if is_placeholder(text):
        return MISSING
    plain = plain_text(text)
    if plain.endswith(".0") and plain[:-2].isdecimal():  # as pandas writes a year or a postcode in a column with a gap
        plain = plain[:-2]
    if kind in (Kind.DATE, Kind.TEXT) and (date := as_date(plain, day_first=day_first, compact=kind is Kind.DATE)):
        return MISSING if date in _PLACEHOLDER_DATES else Value(date)
    value = _READERS.get(kind, _as_text)(plain) or _as_text(plain)
    return value if value.text else Value(text)


def plain_text(text: str) -> str:
    """Return a text without case, width, accents and variant characters. It keeps its punctuation."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()))
    text = _DASH.sub("-", text).translate(_PLAIN_LETTERS)
    return japanese.fold_script(text) if japanese.CJK.search(text) or "ー" in text else text


def _words(plain: str) -> str:
    if plain.isascii() and plain.replace(" ", "").isalnum():
        return " ".join(plain.split())
    text = " ".join(_WORD.findall(_JOINER.sub("", plain.replace("&", " and "))))
    return text if text.isascii() else _SPACE_IN_JAPANESE.sub("", text)


def _as_text(plain: str) -> Value:
    if not plain.isascii() and japanese.ADDRESS.search(plain):
        return _as_address(plain)
    return split_legal_form(plain, _SHORTEST_CLEAR_FORM)


def split_legal_form(plain: str, shortest: int = 0) -> Value:
    """Split a plain text into a name and its legal form. Latin forms of fewer than `shortest` letters are not seen."""
    form = ""
    if not plain.isascii():
        plain, form = japanese.split_legal_form(plain)
    words = _words(plain).split()
    while len(words) > 1 and words[-1] in _legal_forms():
        if len(words[-1]) < shortest and words[-1] != "co":
            break
        last = words.pop()
        form = form or _LEGAL_SYNONYMS.get(last, last)
        if words[-1] == "and" and len(words) > 1:
            words.pop()
    return Value(" ".join(words), form)


@cache
def _legal_forms() -> frozenset[str]:
    from cleanco.termdata import terms_by_type

    forms = {_words(term) for terms in terms_by_type.values() for term in terms}
    # These are ordinary words too, and tell products apart.
    return frozenset({form for form in forms if " " not in form} - {"unlimited", "private"} | _LEGAL_SYNONYMS.keys())


def _as_person(plain: str) -> Value:
    return Value(_TITLE.sub("", _as_text(plain).text if not plain.isascii() else _words(plain.replace("-", " "))))


def _as_address(plain: str) -> Value:
    if not japanese.CJK.search(plain):
        return Value(_words(plain))
    address, prefecture = japanese.split_prefecture(plain)
    return Value(_words(address), prefecture)


def _as_phone(plain: str) -> Value | None:
    """Return the national number without its leading zero, which a spreadsheet often drops."""
    if len(plain) > _MAX_SHORT_VALUE:
        return None
    if plain.lstrip("(").startswith("+"):
        import phonenumbers

        try:
            number = phonenumbers.parse(plain)
        except phonenumbers.NumberParseException:
            return None
        extension = f"x{number.extension}" if number.extension else ""
        return Value(f"{number.national_number}{extension}", str(number.country_code))
    digits = re.sub(r"^\D+|[\W_]", "", re.sub(r"ext\w*|内線", "x", plain))
    return Value(digits.lstrip("0")) if digits.strip("0") else None


def _as_code(plain: str) -> Value:
    return Value(plain.strip() if "@" in plain else _words(plain))


def _as_list(plain: str) -> Value:
    return Value(_words(plain))


def as_amount(plain: str) -> Value | None:
    """Read a plain text as a number with its currency or unit, or return None.

    >>> [as_amount(text).text for text in ("1.234,50 €", "▲1万2000円", "1.50", "150")]
    ['1234.5', '-12000', '1.5', '150']
    """
    found = _AMOUNT.fullmatch(plain) if len(plain) <= _MAX_SHORT_VALUE else None
    if not found:
        return None
    digits = found["number"]
    if _DECIMAL_COMMA.fullmatch(digits) or digits.count(".") > 1:
        digits = digits.replace(".", "").replace(",", ".")
    digits = re.sub("[,' ]", "", digits)
    try:
        number = Decimal(digits) if digits.isascii() else kanji_value(digits)
    except ArithmeticError:
        return None
    if number is None:
        return None
    is_negative = found["open"] not in ("", "+") or found["sign"] or found["close"] == "-"
    text = f"{number:f}"
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    unit = (found["unit"] or found["currency"] or "").strip()
    return Value(f"-{text}" if is_negative and number else text, _CURRENCIES.get(unit, unit))


def as_date(plain: str, *, day_first: bool = False, compact: bool = True) -> str | None:
    """Read a plain text as a date and return it as in ISO 8601, or return None.

    A date in digits need not exist, so that one with a typo can still be compared with the right one.

    >>> [as_date(text) for text in ("30 jun 1975", "1975/6/30", "19750630", "s50.6.30", "june")]
    ['1975-06-30', '1975-06-30', '1975-06-30', '1975-06-30', None]
    """
    if len(plain) > _MAX_SHORT_VALUE or (plain.isalpha() and plain.isascii()):
        return None
    if not plain.isascii():
        plain = _DATE_NUMERAL.sub(lambda found: str(kanji_value(found[0]) or found[0]), plain)
    if found := _YEAR_FIRST.fullmatch(plain):
        return _iso_date(found[1], found[2], found[3], found["time"])
    if compact and (found := _COMPACT_DATE.fullmatch(plain)):
        return _iso_date(found[1], found[2], found[3])
    if found := _YEAR_LAST.fullmatch(plain):
        is_day_first = int(found[1]) > 12 or (day_first and int(found[2]) <= 12)
        month, day = (found[2], found[1]) if is_day_first else (found[1], found[2])
        return _iso_date(found[3], month, day, found["time"])
    if (found := _ERA_DATE.fullmatch(plain)) and (compact or not plain.isascii()):
        year = _first_year_of_era(found[1]) + (0 if found[2] == "元" else int(found[2]) - 1)
        return _iso_date(str(year), found[3], found[4])
    if found := _WITH_MONTH_NAME.fullmatch(plain):
        from dateutil import parser

        try:
            date = parser.parse(plain.removesuffix(found["time"] or ""), default=datetime.min)
        except (ValueError, OverflowError):
            return None
        return _iso_date(str(date.year), str(date.month), str(date.day), found["time"])
    return None


def _iso_date(year: str, month: str, day: str | None, time: str | None = None) -> str:
    date = f"{int(year):04}-{int(month):02}" + (f"-{int(day):02}" if day else "")
    if not time or _MIDNIGHT.fullmatch(time):
        return date
    return f"{date} {re.sub(r'(?<=:..):00$', '', time).removeprefix('0')}"


@cache
def _first_year_of_era(name: str) -> int:
    """Return the year in which an era began. `name` is in kanji, or is the era's initial."""
    from japanera import ERA_DATA_GENERAL

    latest = next(era for era in reversed(ERA_DATA_GENERAL) if name in (era.kanji, era.english[0].lower()))
    return int(latest.since.year)


def writes_day_first(texts: Iterable[str]) -> bool:
    """Return whether more of a column's dates can only be read with the day first than with the month first."""
    dates = [found for text in texts if (found := _YEAR_LAST.fullmatch(text))]
    return sum(int(date[1]) > 12 for date in dates) > sum(int(date[2]) > 12 for date in dates)


_READERS: dict[Kind, Callable[[str], Value | None]] = {
    Kind.PERSON: _as_person,
    Kind.ORGANISATION: split_legal_form,
    Kind.ADDRESS: _as_address,
    Kind.PHONE: _as_phone,
    Kind.AMOUNT: as_amount,
    Kind.CODE: _as_code,
    Kind.LIST: _as_list,
}
