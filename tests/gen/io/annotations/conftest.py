import pytest

from gen.datasets.reader import RowReader
from gen.tasks.loading import bare_task


@pytest.fixture
def read(tmp_path):
    """Each row of a file as its text and the texts of its entities."""

    def rows(name, content, *overrides):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode())
        found = RowReader(bare_task("ner", overrides)).file(tmp_path / name)
        return [(row.text, row.gold_text()) for _, row in found]

    return rows


@pytest.fixture(params=["clean", "marked", "crlf", "empty rows"])
def saved(request):
    """A file's text as people save it."""
    ways = {"marked": lambda text: f"\ufeff{text}", "crlf": lambda text: text.replace("\n", "\r\n")}
    return ways.get(request.param, str if request.param == "clean" else lambda text: f"\n{text}\n\n\n")
