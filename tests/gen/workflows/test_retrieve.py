import json

import pytest

from gen.io.records import Flags
from gen.workflows.job_config import JobConfig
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


@pytest.mark.slow
def test_a_config_with_no_retrieval_section_gives_the_neighbours_that_training_uses(cli, t5, tmp_path):
    config = toy.settings(t5, tmp_path, rows := toy.rows(1000))
    del config["data"]["hold_out"]
    (path := tmp_path / "defaults.yaml").write_text(json.dumps(config))
    written = cli("retrieve", "--config", path, "--output=-").rows
    given = JobConfig(path, [])
    splits = given.training_job(given.load(), Flags()).splits
    items = [*splits.training_items(), *splits.scored_items()["dev"]]
    assert {len(row["neighbours"]) for row in written} == {3}
    assert sorted((row["source"], [found["row"] for found in row["neighbours"]]) for row in written) == sorted(
        (item.row.source, [found.row for found in item.neighbours]) for item in items
    )
    new = cli("retrieve", "--config", path, "--input=-", "--output=-", stdin=json.dumps(rows[0]))
    assert len(new.neighbours()[0]) == 3
