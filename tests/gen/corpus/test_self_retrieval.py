import shutil

import pytest

import gen
from gen.metrics.rouge import Rouge
from gen.tasks.seq2seq.rows import Seq2SeqRow
from tests import toy

READ = "neighbours are read from"
NEW = toy.rows(100, seed=3)


@pytest.fixture(autouse=True)
def cache(config_file, monkeypatch, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(200))
    monkeypatch.setenv("GEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("rerank", ["retrieval.rerank=false", "retrieval.rerank=true"])
def test_neighbours_are_found_once_for_every_seed_and_k(retrieve, rerank):
    first, again = retrieve(rerank), retrieve(rerank, "seed=4", "retrieval.k=5")
    assert (READ in first.err, READ in again.err) == (False, True)
    assert [row["neighbours"][:3] for row in again.rows] == [row["neighbours"] for row in first.rows]
    deeper = retrieve(rerank, "retrieval.k=9")
    assert [(len(each), each[:5]) for each in deeper.neighbours()] == [(9, each) for each in again.neighbours()]


@pytest.mark.parametrize("change", ["retrieval.rerank=true", "retrieval.distinct=true", "language=de", "data"])
def test_nothing_stale_is_read(retrieve, tmp_path, change):
    retrieve()
    if change == "data":
        toy.write_jsonl(tmp_path / "train.jsonl", [*toy.rows(199), {"source": "bal", "target": "red"}])
    assert READ not in retrieve(*[change] * ("=" in change)).err


def test_a_damaged_or_unwritable_cache_costs_only_time(retrieve, cache, monkeypatch):
    expected = retrieve().rows
    (file,) = cache.glob("*/*.arrow")
    assert b"bal" not in file.read_bytes()
    file.write_bytes(file.read_bytes()[:99])
    assert retrieve().rows == expected
    monkeypatch.setenv("GEN_CACHE", str(file))
    assert retrieve().rows == expected


@pytest.mark.slow
def test_reranking_finds_nearer_targets_and_is_stored_in_the_run(config, retrieve, explain, cache):
    def first_rouge(result):
        firsts = [each[0] for each in result.neighbours("target")]
        return Rouge("en").evaluate(map(Seq2SeqRow.model_validate, NEW), firsts)["rouge1"]

    plain, reranked = retrieve(rows=NEW), retrieve("retrieval.rerank=true", rows=NEW)
    assert first_rouge(reranked) > first_rouge(plain) + 10
    gen.train(config, ["retrieval.k=3", "retrieval.rerank=true"])
    for entry in cache.iterdir():
        shutil.rmtree(entry)
    assert explain(NEW).neighbours() == reranked.neighbours()
    assert explain(NEW, "retrieval.rerank=false").neighbours() == plain.neighbours()


def test_a_rows_own_target_has_no_say_in_its_ranking(retrieve, tmp_path):
    """Two rows are too few to drown it: a reranker that had seen the target would put its twin first."""
    archive = [{"source": "oil " + word, "target": word} for word in ("red", "green blue")]
    corpus = f"retrieval.corpus={toy.write_jsonl(tmp_path / 'archive.jsonl', archive)}"
    found = []
    for target in ("red", "green blue"):
        toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "oil went up today", "target": target}])
        found += retrieve(corpus, "retrieval.rerank=true").neighbours()
    assert found == [[0, 1], [0, 1]]


def test_a_run_without_a_reranker_says_so(run_folder, explain):
    assert "has no reranker" in explain(NEW, "retrieval.rerank=true", run=run_folder).error
