"""The pages of a manual, and the examples on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"


def _key(path):
    return path.relative_to(DOCS).as_posix() if path.is_relative_to(DOCS) else path.name


class Manual:
    """A page under docs/ is keyed by its path from there, such as `guides/tickets.md`, and any other by its name."""

    def __init__(self, paths):
        self.pages = {_key(path): path.read_text(encoding="utf-8") for path in paths}

    @classmethod
    def of_today(cls):
        return cls([ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))])

    def blocks(self, page, language):
        return re.findall(rf"```{language}\n(.*?)```", self.pages[page], re.DOTALL)

    def run_examples(self, cli, *pages):
        for page in pages:
            for command in re.findall(r"^gen (.*)", "".join(self.blocks(page, "sh")), re.MULTILINE):
                result = cli(*shlex.split(command, comments=True))
                assert result.status == 0, (command, result.err)
            names = {}
            for code in self.blocks(page, "python"):
                exec(code, names)
