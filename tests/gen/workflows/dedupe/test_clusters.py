from itertools import combinations
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from gen.workflows.dedupe.clusters import clusters


def groups(leaders):
    return sorted([entry for entry, own in enumerate(leaders) if own == leader] for leader in set(leaders))


def cluster(kinds, candidates, wrong=(), wrong_score=0.6):
    asked = []

    def judge(pairs):
        asked.extend(pairs)
        return [wrong_score if pair in wrong else 0.9 if kinds[pair[0]] == kinds[pair[1]] else None for pair in pairs]

    found = groups(clusters(len(kinds), candidates, judge))
    assert len(asked) == len(set(asked))
    return found, len(asked)


@given(st.lists(st.integers(0, 4), max_size=25))
def test_a_judge_that_is_always_right_gives_the_true_clusters(kinds):
    assert cluster(kinds, list(combinations(range(len(kinds)), 2)))[0] == groups(kinds)


@given(st.integers(0, 7), st.integers(8, 15), st.sampled_from([0.6, 0.9, 0.99]))
def test_one_wrong_pair_does_not_chain_two_clusters(first, second, score):
    found, _ = cluster([0] * 8 + [1] * 8, list(combinations(range(16), 2)), [(first, second)], score)
    assert all(min(sum(entry < 8 for entry in each), sum(entry >= 8 for entry in each)) <= 1 for each in found)


def test_the_pairs_judged_grow_with_the_rows_and_not_their_square():
    found, asked = cluster([0] * 500, [(entry, entry + 1) for entry in range(499)])
    assert (len(found), asked < 9 * 500) == (1, True)


def test_a_huge_cluster_is_judged_in_large_batches():
    rng, batches = Random(0), []

    def judge(pairs):
        batches.append(len(pairs))
        return [rng.random() for _ in pairs]

    candidates = [tuple(sorted(rng.sample(range(5000), 2))) for _ in range(15_000)]
    assert max(map(len, groups(clusters(5000, candidates, judge)))) > 4900
    assert len(batches) < 5000 / 10
