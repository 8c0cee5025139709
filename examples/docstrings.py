"""A data set that is already on the machine: how the body of a docstring starts, and its summary line."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from importlib.metadata import files
from pathlib import Path

_SUMMARY_WORDS, _FEWEST_BODY_WORDS, _MOST_BODY_WORDS = range(4, 15), 12, 30
_LEAST_SHARED = 0.5  # of a summary's words


def docstring_rows(packages: Iterable[str]) -> list[dict[str, str]]:
    """No two rows share a summary, so a test row's answer is never in the training data word for word."""
    rows: dict[str, dict[str, str]] = {}
    for package in packages:
        for file in sorted(files(package) or []):
            if file.suffix == ".py" and "tests" not in file.parts:
                rows |= {row["summary"].lower(): row for row in _rows_in(Path(str(file.locate())))}
    return [row for row in rows.values() if _sums_up(**row)]


def _rows_in(path: Path) -> Iterator[dict[str, str]]:
    with warnings.catch_warnings(action="ignore"):  # other people's escape sequences
        module = ast.parse(path.read_bytes())
    members = [member for node in module.body if isinstance(node, ast.ClassDef) for member in node.body]
    for node in module.body + members:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            summary, _, body = (ast.get_docstring(node) or "").partition("\n\n")
            words = [word for word in body.split() if not word.startswith(("---", "==="))]  # headings' underlines
            if "\n" not in summary and len(summary.split()) in _SUMMARY_WORDS and len(words) >= _FEWEST_BODY_WORDS:
                yield {"body": f"{node.name}: {' '.join(words[:_MOST_BODY_WORDS])}", "summary": summary}


def _sums_up(summary: str, body: str) -> bool:
    """As a headline does its article. Many a docstring says in its first line what it never says again."""
    own, others = (set(re.findall(r"[a-z0-9]+", text.lower())) for text in (summary, body))
    return len(own & others) >= _LEAST_SHARED * len(own)
