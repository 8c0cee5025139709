"""Gives the default templates and label words of each language."""

import re
from typing import NamedTuple

from templates.text.words import primary_language

_KINDS = (("per", "person"), ("loc", "location"), ("org", "organization"), ("misc", "miscellaneous"))
_OTHER_CODES = {"gpe": "country", "norp": "nationality", "fac": "facility", "prod": "product", "evt": "event"}


class Verbalizer(NamedTuple):
    entity: str
    none: str
    kinds: str  # the words for PER, LOC, ORG and MISC


_VERBALIZERS = {
    "en": Verbalizer(
        "{span} is {a} {label} entity.", "{span} is not a named entity.", "person location organization miscellaneous"
    ),
    "ja": Verbalizer("{span}は{label}です。", "{span}は固有表現ではありません。", "人名 地名 組織名 その他"),
    "zh": Verbalizer("{span}是{label}。", "{span}不是命名实体。", "人名 地名 机构名 其他"),
    "de": Verbalizer("{span} ist vom Typ {label}.", "{span} ist kein Eigenname.", "Person Ort Organisation Sonstiges"),
    "es": Verbalizer("{span} es de tipo {label}.", "{span} no es una entidad.", "persona lugar organización otro"),
    "fr": Verbalizer("{span} est de type {label}.", "{span} n'est pas une entité.", "personne lieu organisation autre"),
}


def verbalizer(language: str) -> Verbalizer:
    return _VERBALIZERS.get(primary_language(language), _VERBALIZERS["en"])


def label_word(label: str, language: str) -> str:
    """Return the default word for a label.

    >>> [label_word(label, "en") for label in ("PER", "Restaurant_Name", "WorkOfArt", "GPE", "人名")]
    ['person', 'restaurant name', 'work of art', 'country', '人名']
    >>> label_word("LOCATION", "ja")
    '地名'
    """
    known = {
        code: word for codes, word in zip(_KINDS, verbalizer(language).kinds.split(), strict=True) for code in codes
    }
    return (_OTHER_CODES | known).get(spelled(label), spelled(label))


def spelled(label: str) -> str:
    """Return a label's name as lower-case words. A minus sign before a number is kept."""
    return re.sub(r"(?!^-\d)[\s_/-]+|(?<=[a-z])(?=[A-Z])", " ", label).strip().lower() or label


def article(word: str) -> str:
    """Return the English article for a word, which replaces `{a}` in a template."""
    return "an" if re.match(r"(?!uni|use|eu|one)[aeiou]|hour", word.lower()) else "a"
