"""A run holds training text only as far as prediction needs it."""

import json
import shutil
import stat
import sys
from pathlib import Path

import pytest

import gen
from tests import toy

ROWS = [{"source": f"{row['source']} Kestrel Marsh", "target": f"{row['target']} Osprey"} for row in toy.rows(60)]


def held(run):
    content = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file()).lower()
    return [text for text in ("kestrel marsh", "kestrel", "osprey") if text.encode() in content]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "texts"),
    [
        ([], []),
        (["retrieval.k=2"], ["kestrel", "osprey"]),
        (["retrieval.k=2", "retrieval.rerank=true"], ["kestrel marsh", "kestrel", "osprey"]),
    ],
    ids=["nothing", "terms and targets", "sources for the reranker"],
)
def test_what_a_run_holds(t5, tmp_path, overrides, texts):
    run = gen.train(toy.settings(t5, tmp_path, ROWS), ["data.hold_out=0.2", *overrides])
    assert held(tmp_path / "run") == texts
    assert len(run.predict(ROWS[:2])) == 2


def test_a_match_run_holds_no_pairs(match_run):
    assert not (match_run / "index").exists()


def test_a_run_without_rows_says_how_to_give_it_some(t5, tmp_path, cli, explain):
    gen.train(toy.settings(t5, tmp_path, ROWS))
    assert "gen extend" in explain(ROWS[:1], "retrieval.k=1").error
    extend = ["extend", "--run", tmp_path / "run", "--input", tmp_path / "train.jsonl"]
    assert "has retrieval.k=0, so it would never use these rows" in cli(*extend).error
    assert not (tmp_path / "run/index").exists()
    assert cli(*extend, "retrieval.k=1").json["rows"] == 60
    assert explain(ROWS[:1], "retrieval.k=1").neighbours() == [[0]]
    assert "kestrel marsh" not in held(tmp_path / "run")


def test_only_its_owner_can_read_the_cache(config, tmp_path, monkeypatch):
    (earlier := tmp_path / "cache" / f"examples-{'0' * 32}").mkdir(parents=True)
    earlier.chmod(0o755)
    monkeypatch.setenv("GEN_CACHE", str(earlier.parent))
    gen.train(config, ["retrieval.k=1"])
    modes = [stat.S_IMODE(path.stat().st_mode) for path in earlier.parent.rglob("*")]
    assert len(modes) > 5
    assert set(modes) == {0o700, 0o600}


@pytest.mark.parametrize("rerank", ["false", "true"])
def test_a_row_that_is_retrieved_from_is_not_handed_its_answer_nor_a_twins(t5, tmp_path, cli, rerank):
    story = {"source": " ".join(toy.WORDS[40:52]), "target": "red green blue pink"}
    rows = [*toy.rows(30), story, story | {"source": f"{story['source']} bal"}]
    gen.train(toy.settings(t5, tmp_path, rows), ["retrieval.k=1", f"retrieval.rerank={rerank}"])
    result = cli("evaluate", "--run", tmp_path / "run", "--input=-", stdin=json.dumps(story))
    assert result.json["baselines"].get("nearest_neighbour", {"rouge1": 0})["rouge1"] == 0
    assert "1 of 1 row to score is also in the training data" in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="reads which files are mapped from /proc")
def test_extending_replaces_no_file_that_is_mapped_as_windows_would_refuse_to(cli, run_folder, tmp_path, monkeypatch):
    run, replace, replaced = shutil.copytree(run_folder, tmp_path / "copy"), Path.replace, {}

    def watched(path, target):
        replaced[Path(target).name] = any(str(each) in Path("/proc/self/maps").read_text() for each in (path, target))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", watched)
    assert cli("extend", "--run", run, "--input=-", stdin='{"source": "tin", "target": "red"}').json["added"] == 1
    assert replaced == {"documents.arrow": False, "fitted.json": False}
