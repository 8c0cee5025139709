import numpy as np
import pytest

from gen.linkage import blocking, vectors
from gen.linkage.blocking import Blocker
from gen.linkage.columns import WHOLE, columns_of, long_fields
from tests import toy


def neighbours(entries, k=3, groups=None):
    fields, everyone = list(entries[0]) if isinstance(entries[0], dict) else [], np.arange(len(entries))
    columns = columns_of(entries, fields, long_fields(entries, fields), "en")
    return Blocker(columns, everyone, everyone * 0 if groups is None else groups).neighbours(everyone, k)


def recall(pairs, true):
    true = np.array(true)
    return len(set(pairs[np.equal(*true[pairs].T), 0])) / (np.bincount(true)[true] > 1).sum()


def test_with_postings_enough_it_finds_what_comparing_all_finds():
    names = list(dict.fromkeys(row["name"] for row in toy.people(90)[0]))
    letters = columns_of(names, [], [], "en")[WHOLE].letters.vectors[1:].toarray()
    alike = letters @ letters.T - 2 * np.eye(len(names))
    assert set(enumerate(alike.argmax(axis=1))) <= set(map(tuple, neighbours(names, 2)))


def test_few_postings_still_find_the_duplicates(monkeypatch):
    monkeypatch.setattr(blocking, "_POSTINGS_PER_ENTRY", 0)
    monkeypatch.setattr(blocking, "_MIN_POSTINGS_PER_FIELD", 30)
    rows, true = toy.people(900)
    assert recall(neighbours(rows), true) > 0.98


def test_long_and_mostly_empty_columns_do_not_drown_the_name():
    (rows, true), rng = toy.people(300), np.random.default_rng(0)
    texts = [" ".join(rng.choice(toy.WORDS, 80)) for _ in range(40)]
    noise = [{f"flag {n}": rng.choice(toy.COLOURS) if rng.random() < 0.1 else "" for n in range(25)} for _ in rows]
    wide = [{"name": row["name"], "about": rng.choice(texts)} | more for row, more in zip(rows, noise, strict=True)]
    assert recall(neighbours(wide, 5), true) > 0.95


def test_a_value_that_half_of_the_rows_have_is_never_looked_up():
    rows = [row | {"name": "smith"} if number % 2 else row for number, row in enumerate(toy.people(2400)[0])]
    everyone = np.arange(len(rows))
    blocker = Blocker(columns_of(rows, list(rows[0]), [], "en"), everyone, everyone * 0)
    for vocabulary in blocker._vocabularies:
        assert ((vocabulary.vectors(everyone, 500) != 0)[:, :-1] @ vocabulary._posting_sizes).max() <= 500


def test_rows_with_no_rare_term_have_neighbours_too(monkeypatch):
    monkeypatch.setattr(blocking, "_POSTINGS_PER_ENTRY", 0)
    monkeypatch.setattr(blocking, "_MIN_POSTINGS_PER_FIELD", 1)
    assert len(set(neighbours([f"acme trading {word}" for word in toy.WORDS])[:, 0])) == len(toy.WORDS)


def test_each_group_has_its_own_neighbours():
    names, groups = ["acme ltd"] * 50 + ["acme limited", "acme"], np.array([0] * 50 + [1, 1])
    pairs = neighbours(names, 3, groups)
    assert np.equal(*groups[pairs].T).all()
    assert [50, 51] in pairs.tolist()


@pytest.mark.parametrize("groups", [1, 3])
def test_the_vector_index_finds_what_comparing_all_finds(monkeypatch, groups):
    points = np.random.default_rng(0).normal(size=(600, 8)).astype(np.float32)
    points, everyone = points / np.linalg.norm(points, axis=1, keepdims=True), np.arange(600)
    exact = vectors.nearest_vectors(points, everyone, everyone, everyone % groups, 4)
    monkeypatch.setattr(vectors, "_MAX_EXACT_PAIRS", 0)
    indexed = vectors.nearest_vectors(points, everyone, everyone, everyone % groups, 4)
    assert len(set(map(tuple, exact)) & set(map(tuple, indexed))) > 0.98 * 600 * 4
    assert np.equal(*(exact % groups).T).all() and np.not_equal(*exact.T).all()


def test_leaving_out_the_terms_that_are_too_common_changes_nothing(monkeypatch):
    """They are kept if the entries are in groups."""
    monkeypatch.setattr(blocking, "_POSTINGS_PER_ENTRY", 0)
    monkeypatch.setattr(blocking, "_MIN_POSTINGS_PER_FIELD", 20)
    rows, _ = toy.people(150)
    assert neighbours(rows).tolist() == neighbours(rows, groups=np.ones(150, int)).tolist()
