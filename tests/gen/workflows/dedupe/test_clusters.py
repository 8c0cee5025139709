from itertools import combinations
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.workflows.dedupe.clusters import Clusters


def groups(leaders):
    return sorted([entry for entry, own in enumerate(leaders) if own == leader] for leader in set(leaders))


def cluster(kinds, candidates, wrong=(), wrong_score=0.6, apart=()):
    asked, clusters = [], Clusters(len(kinds), apart)

    def match(pairs):
        asked.extend(pairs)
        return [pair in wrong or kinds[pair[0]] == kinds[pair[1]] for pair in pairs]

    proposals = [(a, b) for a, b in candidates if (a, b) in wrong or kinds[a] == kinds[b]]
    clusters.grow(sorted(proposals, key=lambda pair: -wrong_score if pair in wrong else -0.9), match)
    assert len(asked) == len(set(asked) - set(proposals))
    return groups(clusters.representatives()), len(asked)


@given(st.lists(st.integers(0, 4), max_size=25))
def test_a_judge_that_is_always_right_gives_the_true_clusters(kinds):
    assert cluster(kinds, list(combinations(range(len(kinds)), 2)))[0] == groups(kinds)


@given(st.integers(0, 7), st.integers(8, 15), st.sampled_from([0.6, 0.9, 0.99]))
def test_one_wrong_pair_does_not_chain_two_clusters(first, second, score):
    found, _ = cluster([0] * 8 + [1] * 8, list(combinations(range(16), 2)), [(first, second)], score)
    assert all(min(sum(entry < 8 for entry in each), sum(entry >= 8 for entry in each)) <= 1 for each in found)


@given(st.lists(st.sampled_from(list(combinations(range(9), 2))), min_size=1))
def test_no_chain_of_matches_joins_a_pair_that_is_to_stay_apart(apart):
    found, _ = cluster([0] * 10, list(combinations(range(10), 2)), apart=apart)
    assert not any(set(pair) <= set(each) for pair in apart for each in found)
    assert len(found) < 10


def test_the_pairs_judged_grow_with_the_rows_and_not_their_square():
    found, asked = cluster([0] * 500, [(entry, entry + 1) for entry in range(499)])
    assert (len(found), asked < 9 * 500) == (1, True)


@pytest.mark.slow
def test_a_huge_cluster_is_judged_in_large_batches():
    rng, batches, clusters = Random(0), [], Clusters(5000)
    proposals = [tuple(sorted(rng.sample(range(5000), 2))) for _ in range(15_000)]
    clusters.grow(proposals, lambda pairs: batches.append(pairs) or [True] * len(pairs))
    assert max(map(len, groups(clusters.representatives()))) > 4900
    assert len(batches) < 30


def test_a_judge_that_errs_on_one_pair_in_eight_makes_no_giant_cluster():
    rng, clusters = Random(0), Clusters(2000)
    hubs = set(rng.sample(range(2000), 100))
    proposals = [tuple(sorted(rng.sample(range(2000), 2))) for _ in range(6000)]
    clusters.grow(proposals, lambda pairs: [rng.random() < (0.04 if hubs.isdisjoint(each) else 0.9) for each in pairs])
    assert max(map(len, groups(clusters.representatives()))) < 100
