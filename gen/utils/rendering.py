"""Fills the Jinja templates of this package, and holds the names and colours that all pages share."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gen.utils.console import counted

if TYPE_CHECKING:
    from jinja2 import Environment

_SCORE_NAMES = {
    "f1": "F1",
    "auc": "AUC",
    "bleu": "BLEU",
    "chrf": "chrF",
    "jaccard": "Jaccard",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "rougeLsum": "ROUGE-Lsum",
}
_FIRST_HUE = 250  # blue


def render(template: str, **values: Any) -> str:
    """Return a self-contained HTML page. Every value is escaped, and the page can load and run nothing.

    Args:
        template: the path of a template inside `gen`. It extends `utils/page.html`, which includes `utils/style.css`.
        values: the template's variables. It also has the filters `counted` and `score_name`.
    """
    return _environment(escapes=True).get_template(template).render(values)


def render_text(template: str, filters: Mapping[str, Callable[[Any], str]], /, **values: Any) -> str:
    """Return the text of a template that is not HTML, such as a model card. Nothing is escaped."""
    environment = _environment(escapes=False)
    environment.filters.update(filters)
    return environment.get_template(template).render(values).rstrip() + "\n"


def score_name(key: str) -> str:
    """Return the name under which pages show a metric.

    >>> [score_name(key) for key in ("macro_f1", "rouge1", "exact_match")]
    ['macro F1', 'ROUGE-1', 'exact match']
    """
    return " ".join(_SCORE_NAMES.get(word, word) for word in key.split("_"))


def label_hues(labels: Iterable[str]) -> dict[str, int]:
    """Return a hue for each label, in degrees. The hues are as far apart as possible.

    >>> label_hues(["PER", "LOC"])
    {'LOC': 250, 'PER': 70}
    """
    ordered = sorted(set(labels))
    return {label: (_FIRST_HUE + 360 * index // len(ordered)) % 360 for index, label in enumerate(ordered)}


def _environment(*, escapes: bool) -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # a prediction needs no template

    loader = PackageLoader("gen", ".")
    environment = Environment(
        loader=loader, autoescape=escapes, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    environment.filters["counted"] = counted
    environment.filters["score_name"] = score_name
    return environment
