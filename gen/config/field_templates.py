"""Parses and fills `data.templates`: texts with column names in braces. Unlike `str.format`, it evaluates nothing."""

import re
from collections.abc import Collection, Mapping, Sequence

_PART = re.compile(r"\{\{|\}\}|\{(?P<optional>\?)?(?P<column>[^{}]+)\}|(?P<stray>[{}])")


def checked_template(template: str) -> str:
    """Return a template if its braces are paired and it names a column."""
    if any(part["stray"] for part in _PART.finditer(template)):
        raise ValueError("a brace has no partner or no name; write {column}, or {{ and }} for the braces themselves")
    if not columns_of(template):
        raise ValueError('it names no column; write one in braces, such as "{outlet}: {body}"')
    return template


def columns_of(template: str) -> list[str]:
    """Return the columns that a template names, in order."""
    return [part["column"] for part in _PART.finditer(template) if part["column"]]


def optional_columns(template: str) -> set[str]:
    """Return the columns that a row may lack, which are written as `{?column}`."""
    return {part["column"] for part in _PART.finditer(template) if part["optional"]}


def template_of(columns: Sequence[str], *, named: bool = True, optional: Collection[str] = ()) -> str:
    """Return a template that has each column on a line, after its name if `named`.

    >>> template_of(["title", "body"]), template_of(["title", "body"], named=False)
    ('title: {title}\\nbody: {body}', '{title}\\n{body}')
    """
    parts = {column: f"{{{'?' * (column in optional)}{column}}}" for column in columns}
    return "\n".join(f"{column}: {part}" if named else part for column, part in parts.items())


def filled(template: str, texts: Mapping[str, str]) -> str:
    """Return a template with each column's text in place of its name.

    >>> filled("{{{a.b}}}: {c}", {"a.b": "{c}", "c": "}"})
    '{{c}}: }'
    """
    return _PART.sub(lambda part: texts[part["column"]] if part["column"] else part[0][0], template)
