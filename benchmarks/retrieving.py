"""The speed of the embedded index and what it finds, beside other search engines.

  python benchmarks/retrieving.py index CONFIG [ROWS ...]   every training source as a query, beside bm25s, and at scale
  python benchmarks/retrieving.py command CONFIG ROWS ...   the whole `gen retrieve` on made-up articles
  python benchmarks/retrieving.py recall CONFIG ROWS        the bounded search, the exact one and tantivy on those
  python benchmarks/retrieving.py server CONFIG ...         beside the OpenSearch at GEN_TEST_OPENSEARCH_URL
  python benchmarks/retrieving.py analyzer FILE             the Japanese terms, beside those of Lucene's kuromoji

CONFIG is one of the task seq2seq. `tests/search_server/around COMMAND` runs a command with a server.
"""

import gzip
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from internals import Corpus, command, search_at_scale, server_index, terms
from measuring import Line, in_fresh_process, run_named, timed

from retrieval import Hit, Index, Retriever, Searcher, SelfFilter

K = 5
REPEATS = 3
WARM_UP_ROWS = 50
RECALL_QUERIES = 500
TIE = 1e-3  # tantivy's scores differ this much, because it counts rows that have no term
TANTIVY_FACTOR = 2.2  # k1 + 1, which Lucene leaves out of a score
SERVER_QUERIES = 2000
SERVER_WARM_UP_QUERIES = 300

Search = Callable[[list[str], list[str]], object]


def read(config: str) -> tuple[Corpus, list[str], list[str]]:
    """Return a config's corpus, and the sources and the targets of its training rows."""
    corpus = Corpus(config)
    rows = corpus.split("train")
    return corpus, [row.source for row in rows], [row.target for row in rows]


def by_index(sources: list[str], targets: list[str]) -> object:
    return Index.build(sources).search(sources, K)


def by_index_with_self_filter(sources: list[str], targets: list[str]) -> object:
    retriever = Retriever(Index.build(sources), sources, targets)
    return retriever.neighbours(sources, K, SelfFilter(sources, targets).gives_away)


def by_bm25s(sources: list[str], targets: list[str]) -> object:
    """Search with bm25s at its best: tokenized once for both uses, and compiled by numba in the warm-up."""
    import bm25s
    import numba
    import Stemmer

    tokens = bm25s.tokenize(sources, stopwords="en", stemmer=Stemmer.Stemmer("porter"), show_progress=False)
    index = bm25s.BM25(k1=1.2, method="lucene", backend="numba")
    index.index(tokens, show_progress=False)
    return index.retrieve(tokens, k=K, n_threads=numba.get_num_threads(), show_progress=False)


def seconds_of(search: Search, sources: list[str], targets: list[str]) -> float:
    search(sources[:WARM_UP_ROWS], targets[:WARM_UP_ROWS])
    return timed(search, sources, targets)[0]


def made_up_articles(sources: list[str], targets: list[str], count: int) -> Iterator[tuple[str, str]]:
    """Yield sources that are each made of the halves of two real ones, with a target."""
    rng = Random(0)
    for _ in range(count):
        one, other = rng.sample(sources, 2)
        yield one[: len(one) // 2] + other[len(other) // 2 :], rng.choice(targets)


def at_scale(sources: list[str], targets: list[str], count: int) -> str:
    found = search_at_scale(made_up_articles(sources, targets, count), K)
    return (
        f"{found.seconds:.0f} s and {found.gigabytes:.2f} GB: {found.seconds / found.exact_seconds:.2f} × its time, "
        f"with {found.recall:.1%} of its top 3"
    )


def index(config: str, *sizes: str) -> Iterator[Line]:
    _, sources, targets = read(config)

    def seconds(search: Search) -> float:
        return median(in_fresh_process(seconds_of, search, sources, targets) for _ in range(REPEATS))

    theirs = seconds(by_bm25s)
    for work, search in {f"{len(sources):,} articles": by_index, "self-filtered": by_index_with_self_filter}.items():
        ours = seconds(search)
        yield Line(work, "bm25s with numba", f"{theirs / ours:.2f} × its speed ({ours:.1f} and {theirs:.1f} s)")
    for count in map(int, sizes):
        result = in_fresh_process(at_scale, sources, targets, count)
        yield Line(f"{count:,} made-up articles", "the exact search", result)


def seconds_of_command(config: str, count: int) -> float:
    """Return the time of `gen retrieve` on made-up articles, with an empty cache."""
    _, sources, targets = read(config)
    with TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["GEN_CACHE"] = str(folder / "cache")
        with (folder / "train.jsonl").open("w", encoding="utf-8") as file:
            for source, target in made_up_articles(sources, targets, count):
                print(json.dumps({"source": source, "target": target}), file=file)
        settings = {"task": "seq2seq", "model": "unused", "output": f"{name}/run", "data": {"train": file.name}}
        (folder / "config.yaml").write_text(json.dumps(settings), encoding="utf-8")
        return timed(command, "retrieve", "--config", folder / "config.yaml", "--output", folder / "found.jsonl")[0]


def whole_command(config: str, *sizes: str) -> Iterator[Line]:
    first = 0.0
    for count in map(int, sizes):
        seconds = in_fresh_process(seconds_of_command, config, count)
        first = first or seconds
        yield Line(
            f"`gen retrieve`, {count:,} rows", f"{int(sizes[0]):,} rows", f"{seconds:.1f} s: {seconds / first:.1f} ×"
        )


def tantivy_search(index: Index) -> Callable[[list[str]], list[list[Hit]]]:
    """Put the terms of an index into tantivy, and return its search for the best three."""
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="whitespace", index_option="freq")
    schema = builder.build()
    theirs = tantivy.Index(schema)
    writer = theirs.writer(heap_size=2**30, num_threads=1)
    for row in range(len(index)):
        writer.add_document(tantivy.Document(text=" ".join(index.terms(row))))
    writer.commit()
    theirs.reload()
    searcher = theirs.searcher()

    def best(query: str) -> list[Hit]:
        clauses = [tantivy.Query.term_query(schema, "text", term, "freq") for term in index.analyze(query)]
        union = tantivy.Query.boolean_query([(tantivy.Occur.Should, clause) for clause in clauses])
        return [
            Hit(address.doc, score / TANTIVY_FACTOR) for score, address in searcher.search(union, 3, count=False).hits
        ]

    return lambda queries: list(map(best, queries))


def is_among(hit: Hit, best: list[Hit]) -> bool:
    """Return whether a hit is one of the best, or ties with the last of them."""
    return hit.row in {other.row for other in best} or abs(hit.score / best[-1].score - 1) < TIE


def compared_searches(texts: list[str], queries: list[str]) -> Iterator[Line]:
    """Time each way to search a large index, and count how much of the exact top three it finds."""
    built = Index.build(texts)

    def ours(is_exact: bool, postings: int | None) -> Callable[[list[str]], list[list[Hit]]]:
        built.exact = is_exact
        built.postings = postings
        return built.search

    searches: dict[str, Callable[[], Callable[[list[str]], list[list[Hit]]]]] = {
        "exact": lambda: ours(True, None),
        "6,000 postings": lambda: ours(False, 6000),
        "measured postings": lambda: ours(False, None),
        "tantivy": lambda: tantivy_search(built),
    }
    exact = ours(True, None)(queries)
    for name, prepare in searches.items():
        search = prepare()
        search(queries[:1])
        seconds, found = timed(search, queries)
        pairs = zip(found, exact, strict=True)
        kept = sum(is_among(hit, best) for hits, best in pairs for hit in hits)
        result = f"{len(queries) / seconds:,.0f} queries/s, with {kept / sum(map(len, exact)):.1%} of its top 3"
        yield Line(f"{len(texts):,} rows, {name}", "the exact search", result)


def recall(config: str, count: str) -> Iterator[Line]:
    _, sources, targets = read(config)
    texts = [source for source, _ in made_up_articles(sources, targets, int(count) + RECALL_QUERIES)]
    return compared_searches(texts[RECALL_QUERIES:], texts[:RECALL_QUERIES])


def queries_per_second(searcher: Searcher, sources: Sequence[str]) -> float:
    """Return the rate by wall time, since a server is another process."""
    searcher.search(Random(1).choices(sources, k=SERVER_WARM_UP_QUERIES), K)
    start = time.perf_counter()
    searcher.search(Random(0).choices(sources, k=SERVER_QUERIES), K)
    return SERVER_QUERIES / (time.perf_counter() - start)


def shared_hits(first: Sequence[list[Hit]], second: Sequence[list[Hit]]) -> float:
    pairs = list(zip(first, second, strict=True))
    shared = sum(len({hit.row for hit in one} & {hit.row for hit in other}) for one, other in pairs)
    return shared / sum(max(len(one), len(other)) for one, other in pairs)


def server(*configs: str) -> Iterator[Line]:
    url = os.environ.get("GEN_TEST_OPENSEARCH_URL") or sys.exit("Set GEN_TEST_OPENSEARCH_URL to a server for tests.")
    for config in configs:
        corpus, sources, targets = read(config)
        unseen = [row.source for row in corpus.split("dev")]
        searchers = [Index.build(sources, corpus.config.language)]
        searchers.append(server_index(url, sources, targets, corpus.config.language))
        shared = shared_hits(*(searcher.search(unseen, K) for searcher in searchers))
        rates = " and ".join(f"{queries_per_second(searcher, sources):,.0f}" for searcher in searchers)
        yield Line(config, "OpenSearch", f"{rates} queries/s; {shared:.1%} of the top {K} shared")


def analyzer(file: str) -> Iterator[Line]:
    """Compare with a gzipped JSONL file of texts and their terms."""
    shared = 0
    total = 0
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            ours = Counter(terms(row["text"], "ja"))
            theirs = Counter(row["terms"])
            shared += (ours & theirs).total()
            total += ours.total() + theirs.total()
    yield Line("the Japanese analyzer", "kuromoji", f"term F1 {2 * shared / total:.4f}")


def main(arguments: Sequence[str]) -> None:
    benchmarks: dict[str, Callable[..., Iterator[Line]]] = {
        "index": index,
        "command": whole_command,
        "recall": recall,
        "server": server,
        "analyzer": analyzer,
    }
    run_named(benchmarks, arguments, __doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
