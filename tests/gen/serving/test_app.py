import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import jsonschema
import pytest

import gen
from gen.inference.predictor import Predictor
from tests import toy
from tests.release.test_3701067 import nearly

pytestmark = pytest.mark.slow

TASKS = ["seq2seq", "classify", "ner", "qa", "match", "extract"]
ROWS = [{"article": row["source"]} for row in toy.rows(12, seed=3)]


def predict(client, rows, **more):
    return client.post("/predict", json={"rows": rows, **more})


def counted(client, name):
    return float(re.search(rf"^{re.escape(name)} (.*)", client.get("/metrics").text, re.MULTILINE)[1])


def is_valid(schema, name, value):
    return jsonschema.Draft202012Validator(schema | {"$ref": f"#/components/schemas/{name}"}).is_valid(value)


def until(holds):
    for _ in range(3000):
        if holds():
            return
        time.sleep(0.01)
    pytest.fail("it never came about")


@pytest.fixture
def held(monkeypatch):
    """Keeps the model waiting until it is set, and notes the sources of each batch."""
    go, outcomes = Event(), Predictor.outcomes
    go.batches = []

    def waiting(self, items, job):
        go.batches.append([item.row.source for item in items])
        assert go.wait(30)
        if any("fault" in source for source in go.batches[-1]):
            raise KeyError(go.batches[-1])
        return outcomes(self, items, job)

    monkeypatch.setattr(Predictor, "outcomes", waiting)
    yield go
    go.set()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("count", [1, 2])
def test_it_gives_what_generate_gives_and_what_its_schema_says(serve, cli, run_of, task, count):
    (run, rows), client = run_of(task), serve(*[run_of(task)[0]] * count, explain=True)
    lines = "\n".join(map(json.dumps, rows))
    written = cli("generate", *[f"--run={run}"] * count, "--input=-", "--output=-", "--explain", stdin=lines).rows
    answer, schema = predict(client, rows, explain=True).json(), client.get("/openapi.json").json()
    assert answer["predictions"] == nearly([row["prediction"] for row in written])
    assert answer["explanations"] == nearly(
        [{key: row[key] for key in ("model_input", "neighbours")} for row in written]
    )
    own = ["confidence"] if task == "seq2seq" else []
    assert list(predict(client, rows).json()) == ["predictions", "warnings", *own]
    assert answer.get("confidence", []) == [row["confidence"] for row in written if own]
    assert answer["warnings"] == [row["warnings"] for row in written]
    assert is_valid(schema, "Request", {"rows": rows, "explain": True})
    assert is_valid(schema, "Response", answer)
    assert not is_valid(schema, "Request", {"rows": [{}]})
    assert not is_valid(schema, "Response", {"predictions": [7], "warnings": [[]], "confidence": [0]})


@pytest.mark.parametrize(
    ("task", "empty"), [("seq2seq", ""), ("ner", []), ("classify", None), ("qa", None), ("match", None)]
)
def test_a_blank_row_has_an_empty_prediction_and_a_warning(serve, run_of, task, empty):
    run, rows = run_of(task)
    client = serve(run, explain=True)
    blank = dict.fromkeys(client.get("/run").json()["fields"], " ")
    decoding = {"n_best": 2} if client.get("/run").json()["ranks"] else {}
    answer = predict(client, [rows[0], blank], explain=True, decoding=decoding).json()
    assert answer["predictions"][1] == empty
    assert ["blank" in warnings for warnings in answer["warnings"]] == [False, True]
    schema = client.get("/openapi.json").json()
    assert is_valid(schema, "Response", answer)
    assert not is_valid(schema, "Response", {"predictions": answer["predictions"]})


@pytest.mark.parametrize("task", TASKS)
def test_a_null_input_is_blank_and_a_missing_key_is_refused(serve, run_of, task):
    run, rows = run_of(task)
    client = serve(run)
    given = [rows[0], dict.fromkeys(client.get("/run").json()["fields"])]
    assert ["blank" in warnings for warnings in predict(client, given).json()["warnings"]] == [False, True]
    assert is_valid(client.get("/openapi.json").json(), "Request", {"rows": given})
    assert predict(client, [rows[0], {}]).status_code == 422


@pytest.mark.parametrize("job", ["record_run", "tags_run"])
def test_records_and_several_labels_come_with_their_review_marks_and_follow_the_schema(serve, request, job):
    run, rows = request.getfixturevalue(job)
    rows = [*rows, dict.fromkeys(rows[0], " ")]
    client = serve(run, overrides=["review.threshold=0.5"])
    answer = predict(client, rows, details=True).json()
    wanted = gen.load(run, ["review.threshold=0.5"]).predict(rows, scores=True)
    assert answer["predictions"] == nearly([row["prediction"] for row in wanted])
    assert answer["needs_review"] == [row["needs_review"] for row in wanted]
    schema = client.get("/openapi.json").json()
    assert is_valid(schema, "Response", answer)
    assert is_valid(schema, "Request", {"rows": rows})
    for field in rows[0]:
        incomplete = [{name: text for name, text in rows[0].items() if name != field}]
        assert not is_valid(schema, "Request", {"rows": incomplete})
        assert predict(client, incomplete).status_code == 422


def test_without_the_flag_nothing_shows_training_targets_or_the_models_input(serve, run_folder, cli, tmp_path):
    run = shutil.copytree(run_folder, tmp_path / "run")
    source = "red pink grey " + ROWS[0]["article"]
    secret = toy.write_jsonl(tmp_path / "secret.jsonl", [{"article": source, "headline": "bal confidential"}])
    assert cli("extend", "--run", run, "--input", secret).status == 0
    rows = [{"article": source}]
    assert "confidential" in predict(serve(run, explain=True), rows, explain=True).text

    client = serve(run)
    refusals = [predict(client, rows, explain=value) for value in (True, "true", 1)]
    assert {refusal.status_code for refusal in refusals} == {403}
    assert "`gen serve --explain`" in refusals[0].json()["error"]
    config = '<View><Text name="t" value="$article"/><TextArea name="a" toName="t"/></View>'
    answers = [
        predict(client, rows, explain=False, decoding={"n_best": 3}),
        client.post("/predict", json={"tasks": [{"data": rows[0]}], "label_config": config, "explain": True}),
        client.post("/setup", json={"schema": config, "explain": True}),
        *map(client.get, ["/", "/run", "/metrics", "/openapi.json", "/versions", "/health"]),
    ]
    assert {answer.status_code for answer in answers} == {200}
    refusals += [predict(client, rows, decoding={"explain": True}), predict(client, [*rows, {}])]
    assert [answer.url for answer in answers + refusals if "confidential" in answer.text] == []
    assert not is_valid(client.get("/openapi.json").json(), "Request", {"rows": rows, "explain": True})


def test_a_request_may_set_safe_keys_which_change_no_other_request(serve, run_folder):
    client, decoding = serve(run_folder), {"num_beams": 3, "max_new_tokens": 2, "n_best": 2}
    before, answer = predict(client, ROWS).json(), predict(client, ROWS, decoding=decoding).json()
    wanted = gen.load(run_folder, [f"decoding={json.dumps(decoding)}"]).predict(ROWS)
    assert answer["predictions"] == wanted == [each[0]["text"] for each in answer["alternatives"]]
    assert predict(client, ROWS).json() == before
    assert before["predictions"] != wanted


BAD_REQUESTS = [
    ({"rows": [ROWS[0], {"secret": "bal"}]}, r"rows\[1]: no field 'article'.* Add the field"),
    ({"rows": [{"article": ["secret", 3, {}]}]}, r"rows\[0]: field 'article' holds"),
    ({"rows": [7]}, r"rows\[0] is a"),
    ({"rows": [{"article": "\ud83d"}]}, r"rows\[0]: .*surrogate"),
    ({"rows": [{"article": "東京で開催"}]}, "cannot read this data"),
    ({"rows": "secret"}, "rows: "),
    ({"row": []}, "rows: Field required"),
    ({"rows": [], "secret": 1}, "secret: a request cannot set this"),
    ({"rows": [], "decoding": {"num_beams": 5000}}, "decoding.num_beams: .* 10"),
    ({"rows": [], "decoding": {"engine": "x"}}, "decoding.engine: a request cannot set this"),
    ({"rows": [], "decoding": {"temperature": 0.5}}, "do not go together"),
    ({"tasks": [], "label_config": "<secret"}, "labeling config is not valid"),
    ([], "not an object"),
    (b"{secret", "not valid JSON"),
    (b"[" * 100_000, "not valid JSON"),
    (b'{"rows": [{"article": "\xe9"}]}', "not UTF-8"),
]


def test_a_bad_request_is_told_the_place_and_the_remedy_and_is_logged_without_its_text(
    serve, run_folder, tmp_path, monkeypatch, caplog
):
    # A run that another test has converted would check its decoding only when it gets a row.
    monkeypatch.setenv("GEN_CACHE", str(tmp_path))
    monkeypatch.setattr("gen.serving.refusals._REPEAT_SECONDS", 0)
    client = serve(run_folder)
    for body, message in BAD_REQUESTS:
        answer = client.post("/predict", content=body if isinstance(body, bytes) else json.dumps(body))
        assert answer.status_code == 422
        assert re.search(message, answer.json()["error"])
    assert caplog.text.count("Refused a request with status 422") == len(BAD_REQUESTS)
    assert "rows[1]: the row cannot be read. This run needs the fields article." in caplog.text
    assert not re.search("secret|東", caplog.text)


def test_a_refusal_that_repeats_is_logged_once_and_then_counted(serve, run_folder, monkeypatch, caplog):
    client = serve(run_folder, token="sesame", body_bytes=100)
    for _ in range(3):
        assert predict(client, []).status_code == 401
        assert client.post("/predict", content=b" " * 101, auth=("", "sesame")).status_code == 413
    assert re.findall(r"status (\d+)", caplog.text) == ["401", "413"]
    assert "raise --max-bytes" in caplog.text
    monkeypatch.setattr("gen.serving.refusals._REPEAT_SECONDS", 0)
    predict(client, [])
    assert "2 earlier ones were not logged" in caplog.text


def test_too_many_rows_are_refused_before_any_is_read(serve, run_folder):
    client = serve(run_folder, rows=3)
    assert predict(client, ROWS[:3]).status_code == 200
    for key in ("rows", "tasks"):
        answer = client.post("/predict", json={key: [{}] * 4})
        assert answer.status_code == 413
        assert f"may have 3 {key}" in answer.json()["error"]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(("task", "setting"), [("match", "match.threshold"), ("qa", "qa.no_answer_threshold")])
def test_details_give_the_probability_and_the_threshold_that_decided(serve, run_of, task, setting, count):
    run, rows = run_of(task)
    client = serve(*[run] * count, overrides=[f"{setting}=0.3"])
    answer = predict(client, rows, details=True).json()
    assert is_valid(client.get("/openapi.json").json(), "Response", answer)
    for prediction, details in zip(answer["predictions"], answer["details"], strict=True):
        decision = details["decision"]
        assert decision["threshold"] == pytest.approx(0.3)
        assert (decision["probability"] > 0.3) == (prediction["match"] if task == "match" else not prediction["text"])
        assert decision["decided_by"] == "model"


def test_every_route_in_the_schema_answers(serve, run_folder):
    client = serve(run_folder)
    paths = client.get("/openapi.json").json()["paths"]
    statuses = [client.request(method, path, json={"rows": []}).status_code for path in paths for method in paths[path]]
    assert statuses == [200] * 7


def test_settings_that_a_task_lacks_are_refused(serve, run_of):
    client = serve(run_of("ner")[0])
    assert "does not have this" in predict(client, [], decoding={"num_beams": 2}).json()["error"]
    assert "no alternatives" in predict(client, [], decoding={"n_best": 2}).json()["error"]


def test_no_rows_many_rows_and_an_unreadable_one(serve, run_folder):
    client = serve(run_folder)
    assert predict(client, []).json() == {"predictions": [], "warnings": [], "confidence": []}
    assert predict(client, ROWS * 25).json()["predictions"] == predict(client, ROWS).json()["predictions"] * 25
    answer = predict(client, [*ROWS[:2], {"article": "東京"}]).json()
    assert answer["unreadable"] == [2]
    assert ["unreadable" in warnings for warnings in answer["warnings"]] == [False, False, True]


def test_warnings_are_listed_for_each_row(serve, run_of):
    rows = [{"text": text} for text in ("bal", "bal " * 2000, "", "東京", "ban")]
    assert predict(serve(run_of("classify")[0]), rows).json()["warnings"] == [
        [],
        ["truncated"],
        ["blank"],
        ["unreadable"],
        [],
    ]


def raw(client, head, body=b""):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    connection.sendall(f"POST /predict HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode() + body)
    return connection


@pytest.mark.parametrize(
    ("head", "body"), [("Content-Length: 999999999", b""), ("Transfer-Encoding: chunked", b"fffff\r\n" + b" " * 2000)]
)
def test_a_large_body_is_refused_before_it_has_all_been_sent(serve, run_folder, head, body):
    with raw(serve(run_folder, body_bytes=1000), head, body) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_requests_are_batched_and_one_that_fails_fails_no_other_and_is_not_logged(serve, run_folder, held, capsys):
    client, rows = serve(run_folder), [*ROWS[:5], {"article": "secret fault"}]
    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(predict, client, rows[:1])
        until(lambda: held.batches)
        others = [pool.submit(predict, client, [row]) for row in rows[1:]]
        until(lambda: counted(client, "gen_open_requests") == 6)
        held.set()
        *good, bad = (each.result() for each in (first, *others))
    assert sorted(held.batches[1]) == sorted(row["article"] for row in rows[1:])
    assert [each.json()["predictions"][0] for each in good] == gen.load(run_folder).predict(rows[:5])
    logged = capsys.readouterr().err
    assert (bad.status_code, "KeyError" in logged, "secret" in logged + bad.text) == (500, True, False)
    assert counted(client, 'gen_requests_total{status="200"}') == 5


def test_a_full_queue_refuses_and_clients_that_left_cost_nothing_and_free_their_places(serve, run_folder, held):
    client, body = serve(run_folder, requests=3), json.dumps({"rows": [{"article": "gone"}]}).encode()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(predict, client, ROWS[:1])
        until(lambda: held.batches)
        with raw(client, f"Content-Length: {len(body)}", body), raw(client, "Content-Length: 99", b"{"):
            until(lambda: counted(client, "gen_open_requests") == 3)
            refused = predict(client, ROWS[:1])
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        until(lambda: counted(client, "gen_open_requests") == 1)
        held.set()
        assert first.result().status_code == 200
    until(lambda: counted(client, "gen_open_requests") == 0)
    assert len(held.batches) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Host": "site.example@localhost"}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_requests_that_are_addressed_to_this_machine_are_answered(serve, run_folder, headers, status):
    assert serve(run_folder).post("/predict", json={"rows": []}, headers=headers).status_code == status


def test_a_token_guards_all_that_tells_of_the_run(serve, run_folder, cli, monkeypatch):
    client = serve(run_folder, token="sesame")
    for path in ("/run", "/metrics", "/openapi.json", "/versions"):
        for given in ("", "Bearer sesam", "Basic !", "sesame"):
            assert client.get(path, headers={"Authorization": given}).status_code == 401
        assert client.get(path, headers={"Authorization": "Bearer sesame"}).status_code == 200
    assert predict(client, ROWS).status_code == 401
    assert client.post("/predict", json={"rows": []}, auth=("anyone", "sesame")).status_code == 200
    assert client.get("/health").json() == {"status": "UP"}
    monkeypatch.delenv("GEN_SERVE_TOKEN", raising=False)
    assert "GEN_SERVE_TOKEN" in cli("serve", "--run", run_folder, "--host=0.0.0.0").error
    assert "another --host or --port" in cli("serve", "--run", run_folder, f"--port={client.base_url.port}").error


def test_sigterm_finishes_what_was_accepted(run_folder):
    command = [sys.executable, "-m", "gen", "serve", "--run", run_folder, "--port=0", "--explain"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            client, body = httpx.Client(base_url=url, trust_env=False), json.dumps({"rows": ROWS}).encode()
            assert "explanations" in predict(client, ROWS[:1], explain=True).json()
            with raw(client, f"Content-Length: {len(body)}", body[:9]) as connection:
                until(lambda: counted(client, "gen_open_requests") == 1)
                server.send_signal(signal.SIGTERM)
                time.sleep(0.5)
                connection.sendall(body[9:])
                answer = connection.makefile("rb").read().partition(b"\r\n\r\n")[2]
            assert json.loads(answer)["predictions"] == gen.load(run_folder).predict(ROWS)
            assert server.wait(30) == 0
            assert ROWS[0]["article"] not in server.stderr.read()
        finally:
            server.kill()
