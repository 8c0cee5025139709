"""The other names of countries and regions, from countryinfo: `Japanese` for `Japan`, and `U.K.` for `Britain`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from countryinfo import CountryInfo

# Japanese headlines shorten these countries to one kanji, which is the last name of each entry.
_JAPANESE_NAMES = {
    "United States": ("アメリカ", "米国", "米"),
    "United Kingdom": ("英国", "英"),
    "France": ("仏",),
    "Germany": ("独",),
    "Italy": ("伊",),
    "Russia": ("露",),
    "Australia": ("豪州", "豪"),
    "India": ("印",),
    "China": ("中国", "中"),
    "South Korea": ("韓国", "韓"),
    "North Korea": ("北朝鮮", "朝"),
    "Japan": ("日本", "日"),
}
_ADJECTIVE_ENDINGS = ("n", "an", "ian", "ese", "er", "i")
_REDUNDANT_START = re.compile(r"^(?:The|Great) ")


class _Places(NamedTuple):
    synonyms: dict[str, set[str]]  # for a word of a country's name, the whole names that refer to that country
    names: set[str]  # of countries, regions, provinces and capitals


def synonyms(word: str) -> set[str]:
    """Return the names of the country that a folded word refers to, spelled as a text would have them.

    >>> {"Netherlands", "Holland"} <= synonyms("dutch"), "Australia" in synonyms("austria")
    (True, False)
    """
    return _places().synonyms.get(word, set())


def derived_forms(word: str) -> Iterator[str]:
    """Yield the adjectives of a place, or the place of an adjective. Other names have none: Julian is not Julia.

    >>> "asian" in derived_forms("asia"), "asia" in derived_forms("asian"), list(derived_forms("julian"))
    (True, True, [])
    """
    names = _places().names
    for ending in _ADJECTIVE_ENDINGS:
        if word in names:
            yield word + ending
            yield word.rstrip("aeo") + ending
        if word.endswith(ending):
            stem = word.removesuffix(ending)
            yield from names.intersection((stem, f"{stem}a", f"{stem}e", f"{stem}o"))


@cache
def _places() -> _Places:
    places = _Places(defaultdict(set), set())
    adjectives = set[str]()
    # An adjective that territories share, such as French, belongs to the one with the most people.
    for country in sorted(CountryInfo.all().values(), key=lambda country: -(country.get("population") or 0)):
        if not country.get("name"):
            continue
        own_adjectives = set(filter(None, (country.get("demonym") or "").split(","))) - adjectives
        adjectives |= own_adjectives
        names = _names(country) | own_adjectives
        for name in names:
            for word in name.casefold().split():
                # A single kanji is too common to stand for its country in a source.
                places.synonyms[word].update(other for other in names if len(other) > 1)
        others = [country.get("region"), country.get("capital"), *(country.get("provinces") or ())]
        places.names.update(name.casefold() for name in others if isinstance(name, str) and name.isalpha())
        places.names.add(country["name"].casefold().split()[-1])
    return places


def _names(country: Mapping[str, Any]) -> set[str]:
    """Return the short names of a country. Its codes count only where they are also initials, as US is."""
    spellings = [_REDUNDANT_START.sub("", name) for name in (country["name"], *country.get("altSpellings", ()))]
    names = {spellings[0], *(name for name in spellings if name.istitle() and " " not in name)}
    initials = "".join(word[0] for word in spellings[0].split() if word.istitle())
    if len(initials) > 1:
        names.update(name for name in spellings if name.isupper() and name.startswith(initials))
    names.update(_JAPANESE_NAMES.get(country["name"], ()))
    if japanese := (country.get("translations") or {}).get("ja"):
        names.add(japanese)
    return names
