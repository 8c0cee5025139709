import ssl
import subprocess
from base64 import b64encode
from hashlib import sha256

import pytest

import gen
from tests import toy
from tests.search_server.proxy import Proxy

pytestmark = pytest.mark.slow

QUERIES = toy.rows(8, seed=4)
SECRET = "s3cret-value"
LOGINS = {
    f"ApiKey {SECRET}": {"GEN_SEARCH_API_KEY": SECRET + "\n"},
    f"Basic {b64encode(f'ann:{SECRET}'.encode()).decode()}": {
        "GEN_SEARCH_USERNAME": "ann",
        "GEN_SEARCH_PASSWORD": SECRET,
    },
}


def authorizations(server):
    return {
        value for each in server.requests for name, value in each.headers.items() if name.lower() == "authorization"
    }


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    """Or the server would not be asked for the neighbours that another test has found."""
    monkeypatch.setenv("GEN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=LOGINS, ids=["key", "password"])
def login(request, monkeypatch):
    for variable, value in LOGINS[request.param].items():
        monkeypatch.setenv(variable, value)
    return request.param


@pytest.fixture
def archive(server):
    """A user's own index, and the overrides that search it."""
    name = f"{server.prefix}-archive"
    rows = {"x": ("oil rose", "red", "A", "2020-01-01"), "y": ("oil and tin fell", "blue", "B", "2020-03-01")}
    for key, (body, title, outlet, day) in rows.items():
        fields = {"body": body, "meta": {"title": title}, "outlet": outlet, "day": day}
        server.ask("PUT", f"/{name}/_doc/{key}?refresh=true", fields)
    return [*server.overrides, f"retrieval.index={name}", "retrieval.fields={source: body, target: meta.title}"]


def test_a_run_predicts_the_same_on_the_other_back_end(server, config, explain, run_folder):
    gen.train(config, ["retrieval.k=3", *server.overrides])
    assert explain(QUERIES).neighbours() == explain(QUERIES, "retrieval.backend=embedded").neighbours() != [[]] * 8
    server.requests.clear()
    there = explain(QUERIES, *server.overrides, run=run_folder)
    assert server.sent("_msearch")
    assert there.neighbours() == explain(QUERIES, run=run_folder).neighbours()


def test_credentials_reach_only_an_address_that_the_user_gave(
    server, login, config, explain, cli, tmp_path, monkeypatch
):
    gen.train(config, ["retrieval.k=3", *server.overrides])
    assert authorizations(server) == {login}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    server.requests.clear()
    assert "no address" in explain(QUERIES).error
    assert (
        "no address"
        in cli(
            "retrieve", "--config", tmp_path / "run/config.yaml", "--input=-", "--output=-", stdin='{"source": "bal"}'
        ).error
    )
    assert not server.requests
    assert explain(QUERIES, f"retrieval.url={server.url}").status == 0
    monkeypatch.setenv("GEN_SEARCH_URL", server.url)
    assert explain(QUERIES).status == 0


def test_a_refusal_that_quotes_the_credentials_is_masked(server, login, retrieve):
    server.spoil = lambda request, forward: (401, {"error": {"type": "security", "reason": f"{login} {SECRET}"}})
    result = retrieve(*server.overrides, rows=QUERIES)
    assert "401" in result.error
    assert "GEN_SEARCH_API_KEY" in result.error
    assert not [secret for secret in (SECRET, login) if secret in result.err]


@pytest.mark.parametrize(
    "setting",
    [
        f"url=https://ann:{SECRET}@127.0.0.1:9",
        f"url=https://127.0.0.1:9?key={SECRET}",
        f"url=ann:{SECRET}",
        f"password={SECRET}",
    ],
)
def test_credentials_in_a_config_are_refused_and_not_repeated(retrieve, setting):
    error = retrieve(f"retrieval.{setting}").error
    assert f"retrieval.{setting.partition('=')[0]}" in error
    assert SECRET not in error


@pytest.fixture
def secure(server, tmp_path, monkeypatch):
    """With a CA that lacks a key usage, as Elasticsearch's own does, and with the strictness of Python 3.13."""
    for name, more in (("ca", ""), ("node", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1")):
        request = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        )
        subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)
    tls, create = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context
    tls.load_cert_chain(tmp_path / "node.pem", tmp_path / "node.key")

    def strictly(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strictly)
    with Proxy(server.upstream, server.disguise, tls) as proxy:
        proxy.overrides = [*server.overrides, f"retrieval.url={proxy.url}"]
        yield proxy


def test_a_certificate_is_checked_against_the_ca_file(secure, retrieve, tmp_path):
    assert "CA's file" in retrieve(*secure.overrides, rows=QUERIES).error
    assert "no certificate" in retrieve(*secure.overrides, f"retrieval.ca_file={tmp_path}/ca.key", rows=QUERIES).error
    assert not secure.requests
    assert all(retrieve(*secure.overrides, f"retrieval.ca_file={tmp_path}/ca.pem", rows=QUERIES).neighbours())


def test_a_certificate_is_checked_against_a_fingerprint(secure, retrieve, tmp_path):
    right = sha256(ssl.PEM_cert_to_DER_cert((tmp_path / "node.pem").read_text())).digest().hex(":").upper()
    assert "fingerprint" in retrieve(*secure.overrides, f"retrieval.ca_fingerprint={'a' * 64}", rows=QUERIES).error
    assert not secure.requests
    assert all(retrieve(*secure.overrides, f"retrieval.ca_fingerprint={right}", rows=QUERIES).neighbours())


def test_a_users_index_is_only_read(server, archive, config, retrieve, explain, cli, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "oil rose", "target": "red"}])
    assert retrieve(*archive).neighbours("id") == [["y"]]
    gen.train(config, ["retrieval.k=3", *archive])
    assert not (tmp_path / "run/index/documents.arrow").exists()
    assert explain([{"source": "oil"}]).neighbours("target") == [["red", "blue"]]
    assert "never changes" in cli("extend", "--run", tmp_path / "run", "--input=-").error
    assert {each.path.split("?")[0].rpartition("/")[2] for each in server.requests} == {
        "_field_caps",
        "_msearch",
    }


def test_a_users_index_takes_restrictions(archive, retrieve, tmp_path):
    rows = [
        {"source": "oil", "target": "t", "outlet": outlet, "day": day}
        for outlet, day in [("B", "2020-04-01"), ("B", "2020-03-01")]
    ]
    toy.write_jsonl(tmp_path / "train.jsonl", rows)
    overrides = [*archive, "retrieval.same=outlet", "retrieval.earlier=day"]
    assert "outlet.keyword" in retrieve(*overrides, rows=rows).error
    assert retrieve(*overrides, "retrieval.fields.same=outlet.keyword", rows=rows).neighbours("id") == [["y"], []]


@pytest.mark.parametrize(("setting", "message"), [("fields.source=text", "body"), ("index=gen-test-none", "404")])
def test_a_wrong_index_or_field_is_an_error(archive, retrieve, setting, message):
    assert message in retrieve(*archive, f"retrieval.{setting}", rows=QUERIES).error


def test_a_change_to_a_users_index_is_seen_by_the_next_job(server, archive, retrieve, tmp_path):
    toy.write_jsonl(tmp_path / "train.jsonl", [{"source": "tin", "target": "red"}])
    assert retrieve(*archive).neighbours("target") == [["blue"]]
    server.ask("POST", f"/{server.prefix}-archive/_update/y?refresh=true", {"doc": {"meta": {"title": "pink"}}})
    assert retrieve(*archive).neighbours("target") == [["pink"]]


@pytest.mark.parametrize("kind", ["nested", "object"])
def test_a_target_inside_a_nested_field_or_an_array_is_found(server, retrieve, kind):
    name = f"{server.prefix}-archive"
    server.ask("PUT", f"/{name}", {"mappings": {"properties": {"meta": {"type": kind}}}})
    server.ask("PUT", f"/{name}/_doc/x?refresh=true", {"body": "oil", "meta": [{"title": "red"}, {"title": ["pink"]}]})
    overrides = [*server.overrides, f"retrieval.index={name}", "retrieval.fields={source: body, target: meta.title}"]
    assert retrieve(*overrides, rows=[{"source": "oil"}]).neighbours("target") == [["red pink"]]
    if kind == "nested":
        assert "nested field" in retrieve(*overrides, "retrieval.fields.source=meta.title", rows=QUERIES).error


def test_a_target_that_the_index_does_not_store_is_refused(server, retrieve):
    name = f"{server.prefix}-archive"
    server.ask("PUT", f"/{name}", {"mappings": {"_source": {"excludes": ["target"]}}})
    server.ask("PUT", f"/{name}/_doc/x?refresh=true", {"source": "oil", "target": "red"})
    assert "no text for target" in retrieve(*server.overrides, f"retrieval.index={name}", rows=QUERIES).error
