import re

import pytest

from tests import toy

ROWS = [
    *[{"text": "my <b>card</b> is late", "label": "arrival", "prediction": {"label": "lost", "score": 0.6}}] * 2,
    {"text": "where is it", "label": "arrival", "prediction": {"label": "lost", "score": 0.9}},
    {"text": "it is gone", "label": "lost", "prediction": {"label": "fee", "score": 0.5}},
    {"text": "a fee", "label": "fee", "prediction": "fee"},
]


def page_text(cli, tmp_path, rows, *options):
    file = toy.write_jsonl(tmp_path / "rows.jsonl", rows)
    assert cli("evaluate", "--predictions", file, "--report", tmp_path / "page.html", *options).status == 0
    return " ".join(re.sub(r"<[^>]*>", " ", (tmp_path / "page.html").read_text()).split())


def test_the_most_frequent_confusion_comes_first_with_its_most_confident_example(cli, tmp_path):
    text = page_text(cli, tmp_path, ROWS, "--task", "classify")
    parts = [
        "arrival is taken for lost in 3 rows, 100%",
        "where is it",
        "&lt;b&gt;card",
        "lost is taken for fee in 1 row",
    ]
    positions = list(map(text.index, parts))
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ({"text": "t", "label": "a;b", "prediction": "a"}, ["classify", "classify.multi_label=true"], "b is missed"),
        (
            {"text": "t", "label": [], "prediction": ["a"]},
            ["classify", "classify.multi_label=true"],
            "a is given wrongly",
        ),
        ({"left": "l", "right": "r", "label": 1, "prediction": {"match": False}}, ["match"], "match is taken for no"),
    ],
)
def test_other_kinds_of_mistake(cli, tmp_path, row, options, expected):
    assert expected in page_text(cli, tmp_path, [row], "--task", *options)
