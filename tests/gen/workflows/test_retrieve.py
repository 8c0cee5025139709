import json

import pytest

from tests import toy

FIRST = [{"source": "oil prices rose", "target": "oil up"}, {"source": "wheat fell", "target": "wheat down"}]
SECOND = [{"source": "oil output was cut", "target": "less oil", "id": 7}]


@pytest.fixture
def retrieve(cli, config_file, tmp_path):
    files = [str(toy.write_jsonl(tmp_path / name, rows)) for name, rows in (("a.jsonl", FIRST), ("b.jsonl", SECOND))]
    overrides = [f"data.train={json.dumps(files)}", "retrieval.k=3", "model=not-loaded"]
    return lambda *arguments, **given: cli("retrieve", "--config", config_file, *overrides, *arguments, **given)


def test_training_rows_are_numbered_across_files_and_never_find_themselves(retrieve):
    rows = retrieve("--output", "-").rows
    found = [[(neighbour["row"], neighbour["target"]) for neighbour in row.pop("neighbours")] for row in rows]
    assert found == [[(2, "less oil")], [], [(0, "oil up")]]
    assert rows == FIRST + SECOND


def test_new_rows_need_no_target_and_are_not_filtered(retrieve):
    (row,) = retrieve("--input", "-", "--output", "-", stdin='{"source": "oil prices rose"}').rows
    best, second = row["neighbours"]
    assert (best["row"], second["row"]) == (0, 2)
    assert best["score"] > second["score"] > 0


def test_a_training_file_is_never_the_output(retrieve, tmp_path):
    assert "is also an input" in retrieve("--output", tmp_path / "b.jsonl", "--overwrite").error
