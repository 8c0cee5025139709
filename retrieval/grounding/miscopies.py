"""Finds what a prediction copied wrongly although the source has its number: half a code, or another currency."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from retrieval.grounding.words import SourceText, folded

# A word or a sign that says that a code follows.
CODE_LABEL = re.compile(
    r"(?:\b(?:order|ticket|account|invoice|case|ref|reference|booking|tracking|serial|id|number|no)(?: is)?|番号は?|#)"
    r"[ .:#]{0,3}\Z",
    re.IGNORECASE,
)
_LONGEST_LABEL = len("reference is: #")
_TOKEN = re.compile(r"[A-Za-z0-9]+(?:(?:[-/_]|(?<=\d)[.,](?=\d))[A-Za-z0-9]+)*")
_SEPARATOR = re.compile(r"[-/_]")
_SERIAL = re.compile(r"\d{5}|(?!19|20)\d{4}")  # four digits or more, and no year
_LONGEST_CODE = 64  # characters
_UNIT_OR_WORD = re.compile(r"[A-Za-z][a-z]+|[A-Z]{4,}")

_AMOUNT = regex.compile(r"(?P<sign>\p{Sc}) ?(?P<number>\d++(?:[.,]\d++)*+)")
_SIGNS = regex.compile(r"\p{Sc}")
_CURRENCY_NAMES = {
    "$": "dollar|dlr|usd|peso|buck|ドル",
    "€": "euro|eur|ユーロ",
    "£": "pound|gbp|stg|sterling|quid|ポンド",
    "¥": "yen|jpy|yuan|cny|rmb|円|元",
}
_ANY_NAME = "|".join(_CURRENCY_NAMES.values())
_SOURCE_AMOUNT = regex.compile(
    rf"(?:(?P<sign>\p{{Sc}}) ?)?(?P<number>\d++(?:[.,]\d++)*+)"
    rf"(?: ?(?:(?P<after>\p{{Sc}})(?! ?\d)|(?P<name>{_ANY_NAME})))?",
    regex.IGNORECASE,
)


class Miscopy(NamedTuple):
    """A span of a prediction, with what the source has in its place. That is None if it is not certain."""

    start: int
    end: int
    correction: str | None


def corrected(text: str, miscopies: Sequence[Miscopy]) -> str:
    """Return a text with the corrections that are certain."""
    for start, end, correction in sorted(miscopies, key=lambda miscopy: -miscopy.start):
        if correction is not None:
            text = text[:start] + correction + text[end:]
    return text


def partial_codes(text: str, source: SourceText) -> Iterator[Miscopy]:
    """Yield each part of a code that a text has without the rest. Dates, ranges and scores are not codes.

    The correction is certain if the text has the start of just one code, and the source labels that as a code.

    >>> list(partial_codes("Late: 4471-2290", SourceText("Where is order 4471-2290-118?", "en")))
    [Miscopy(start=6, end=15, correction='4471-2290-118')]
    """
    if not _SERIAL.search(text):
        return
    tokens = {match[0].lower(): match for match in _TOKEN.finditer(source.text) if not match[0].isalpha()}
    codes = list(filter(_is_code, tokens.values()))
    for part in _TOKEN.finditer(text):
        if not _SERIAL.search(part[0]) or part[0].lower() in tokens:
            continue
        wholes = [code for code in codes if _is_part(part[0], code[0]) and not _has_all_parts(text, code[0])]
        if not wholes:
            continue
        code = wholes[0]
        is_labelled = CODE_LABEL.search(source.text, max(code.start() - _LONGEST_LABEL, 0), code.start())
        is_start = code[0].lower().startswith(part[0].lower())
        if is_labelled and is_start and len(wholes) == 1:
            rest = code[0][len(part[0]) :]
            yield Miscopy(*part.span(), part[0] + (rest.lower() if text.islower() else rest))
        elif is_labelled or _SEPARATOR.search(part[0]):
            yield Miscopy(*part.span(), None)


def has_whole_code(text: str, source: SourceText) -> bool:
    """Tell whether a text has a code of its source with all its parts."""
    return any(_is_code(token) and token[0].lower() in source.lower_text for token in _TOKEN.finditer(text))


def _is_code(token: re.Match[str]) -> bool:
    parts = _SEPARATOR.split(token[0])
    if len(parts) == 1 or len(token[0]) > _LONGEST_CODE or not _SERIAL.search(token[0]):
        return False
    if "." in token[0] or "," in token[0] or token.string.endswith("+", 0, token.start()):
        return False  # an amount, or a phone number whose country code may be left out
    return not _UNIT_OR_WORD.fullmatch(parts[-1]) and not _is_range(parts)


def _is_range(parts: Sequence[str]) -> bool:
    """Tell whether the parts are rising numbers, as in `5000-6000`, `1886-87` or `51234/51235/51240`."""
    if not all(map(str.isdecimal, parts)):
        return False
    first = parts[0]
    if len(parts) == 2 and len(parts[1]) == 2:
        return int(parts[1]) > int(first[-2:])
    numbers = list(map(int, parts))
    return numbers == sorted(numbers) and (len(parts) == 2 or len(parts[-1]) == len(first))


def _is_part(part: str, code: str) -> bool:
    joined_part = _SEPARATOR.sub("-", f"-{part}-".lower())
    return joined_part in _SEPARATOR.sub("-", f"-{code}-".lower())


def _has_all_parts(text: str, code: str) -> bool:
    """Tell whether a text has the whole code in another spelling, as `4471 2290 118` is."""
    return set(_SEPARATOR.split(code.lower())) <= set(re.findall("[a-z0-9]+", text.lower()))


def wrong_currencies(text: str, source: SourceText) -> Iterator[Miscopy]:
    """Yield each amount that the source has in another currency, if the source never names the text's currency.

    The correction is certain if the source has just one sign beside that number.

    >>> list(wrong_currencies("Refund of $5000", SourceText("I paid ¥5,000", "en")))
    [Miscopy(start=10, end=15, correction='¥5000')]
    """
    foreign = {sign for sign in set(_SIGNS.findall(text)) if not _names_currency(source, sign)}
    if not foreign:
        return
    by_number = defaultdict[str, list[regex.Match[str]]](list)
    for match in _SOURCE_AMOUNT.finditer(source.text):
        by_number[folded(match["number"])].append(match)
    for amount in _AMOUNT.finditer(text):
        if amount["sign"] not in foreign:
            continue
        sign = unicodedata.normalize("NFKC", amount["sign"])
        given = by_number[folded(amount["number"])]
        signs = {match["sign"] or match["after"] for match in given} - {None}
        if len(signs) == 1:
            yield Miscopy(amount.start(), amount.end(), signs.pop() + amount[0][1:])
        elif signs or (sign in _CURRENCY_NAMES and any(match["name"] for match in given)):
            yield Miscopy(amount.start(), amount.end(), None)


def _names_currency(source: SourceText, sign: str) -> bool:
    sign = unicodedata.normalize("NFKC", sign)
    return sign in source.text or bool(sign in _CURRENCY_NAMES and re.search(_CURRENCY_NAMES[sign], source.lower_text))
