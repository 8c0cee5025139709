import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from gen import GenError
from gen.linkage.columns import WHOLE, columns_of, hashed_letters, hashed_terms
from gen.linkage.evidence import MEASURES, evidence
from gen.linkage.trained import TrainedScorer
from gen.linkage.trees import Forest, boosted_trees
from tests import toy


def measured(*texts, language="en"):
    found = evidence(columns_of(texts, [], [], language), [(WHOLE, name) for name in MEASURES], np.array([[0, 1]]))
    return dict(zip(MEASURES, found[0].tolist(), strict=True))


@given(*[st.text(alphabet=st.sampled_from("ab1.0- $東ｱé\u0301😀"), max_size=12)] * 2)
def test_a_measure_is_from_0_to_1_and_the_same_both_ways(first, second):
    found = measured(first, second)
    assert found == pytest.approx(measured(second, first), nan_ok=True, abs=1e-6)
    assert not any(value < -1e-6 or value > 1 + 1e-5 for value in found.values())


@pytest.mark.parametrize(
    ("first", "second", "measure", "value"),
    [
        ("Sony DSC-W150R", "camera dscw150r red", "codes", 1),
        ("Sony DSCW150", "Sony DSCW170", "codes", 0),
        ("Sony camera", "Sony DSCW170", "codes", np.nan),
        ("Office 2007", "office 2003", "numbers", 0),
        ("$1,200", "600.0", "ratio", 0.5),
        ("0", "600", "ratio", np.nan),
        ("ＡＣＭＥ Café", "acme cafe", "edits", 1),
        ("さくら", "ｻｸﾗ", "letters", 1),
        ("日特塗", "日本特殊塗料", "abbreviation", 1),
        ("ジョバンニ", "Giovanni", "consonants", 1),
        ("三菱", "ミツビシ", "reading", 1),
        ("acme", "", "letters", np.nan),
    ],
)
def test_what_a_measure_sees(first, second, measure, value):
    assert measured(first, second, language="ja")[measure] == pytest.approx(value, nan_ok=True)


def test_a_rare_shared_word_counts_for_more_than_a_common_one():
    others = [f"{word} ltd" for word in toy.WORDS]
    assert measured("zeta one", "zeta two", *others)["words"] > 5 * measured("one ltd", "two ltd", *others)["words"]


def test_stored_trees_score_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    found = rng.random((400, 5)).astype(np.float32)
    labels = (found[:, 0] + found[:, 1] * rng.random(400) > 0.8).tolist()
    forest = Forest.model_validate_json(Forest.fit(found, labels, 0, calibrate=False).model_dump_json())
    new = rng.random((200, 5)).astype(np.float32)
    wanted = boosted_trees(400, 0).fit(found, labels).predict_proba(new)[:, 1]
    assert forest.probabilities(new) == pytest.approx(wanted, abs=1e-4)


def labelled(seed):
    rows, true = toy.people(150, seed)
    pairs = [(a, b) for a, b in combinations(range(150), 2) if true[a] == true[b] or b == a + 1]
    return [(rows[a], rows[b]) for a, b in pairs], [true[a] == true[b] for a, b in pairs]


@pytest.fixture(scope="module")
def scorer():
    return TrainedScorer.fit(*labelled(0), ["name", "street", "city", "phone"], "en", 0)


def test_it_judges_new_pairs_each_on_its_own(scorer):
    pairs, labels = labelled(1)
    scores = scorer.probabilities(pairs)
    assert np.mean((np.array(scores) > 0.5) == labels) > 0.98
    assert [scorer.probabilities([pair[::-1]])[0] for pair in pairs[:5]] == pytest.approx(scores[:5])
    assert np.mean((scorer.among_candidates(pairs) > 0.5) == labels) > 0.98


def test_it_leaves_pairs_of_other_fields_to_the_model(scorer):
    assert scorer.probabilities([("bal", "bal"), ({"title": "bal"}, {"title": "bal"})]) == [None, None]


def test_it_stores_no_text(scorer):
    stored = json.dumps(scorer.model_dump(mode="json"))
    assert not any(row[field] in stored for row in toy.people(150)[0] for field in ("name", "street"))


def test_computing_only_the_measures_that_the_trees_read_changes_no_score(scorer):
    pairs, _ = labelled(1)
    entries = [entry for pair in pairs for entry in pair]
    columns = scorer.columns(entries)
    everything = evidence(columns, scorer.measures, np.arange(len(entries)).reshape(-1, 2))
    assert len(scorer.forest.used_measures) < len(scorer.measures)
    assert scorer.probabilities(pairs) == pytest.approx(scorer.forest.probabilities(everything))
    assert scorer.among_candidates(pairs) == pytest.approx(scorer.screen.probabilities(everything))


def test_records_of_too_many_fields_are_refused():
    record = {f"field {number}": "bal" for number in range(501)}
    with pytest.raises(GenError, match=r"501 fields.*up to 500.*match\.cascade=false"):
        TrainedScorer.fit([(record, record)] * 60, [True, False] * 30, list(record), "en", 0)


def test_the_list_of_measures_is_not_read_again_for_each_field():
    class CountedList(list):
        reads = 0

        def __iter__(self):
            self.reads += 1
            return super().__iter__()

    record = {f"field {number}": "bal" for number in range(20)}
    wanted = CountedList((field, "edits") for field in record)
    found = evidence(columns_of([record, record], list(record), [], "en"), wanted, np.array([[0, 1]]))
    assert found.tolist() == [[1] * 20]
    assert wanted.reads == 1


def test_a_new_scorer_reads_values_in_standard_form_and_a_stored_one_as_it_did(scorer):
    row = toy.people(1)[0][0]
    entries = [row | {"name": "加藤鉄工株式会社"}, row | {"name": "㈱加藤鐵工"}]
    stored = scorer.model_dump(mode="json")
    assert len(set(TrainedScorer.model_validate(stored).columns(entries)["name"].of)) == 1
    released = {key: value for key, value in stored.items() if key not in ("version", "kinds", "day_first")}
    assert TrainedScorer.model_validate(released).columns(entries)["name"].values[1:] == [
        "加藤鉄工株式会社",
        "株 加藤鐵工",
    ]


@given(st.lists(st.text(alphabet="ab1 東", max_size=9), min_size=1))
def test_splitting_each_word_once_gives_the_letters_that_scikit_learn_finds(values):
    fast = hashed_letters(values)
    plain = hashed_terms(
        values, CountVectorizer(analyzer="char_wb", ngram_range=(2, 3), lowercase=False).build_analyzer()
    )
    assert fast.hashes.tolist() == plain.hashes.tolist()
    assert (fast.found.toarray() > 0).tolist() == (plain.found.toarray() > 0).tolist()
