"""Our scores against two independent implementations. Terms are given ready-made, so only the formula is compared."""

import random

import bm25s
import pytest
import tantivy

from retrieval import Index
from retrieval.ranking import K1, B


def texts(count, longest, seed):
    rng = random.Random(seed)
    words, weights = [f"w{rank}" for rank in range(600)], [1 / (rank + 1) for rank in range(600)]
    return [" ".join(rng.choices(words, weights, k=rng.randint(1, longest))) for _ in range(count)]


def our_scores(documents, queries):
    return [dict(hits) for hits in Index.build(documents, "und").search(queries, k=len(documents))]


def test_scores_equal_those_of_tantivy():
    documents, queries = texts(400, longest=900, seed=0), texts(25, longest=12, seed=1)
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="whitespace")
    builder.add_integer_field("row", stored=True)
    schema = builder.build()
    index = tantivy.Index(schema)
    writer = index.writer(num_threads=1)
    for row, text in enumerate(documents):
        writer.add_document(tantivy.Document(text=text, row=row))
    writer.commit()
    index.reload()
    searcher = index.searcher()

    for query, ours in zip(queries, our_scores(documents, queries), strict=True):
        terms = [(tantivy.Occur.Should, tantivy.Query.term_query(schema, "text", term)) for term in query.split()]
        hits = searcher.search(tantivy.Query.boolean_query(terms), len(documents)).hits
        # tantivy keeps the constant factor that Lucene dropped.
        theirs = {searcher.doc(address)["row"][0]: score / (K1 + 1) for score, address in hits}
        assert ours == pytest.approx(theirs, rel=1e-4)


def test_scores_equal_those_of_bm25s():
    # bm25s does not round lengths as Lucene does from 41 terms on.
    documents, queries = texts(400, longest=40, seed=2), texts(25, longest=30, seed=3)
    index = bm25s.BM25(k1=K1, b=B, method="lucene")
    index.index([document.split() for document in documents], show_progress=False)

    for query, ours in zip(queries, our_scores(documents, queries), strict=True):
        theirs = {row: score for row, score in enumerate(index.get_scores(query.split()).tolist()) if score}
        assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize("documents", [["oil up", "oil down", "gold up", "tin down"], ["oil up", "oil down"]])
def test_a_word_in_half_or_all_of_the_documents_has_weight(documents):
    (hits,) = Index.build(documents).search(["oil"], k=4)
    assert [hit.row for hit in hits] == [0, 1]
    assert all(hit.score > 0.05 for hit in hits)
