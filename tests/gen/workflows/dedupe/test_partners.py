import json

import pandas as pd
import pytest

import gen


@pytest.mark.parametrize(
    ("first", "second", "agrees"),
    [
        ("0113 496 0101", "0113-496-0101", True),
        ("(0113) 496-0101", "01134960101", True),
        ("山田 太郎", "山田・太郎", True),
        ("0113 496 0101", "0113-496-0102", False),
        ("8.1", "81", False),
    ],
)
def test_values_agree_whatever_parts_their_words(first, second, agrees):
    row, _ = gen.dedupe([{"name": "Acme", "x": first}, {"name": "Acme", "x": second}])
    assert ("x" in row["partner"]["agree"]) == agrees


@pytest.mark.parametrize("column", ["partner_score", "link_score"])
def test_scores_are_rounded_in_a_spreadsheet_and_not_in_jsonl(cli, tmp_path, column):
    (tmp_path / "a.csv").write_text("name\nOmar Haddad Trading\nOmar Hadad Trading\nZeta Labs\n")
    (tmp_path / "b.csv").write_text("name\nOmar Haddad Tradin\nOrbit Foods\n")
    against = ["--against", tmp_path / "b.csv"] if column == "link_score" else []
    for name in ("out.csv", "out.jsonl"):
        assert cli("dedupe", "--input", tmp_path / "a.csv", "--output", tmp_path / name, *against).status == 0
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    score = first[column.removesuffix("_score")]["score"]
    assert score != round(score, 4)
    assert pd.read_csv(tmp_path / "out.csv", dtype=str)[column][0] == f"{score:.4f}"
