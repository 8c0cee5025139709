import json
from itertools import count
from threading import Event

import pytest

from retrieval import Index
from retrieval.documents import Document, Documents
from retrieval.server.clients import Access
from retrieval.server.connection import Connection, ServerError
from retrieval.server.own_index import ServerIndex
from tests import toy
from tests.search_server.proxy import Request

pytestmark = pytest.mark.slow

SOURCES = [row["source"] for row in toy.rows(500)]
QUERIES = SOURCES[:70]
BUSY = {"status": 429, "error": {"type": "rejected_execution_exception", "reason": "queue is full"}}


def make(server, sources=SOURCES, patience=10, **settings):
    documents = Documents.of(Document(source, "target") for source in sources)
    connection = Connection(Access(server.backend, server.url), patience)
    return ServerIndex(connection, documents, prefix=server.prefix, **settings)


def is_right(index):
    plain = Index.build(SOURCES).search(QUERIES, 1)
    return [hits[0].row for hits in index.search(QUERIES, 1)] == [hits[0].row for hits in plain]


def spoil(server, endpoint, how, times=None):
    """`how` is given the function that forwards the request."""
    turns = count()

    def maybe(request, forward):
        return how(forward) if endpoint in request.path and (times is None or next(turns) < times) else forward()

    server.spoil = maybe


def lose_the_answer(forward):
    forward()


def reject_an_item(forward):
    status, answer = forward()
    if "responses" in answer:
        answer["responses"][-1] = BUSY
    else:
        answer["items"][-1] = {"create": BUSY}
    return status, answer


def time_out(forward):
    status, answer = forward()
    answer["responses"][0] |= {"timed_out": True, "hits": {"hits": []}}
    return status, answer


FAULTS = {"down": lambda _: None, "lost": lose_the_answer, "503": lambda _: (503, {}), "item": reject_an_item}


def test_the_same_rows_are_loaded_once_and_other_rows_get_another_index(server):
    first = make(server)
    server.requests.clear()
    assert make(server).name == first.name
    assert not server.sent("_bulk")
    assert len({first.name, make(server, SOURCES[:9]).name, make(server, analyzer="whitespace").name}) == 3
    assert is_right(first)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_nothing(server, fault):
    spoil(server, "_bulk", FAULTS[fault], times=3)
    index = make(server)
    spoil(server, "_msearch", FAULTS[fault], times=3)
    assert is_right(index)
    assert len(server.sent("_bulk")) > 3
    assert len(server.sent("_msearch")) > 3


@pytest.mark.parametrize("how", [*FAULTS.values(), time_out], ids=[*FAULTS, "partial"])
def test_a_lasting_fault_is_an_error_and_never_an_empty_result(server, how):
    index = make(server, SOURCES[:9], patience=0.3)
    spoil(server, "_msearch", how)
    with pytest.raises(ServerError, match=rf"{server.url}.*Gave up"):
        index.search(QUERIES[:2], 1)


def test_only_the_failed_item_is_sent_again(server):
    index = make(server, SOURCES[:9])
    spoil(server, "_msearch", reject_an_item, times=1)
    index.search(QUERIES[:5], 1)
    assert [request.body.count(b'"match"') for request in server.sent("_msearch")] == [5, 1]


def test_a_half_built_index_is_finished_before_it_is_searched(server):
    server.spoil = lambda request, forward: None if b'"_id":"400"' in request.body else forward()
    with pytest.raises(ServerError):
        make(server, patience=0)
    server.ask("POST", f"/{server.prefix}*/_refresh")
    assert server.ask("GET", f"/{server.prefix}*/_count")["count"] == 400
    server.spoil = lambda request, forward: forward()
    index = make(server)
    assert index.search([SOURCES[450]], 1)[0][0].row == 450


def test_a_strangers_index_of_the_same_name_is_left_alone(server):
    name = make(server, SOURCES[:9]).name
    server.ask("DELETE", f"/{name}")
    server.ask("PUT", f"/{name}/_doc/mine?refresh=true", {"note": "keep"})
    server.requests.clear()
    with pytest.raises(ServerError, match="gen did not make"):
        make(server, SOURCES[:9])
    assert {request.method for request in server.requests} <= {"GET", "HEAD"}


def test_an_unknown_analyzer_is_named(server):
    with pytest.raises(ServerError, match=r"nonesuch.*Name an analyzer"):
        make(server, analyzer="nonesuch")


def test_a_server_without_kuromoji_gets_the_install_command(server):
    def without_the_plugin(request, _):
        return server.forward(request._replace(body=request.body.replace(b"kuromoji", b"absent")))

    server.spoil = without_the_plugin
    with pytest.raises(ServerError, match=f"{server.backend}-plugin install analysis-kuromoji"):
        make(server, language="ja")


@pytest.mark.parametrize("version", [8, 9])
def test_both_major_versions_are_searched(server, version):
    server.version = version
    assert make(server, SOURCES[:9]).search([SOURCES[4]], 1)[0][0].row == 4


def test_the_proxy_refuses_what_elasticsearch_8_does(server):
    server.disguise, headers = True, {"Accept": "application/vnd.elasticsearch+json; compatible-with=9"}
    assert server.forward(Request("GET", "/", headers, b""))[0] == 400
    server.version = 9
    assert server.forward(Request("GET", "/", headers, b""))[0] == 200


def test_a_request_that_hangs_is_tried_again(server, monkeypatch):
    name, release = make(server, SOURCES[:9]).name, Event()
    monkeypatch.setattr("retrieval.server.connection._SHORTEST_TIMEOUT", 1)
    spoil(server, name, lambda _: release.wait(30) and None, times=1)
    assert make(server, SOURCES[:9], patience=1).name == name
    release.set()


def test_a_bulk_is_bounded_by_its_bytes_and_halved_when_it_is_too_large(server, monkeypatch):
    monkeypatch.setattr("retrieval.server.own_index._BYTES_PER_REQUEST", 2000)
    server.spoil = lambda request, forward: (413, None) if len(request.body) > 3000 else forward()
    assert is_right(make(server))
    sizes = [len(request.body) for request in server.sent("_bulk")]
    assert 3000 < max(sizes) < 10_000
    with pytest.raises(ServerError, match=r"One row is too long.*max_content_length"):
        make(server, ["bal " * 1000])


def test_a_server_that_chooses_its_own_shards_gets_none(server):
    reason = (
        "Settings [index.auto_expand_replicas,index.number_of_shards] are not available when running in serverless mode"
    )
    refusal = 400, {"error": {"type": "illegal_argument_exception", "reason": reason}}
    server.spoil = lambda request, forward: refusal if b"number_of_shards" in request.body else forward()
    assert make(server, SOURCES[:9]).search([SOURCES[4]], 1)[0][0].row == 4


def test_a_server_that_wants_signed_requests_is_told_apart(server):
    refusal = 403, {"Message": "User: anonymous is not authorized to perform: es:ESHttpGet"}
    server.spoil = lambda request, forward: refusal
    with pytest.raises(ServerError, match="SigV4"):
        make(server, SOURCES[:9])


def test_a_user_dictionary_is_folded_as_the_embedded_index_folds_it(server):
    dictionary = {"ＮＴＴﾄﾞｺﾓ": ["ＮＴＴ", "ﾄﾞｺﾓ"], "NTTドコモ": ["NTT", "ドコモ"]}
    spoil(server, server.prefix, lambda _: (404, {}))
    with pytest.raises(ServerError):
        make(server, SOURCES[:9], language="ja", user_dictionary=dictionary)
    analyzer = json.loads(server.requests[-1].body)["settings"]["analysis"]["analyzer"]["with_dictionary"]
    (rule,) = analyzer["user_dictionary_rules"]
    assert rule.split(",")[0] == "NTTドコモ"
    assert rule.split(",")[1].lower().split() == Index.build([], "ja", dictionary).analyze("ＮＴＴドコモ")
