"""Self-contained HTML pages. Every value is escaped, and the page may load and run nothing."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    """`template` is a path inside the package, and extends page.html."""
    loader = PackageLoader("gen", ".")
    pages = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    return pages.get_template(template).render(values)
