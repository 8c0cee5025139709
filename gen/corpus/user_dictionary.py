"""Reads `retrieval.user_dictionary`, which is a file in kuromoji's format."""

import csv

from gen.config.schema import Config
from gen.errors import GenError
from gen.io.lines import read_lines
from gen.io.records import DataFile
from retrieval.words import primary_language


def read_user_dictionary(config: Config) -> dict[str, list[str]]:
    """Return the terms of each entry. Lines that start with `#`, and columns after the second, are ignored."""
    if not (path := config.retrieval.user_dictionary):
        return {}
    if primary_language(config.language) != "ja":
        raise GenError("retrieval.user_dictionary is only for Japanese. Set language: ja, or remove it.")
    entries: dict[str, list[str]] = {}
    for source_line in read_lines(DataFile(path)):
        if source_line.fault:
            raise GenError(f"{source_line.place}: not UTF-8 text. Save the dictionary as UTF-8, as kuromoji needs it.")
        place = source_line.place
        line = source_line.text.strip(" \t\r\n")
        if line.strip(",") and not line.startswith("#"):
            text, terms = _entry(place, line)
            if entries.setdefault(text, terms) != terms:
                raise GenError(f"{place}: an earlier line splits {text} in another way. Keep one of the two.")
    return entries


def _entry(place: str, line: str) -> tuple[str, list[str]]:
    """Parse one line into a text and its terms."""
    remedy = "Write a text, a comma, and the same text with spaces between its terms: 東京タワー,東京 タワー"
    try:
        text, *others = next(csv.reader([line], skipinitialspace=True))
    except csv.Error as error:
        raise GenError(f"{place}: not one line of CSV ({error}). {remedy}") from error
    terms = others[0] if others else ""
    if not terms.split() or "".join(terms.split()) != "".join(text.split()):
        raise GenError(f"{place}: the second column does not spell the first. {remedy}")
    return text.strip(), terms.split()
