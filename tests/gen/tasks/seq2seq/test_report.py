"""A run's confidence in files and in Python, and the page of `gen evaluate --report`."""

import json
import re

import pytest

import gen
from tests import toy

MARKUP = "<script>alert(1)</script>"
ROWS = toy.rows(12, seed=5)


@pytest.mark.slow
def test_what_dev_measured_is_stored_and_gives_the_same_scores_again(config, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(100))
    dev = toy.write_jsonl(tmp_path / "dev.jsonl", rows := toy.rows(40, seed=3))
    run = gen.train(config, [f"data.dev={dev}", "retrieval.k=3", "decoding.num_beams=2"])
    stored = json.loads((tmp_path / "run/metrics.json").read_bytes())["dev"]
    tuned = (tmp_path / "run/tuned.json").read_text()
    assert json.loads(tuned)["seq2seq.rerank"] is True  # after two steps, the neighbours beat the model
    assert not set(re.findall(r"[a-z]+", tuned + (tmp_path / "run/fitted.json").read_text())) & set(toy.WORDS[:30])
    assert run.evaluate(rows) == stored
    alone = gen.load(tmp_path / "run", ["seq2seq.rerank=false"]).evaluate(rows)
    assert alone["rouge1"] < stored["baselines"]["nearest_neighbour"]["rouge1"] < stored["rouge1"]


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_a_file_has_pythons_confidences_and_gives_the_runs_report(cli, run_folder, tmp_path, ending):
    rows = [*ROWS, {"source": " ", "target": "bal"}]
    file = toy.write_jsonl(tmp_path / "rows.jsonl", rows)
    output = tmp_path / f"out.{ending}"
    assert cli("generate", "--run", run_folder, "--input", file, "--output", output, "--explain").status == 0
    pages = {}
    for option, path in {"--input": file, "--predictions": output}.items():
        page = tmp_path / f"{option[2:]}.html"
        assert "by_confidence" in cli("evaluate", "--run", run_folder, option, path, "--report", page).json
        pages[option] = page.read_text(encoding="utf-8")
    assert pages["--input"] == pages["--predictions"]
    assert all(part in pages["--input"] for part in ("Quality against confidence", 'class="neighbour"'))
    found = gen.load(run_folder).predict(rows, scores=True)
    shown = re.findall(r"Row (\d+) <span>ROUGE-1 \d+, confidence ([\d.]+)", pages["--input"])
    assert ("13", "0.00") in shown
    assert all(found[int(number) - 1]["confidence"] == float(confidence) for number, confidence in shown)


def test_the_page_lists_the_worst_rows_first_and_highlights_unsupported_words(cli, tmp_path):
    rows = [
        {"source": "Today Acme pays 5 cents.", "target": "Acme pays out", "prediction": "Acme pays out"},
        {"source": f"Today Acme pays 5 cents. {MARKUP}", "target": "Acme pays", "prediction": "Acme pays Orbit 7"},
        {"source": "It rains.", "target": "rain", "prediction": MARKUP},
    ]
    file = toy.write_jsonl(tmp_path / "found.jsonl", rows)
    assert cli("evaluate", "--task=seq2seq", "--predictions", file, "--report", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r"Row (\d+)", page.partition('id="worst"')[2]) == ["3", "2"]
    assert "Acme pays <mark>Orbit</mark> <mark>7</mark>" in page
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "confidence" not in page


def test_predictions_without_sources_have_a_page_too(cli, tmp_path):
    file = toy.write_jsonl(tmp_path / "found.jsonl", [{"target": "Acme pays", "prediction": "", "confidence": "high"}])
    assert cli("evaluate", "--task=seq2seq", "--predictions", file, "--report", tmp_path / "page.html").status == 0
    assert "Acme pays" in (tmp_path / "page.html").read_text(encoding="utf-8")
