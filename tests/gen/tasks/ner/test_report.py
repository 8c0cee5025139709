from html.parser import HTMLParser

import pytest

from gen.tasks.ner.report import mistakes
from templates.ner.spans import LabelledSpan
from tests import toy

HOSTILE = "<script>{{ 7 * 7 }}</script> & <img src=x>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.update([tag, *dict(attributes)])

    def handle_data(self, text):
        self.text += text


@pytest.mark.parametrize(
    ("predicted", "kinds"),
    [
        ([(2, 6, "A")], []),
        ([(2, 6, "B")], ["Wrong label"]),
        ([(2, 4, "A"), (4, 6, "A")], ["Wrong boundary"] * 2),
        ([(0, 3, "B")], ["Wrong label and boundary"]),
        ([(6, 8, "A")], ["Spurious", "Missed"]),
    ],
)
def test_kinds_of_mistake(predicted, kinds):
    assert [
        each.kind for each in mistakes([LabelledSpan(2, 6, "A")], [LabelledSpan(*span) for span in predicted])
    ] == kinds


@pytest.fixture
def evaluate(cli, tmp_path):
    rows = [
        {"text": f"{HOSTILE} Ann Lee", "entities": [[43, 50, '"><i>']], "prediction": [[47, 50, '"><i>']]},
        {"text": "Bank of Japan", "entities": [[0, 13, "ORG"], [8, 13, "LOC"]], "prediction": [[0, 13, "ORG"]]},
    ]
    predictions = toy.write_jsonl(tmp_path / "found.jsonl", rows)
    return lambda *options: cli("evaluate", "--task", "ner", "--predictions", predictions, *options)


def test_the_page_counts_errors_and_keeps_text_as_text(evaluate, tmp_path):
    assert evaluate("--report", tmp_path / "page.html").json["f1"] == 40
    page = Page(tmp_path / "page.html")
    assert all(text in page.text for text in (HOSTILE, "F1 40.0", "Wrong boundary: 1", "Missed: 1", "Spurious: 0"))
    assert "mark" in page.tags
    assert not page.tags & {"script", "img", "i", "link", "src", "href"}


def test_the_page_replaces_no_file_unasked(evaluate, tmp_path):
    (tmp_path / "page.html").write_text("mine")
    assert "--overwrite" in evaluate("--report", tmp_path / "page.html").error
    assert "also an input" in evaluate("--report", tmp_path / "found.jsonl", "--overwrite").error
    assert (tmp_path / "page.html").read_text() == "mine"
