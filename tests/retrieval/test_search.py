"""The contract: what every back end must do."""

import random

import pytest

from retrieval import Index, Scope
from retrieval.documents import Document, Documents
from retrieval.server.clients import Access
from retrieval.server.connection import Connection
from retrieval.server.own_index import ServerIndex
from tests import toy

pytestmark = pytest.mark.slow


def rows(hits):
    return [[hit.row for hit in each] for each in hits]


class Contract:
    def test_the_best_come_first_and_there_is_no_filler(self, build):
        index = build(["oil prices rose", "wheat fell", "oil output was cut again this year", ""])
        assert rows(index.search(["oil price", "unheard of", "", "  ", "the"], k=50)) == [[0, 2], [], [], [], []]
        assert index.search(["oil"], k=0) == [[]]
        assert index.search([], k=3) == []

    def test_ties_go_to_the_earlier_row(self, build):
        assert rows(build(["wheat"] + ["oil rose"] * 450).search(["oil"], k=3)) == [[1, 2, 3]]

    def test_a_word_in_half_of_the_rows_has_weight(self, build):
        (hits,) = build(["oil", "oil", "tin", "tin"]).search(["oil"], k=4)
        assert [hit.score > 0 for hit in hits] == [True, True]

    def test_a_query_has_no_syntax(self, build):
        index = build(["x marks it", "AT&T is up", "xylophone", "NYSE rules"])
        assert sorted(rows(index.search(['AT&T (NYSE: T) "up" 5/8 OR -x*'], k=9))[0]) == [0, 1, 3]

    def test_japanese_is_searched_by_base_forms(self, build):
        index = build(["東京で雨が降った。", "関西国際空港が開港した。", "これはそれです。"], language="ja")
        assert rows(index.search(["雪が降る", "空港", "これは"], k=3)) == [[0], [1], []]

    def test_a_scope_narrows_the_rows_and_keeps_their_scores(self, build):
        index = build(["oil"] * 4, scopes=[Scope("A b", -5), Scope("a", 1), Scope("A b", 2), Scope("A b", 3)])
        scopes = [Scope(), Scope("A b"), Scope(time=2), Scope("A b", 3), Scope("other"), Scope(time=-5)]
        found = index.search(["oil"] * len(scopes), 9, scopes)
        assert rows(found) == [[0, 1, 2, 3], [0, 2, 3], [0, 1], [0, 2], [], []]
        assert len({hit.score for hits in found for hit in hits}) == 1

    @pytest.mark.parametrize("words", [8, 3000])
    def test_scores_are_those_of_the_embedded_index_however_long_the_query(self, build, words):
        rng, known = random.Random(0), [f"{word}{number}" for word in toy.WORDS[:30] for number in range(110)]
        texts = [" ".join(rng.choices(known, k=rng.randint(20, 300))) for _ in range(400)]
        queries = [" ".join(rng.sample(known, words) + known[:2] * 2) for _ in range(3)]
        for found, plain in zip(build(texts).search(queries, 5), Index.build(texts).search(queries, 5), strict=True):
            assert [hit.row for hit in found] == [hit.row for hit in plain]
            # Elasticsearch multiplies every score by k1 + 1.
            assert [hit.score / found[0].score for hit in found] == pytest.approx(
                [hit.score / plain[0].score for hit in plain], rel=1e-4
            )


class TestEmbedded(Contract):
    @pytest.fixture
    def build(self):
        return Index.build


class TestEmbeddedInSteps(Contract):
    @pytest.fixture
    def build(self, tmp_path):
        def build(texts, language="en", scopes=()):
            Index.build(texts[:1], language, scopes=scopes[:1]).save(tmp_path)
            index = Index.load(tmp_path)
            index.search(["oil"], 1, [Scope("a")])
            index.add(texts[1:], scopes[1:])
            return index

        return build


class TestServer(Contract):
    @pytest.fixture
    def build(self, server):
        def build(texts, language="en", scopes=()):
            pairs = zip(texts, scopes or [Scope()] * len(texts), strict=True)
            documents = Documents.of(Document(text, "target", *scope) for text, scope in pairs)
            connection = Connection(Access(server.backend, server.url), patience=10)
            return ServerIndex(connection, documents, language, prefix=server.prefix)

        return build
