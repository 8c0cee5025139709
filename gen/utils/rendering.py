"""Text from the Jinja templates inside the package."""

from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gen.utils.console import counted


def render(template: str, **values: Any) -> str:
    """A self-contained HTML page, which extends page.html. Every value is escaped, and it may load and run nothing."""
    return _environment(escapes=True).get_template(template).render(values)


def render_text(template: str, filters: Mapping[str, Callable[[Any], str]], /, **values: Any) -> str:
    environment = _environment(escapes=False)
    environment.filters.update(filters)
    return environment.get_template(template).render(values).rstrip() + "\n"


def _environment(*, escapes: bool) -> Environment:
    loader = PackageLoader("gen", ".")
    environment = Environment(
        loader=loader, autoescape=escapes, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    environment.filters["counted"] = counted
    return environment
