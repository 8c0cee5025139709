import json
import mmap
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Index, Retriever, Scope, SelfFilter, index, mapped

WORDS = [f"w{number}" for number in range(3000)]
texts = st.lists(st.sampled_from(WORDS[:8]), max_size=5).map(" ".join)
scopes = st.builds(Scope, st.sampled_from([None, "a", "b"]), st.sampled_from([None, 1, 2, 3]))


@pytest.fixture(autouse=True, scope="module")
def every_index_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "MOST_EXACT", 0)
        for module in (index, mapped):
            patch.setattr(module, "ROWS_AT_ONCE", 7)
        yield


def articles(count):
    rng, weights = Random(0), 1 / np.arange(1, len(WORDS) + 1)
    return [" ".join(rng.choices(WORDS, weights, k=40)) for _ in range(count)]


def same(first, second):
    return first == [[(row, pytest.approx(score)) for row, score in hits] for hits in second]


@given(
    st.lists(st.tuples(texts, scopes), min_size=1, max_size=20),
    st.lists(st.tuples(texts, scopes), min_size=1),
    st.booleans(),
)
def test_with_postings_enough_it_is_the_exact_search(rows, queries, is_scoped):
    (sources, own), (asked, within) = (zip(*each, strict=True) for each in (rows, queries))
    fast, plain = (Index.build(sources, scopes=own, exact=exact) for exact in (False, True))
    assert same(*(each.search(asked, 3, within if is_scoped else ()) for each in (fast, plain)))


@pytest.mark.parametrize("groups", [0, 2, 100])
def test_few_postings_keep_nearly_all_of_the_best(groups):
    sources, within = articles(600), [Scope(str(row % groups)) for row in range(600)] if groups else ()
    fast, plain = (
        Index.build(sources, scopes=within, exact=exact, postings=600).search(sources, 3, within)
        for exact in (False, True)
    )
    kept = sum(len({row for row, _ in one} & {row for row, _ in other}) for one, other in zip(fast, plain, strict=True))
    assert kept > 0.97 * 3 * 600


def test_a_query_of_only_common_terms_reads_some_of_their_postings():
    sources = [*["oil rose"] * 700, "oil sugar"]
    assert Index.build(sources, postings=1).search(["sugar oil"], 2)[0][0].row == 700
    assert list(map(len, Index.build(sources, postings=1).search(["sugar oil", "oil", "tea"], 2))) == [2, 2, 0]


def is_mapped(array):
    return isinstance(array, mmap.mmap) or (array is not None and is_mapped(getattr(array, "base", None)))


def test_a_large_index_is_mapped_and_can_be_added_to_and_saved_in_its_place(tmp_path):
    sources = articles(40)
    Index.build(sources[:25]).save(tmp_path)
    assert json.loads((tmp_path / "index.json").read_bytes())["format_version"] == 2
    loaded = Index.load(tmp_path)
    for each in (loaded, Index.build(sources)):
        matrices = (each._counts, each._bounded_ranker.weights, each._bounded_ranker.postings)
        assert all(is_mapped(part) for matrix in matrices for part in (matrix.data, matrix.indices))
    loaded.save(tmp_path)
    loaded.add(sources[25:])
    loaded.save(tmp_path)
    assert same(Index.load(tmp_path).search(sources, 3), Index.build(sources, exact=True).search(sources, 3))
    assert sorted(Index.load(tmp_path).terms(30)) == sorted(sources[30].split())


def test_form_letters_cost_a_few_checks_each_and_still_get_neighbours():
    letter = "dear customer number {} your order has been sent and will arrive within three working days"
    sources = [*map(letter.format, range(600)), "your order is late", "three days of rain", "dear friend"]
    targets = ["your order is on its way"] * 600 + ["late", "rain", "friend"]
    gives_away, checks = SelfFilter(sources, targets).gives_away, []
    retriever = Retriever(Index.build(sources, exact=True), sources, targets)
    found = retriever.neighbours(sources, 2, lambda *pair: checks.append(1) or gives_away(*pair))
    assert all(len(own) == 2 and min(each.row for each in own) >= 600 for own in found[:600])
    assert len(checks) < 50 * 600
