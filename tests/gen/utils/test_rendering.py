"""Every report of `gen evaluate` fits a phone and a desktop, and shows what the command prints."""

import pytest

from gen.utils.rendering import score_name
from tests import toy

pytestmark = pytest.mark.slow

LONG = "unbroken" * 30
ROWS = {
    "ner": {"text": f"Ann {LONG}", "entities": [[0, 3, "PER"]], "prediction": [[4, 9, "A_LONG_LABEL" * 4]]},
    "qa": {"question": LONG, "context": f"Ann {LONG}", "answer": "Ann", "prediction": {"text": LONG}},
    "seq2seq": {"source": LONG, "target": f"Ann {LONG}", "prediction": "Ann 7"},
    "classify": {"text": LONG, "label": "a_long_label" * 4, "prediction": {"label": "b", "score": 0.5}},
    "match": {"left": LONG, "right": "Ann", "label": True, "prediction": {"match": False, "score": 0.2}},
    "extract": {"text": f"Ann {LONG}", "name": "Ann", "prediction": {"name": {"value": LONG}}},
}


def test_each_report_fits_the_screen_and_has_the_printed_scores_of_each_group(browser, cli, tmp_path):
    page = browser.new_page()
    for task, row in ROWS.items():
        file = toy.write_jsonl(tmp_path / f"{task}.jsonl", [row | {"desk": desk} for desk in ("east", "west")])
        report = tmp_path / f"{task}.html"
        printed = cli("evaluate", "--task", task, "--predictions", file, "--by=desk", "--report", report).json
        page.goto(report.as_uri())
        header, *lines = (line.split("\t") for line in page.locator("#scores tr").all_inner_texts())
        shown = dict(zip(header, next(line for line in lines if line[0] == "west"), strict=True))
        scores = {score_name(key): value for key, value in printed["by"]["west"].items()}
        assert len(header) > 2
        assert all(float(shown[name]) == pytest.approx(scores[name], abs=0.051) for name in header[1:]), task
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        for width in (375, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width, task
