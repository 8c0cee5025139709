import json
import re
from random import Random

import numpy as np
import pytest

from gen.utils.console import captured
from retrieval import Index, index, recall
from tests import toy

WORDS = [f"w{number}" for number in range(60)]


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(index, "MOST_EXACT", 0)
    monkeypatch.setattr(recall, "LEAST_POSTINGS", 400)


def texts(count, seed=0):
    """No word is rare, so a small budget misses many rows."""
    rng = Random(seed)
    return [" ".join(rng.sample(WORDS, 12)) for _ in range(count)]


def true_recall(searched, queries):
    exact = Index.build(texts(1500), exact=True).search(queries)
    pairs = zip(searched.search(queries), exact, strict=True)
    return np.mean([hit.score >= best[-1].score - 1e-6 for hits, best in pairs for hit in hits])


def test_the_measured_budget_keeps_the_recall_on_other_queries():
    queries = texts(200, seed=1)
    assert true_recall(Index.build(texts(1500), postings=400), queries) < 0.6
    with captured() as notes:
        assert true_recall(Index.build(texts(1500)), queries) >= 0.95
    (note,) = notes
    assert "300 sample queries" in note and "retrieval.postings" not in note


def test_a_budget_that_is_too_small_warns_with_one_that_is_enough(monkeypatch):
    monkeypatch.setattr(recall, "MOST_POSTINGS", 400)
    queries = texts(200, seed=1)
    with captured() as notes:
        found = true_recall(Index.build(texts(1500)), queries)
    (note,) = notes
    logged, postings = re.search(r"it finds ([\d.]+)%.*retrieval.postings=(\d+) .* times as long", note).groups()
    assert float(logged) / 100 == pytest.approx(found, abs=0.08)
    assert true_recall(Index.build(texts(1500), postings=int(postings)), queries) >= 0.95


def test_the_budget_follows_the_given_queries_and_is_stored_until_rows_are_added(tmp_path):
    def stored(built):
        built.save(tmp_path)
        return json.loads((tmp_path / "index.json").read_bytes())["postings"]

    built = Index.build(texts(1500))
    built.calibrate(WORDS)  # one posting list is enough for each of these
    assert stored(built) == 400
    loaded = Index.load(tmp_path, maps=False)
    assert stored(loaded) == 400
    loaded.add(texts(1, seed=2))
    assert stored(loaded) > 400


def test_the_command_measures_on_the_training_rows_and_logs_the_recall(cli, config_file, tmp_path):
    corpus = toy.write_jsonl(tmp_path / "corpus.jsonl", toy.rows(100, seed=1))
    arguments = ["retrieve", "--config", config_file, "--output", "-", "retrieval.k=3", f"retrieval.corpus={corpus}"]
    assert re.search(r"On 32 sample queries, it finds [\d.]+% of the exact top three", cli(*arguments).err)
    assert "sample queries" not in cli(*arguments, "retrieval.postings=5000").err
