import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Index

TEXTS = ["AT&T shares rose 5/8", "Wheat exports fell", "", "Oil or gas, up or down", "Wheat prices rose"]


def found(index, query, k=10):
    return [hit.row for hit in index.search([query], k)[0]]


@pytest.mark.parametrize(
    ("query", "rows"),
    [("wheat export", [1, 4]), ("zebra", []), ("", []), ("the of", []), ("-wheat", [1, 4]), ("whe*", [])],
)
def test_only_rows_that_share_a_term_are_found(query, rows):
    assert found(Index.build(TEXTS), query) == rows


def test_query_syntax_is_plain_text():
    index = Index.build(TEXTS)
    assert index.search(['AT&T (NYSE: T) "up" 5/8 OR -x*']) == index.search(["at t nyse t up 5 8 x"])
    assert found(index, 'AT&T (NYSE: T) "up" 5/8 OR -x*') == [0, 3]


@pytest.mark.parametrize("texts", [[], [""], ["the", "..."]])
def test_a_corpus_without_terms_finds_nothing(texts):
    assert Index.build(texts).search(["oil", ""]) == [[], []]


def test_no_queries_and_no_hits_may_be_asked_for():
    assert Index.build(TEXTS).search([]) == []
    assert Index.build(TEXTS).search(["wheat"], k=0) == [[]]


def test_ties_go_to_the_earlier_row():
    assert found(Index.build(["gold"] + ["oil rose"] * 600), "oil", k=3) == [1, 2, 3]


def test_a_single_string_is_not_taken_for_a_list_of_characters():
    with pytest.raises(TypeError, match="list"):
        Index.build("one text")
    with pytest.raises(TypeError, match="list"):
        Index.build(TEXTS).search("wheat")


def test_a_saved_index_gives_the_same_hits_in_its_language(tmp_path):
    index = Index.build(["東京で大雨が降った", "大阪は晴れた", "京都で雪が降る"], language="ja")
    index.save(tmp_path)
    assert Index.load(tmp_path).search(["東京に降った"]) == index.search(["東京に降った"])
    assert found(Index.load(tmp_path), "東京に降った") == [0, 2]


def test_a_newer_format_is_refused(tmp_path):
    Index.build(TEXTS).save(tmp_path)
    (tmp_path / "index.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        Index.load(tmp_path)


@given(st.lists(st.lists(st.sampled_from(["oil", "gas", "rose", "the"])).map(" ".join), min_size=1))
def test_indexed_texts_find_what_they_would_if_analysed_again(texts):
    index = Index.build(iter(texts))
    assert index.search(texts[::-1]) == index.search([f"{text} " for text in texts[::-1]])
