"""A long request holds up no short one, and stops when its client leaves or the server is stopped."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from gen.decoding.engines.onnx.session import Session
from gen.decoding.engines.plain import PlainEngine
from gen.decoding.engines.translator import TranslatorEngine
from templates.scoring import running
from templates.scoring.device import LIMITS
from templates.text import windows
from tests.gen.serving.test_app import counted, predict, raw, until
from tests.release.test_3701067 import nearly

pytestmark = pytest.mark.slow

KINDS = [("ner", "text"), ("qa", "context"), *((task, None) for task in ("seq2seq", "classify", "ner", "qa", "match"))]


class HeldCalls:
    """Counts calls, and keeps the one with the number `held` waiting until it is released."""

    def __init__(self, held):
        self.held = held
        self.count = 0
        self.released = Event()

    def before(self, function):
        def counting(*arguments, **options):
            self.count += 1
            if self.count == self.held:
                assert self.released.wait(30)
            return function(*arguments, **options)

        return counting


def long_rows(rows, field):
    """One row with a long text in `field`, or without one as many rows as fill a batch."""
    if field:
        return [rows[0] | {field: " ".join([rows[0][field]] * (17_000 // len(rows[0][field])))}]
    return (rows * 128)[:128]


@pytest.fixture
def hold(monkeypatch):
    """Holds the batches of the model from now on, or the calls of other functions. It returns their `HeldCalls`."""
    monkeypatch.setitem(LIMITS, "cpu", LIMITS["cpu"]._replace(encoder_tokens=384))

    def start(functions=((running, "encode_rows"), (PlainEngine, "_search")), held=1):
        calls = HeldCalls(held)
        for owner, name in functions:
            monkeypatch.setattr(owner, name, calls.before(getattr(owner, name)))
        return calls

    return start


def send_and_leave(client, rows, calls):
    """Send a request, and close the connection once the work on it has begun."""
    body = json.dumps({"rows": rows}).encode()
    with raw(client, f"Content-Length: {len(body)}", body):
        until(lambda: calls.count == calls.held)
    until(lambda: counted(client, "gen_open_requests") == 0)
    calls.released.set()
    assert client.service.batcher.wait_until_idle(30)


@pytest.mark.parametrize(("task", "field"), KINDS)
def test_a_short_request_is_answered_during_a_long_one_and_both_are_right(serve, run_of, hold, task, field):
    run, rows = run_of(task)
    client = serve(run)
    short_alone = predict(client, rows[:1]).json()
    long_alone = predict(client, long_rows(rows, field)).json()
    calls = hold()
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(predict, client, long_rows(rows, field))
        until(lambda: calls.count)
        assert predict(client, rows[:1]).json() == nearly(short_alone)
        assert not long.done()
        before = calls.count
        calls.released.set()
        assert long.result().json() == nearly(long_alone)
    assert calls.count > before  # so the next test shows that there was work to stop


@pytest.mark.parametrize(("task", "field"), KINDS)
def test_work_stops_after_the_present_batch_when_the_client_leaves(serve, run_of, hold, task, field):
    run, rows = run_of(task)
    client = serve(run)
    calls = hold()
    send_and_leave(client, long_rows(rows, field), calls)
    assert calls.count == 1
    assert counted(client, 'gen_requests_total{status="499"}') == 1
    assert predict(client, rows).status_code == 200


def test_a_request_that_takes_too_long_is_refused_and_its_work_stops(serve, run_of, hold):
    run, rows = run_of("ner")
    client = serve(run, seconds=0.5)
    calls = hold()
    answer = predict(client, long_rows(rows, "text"))
    assert answer.status_code == 504
    assert "raise --max-seconds" in answer.json()["error"]
    calls.released.set()
    assert client.service.batcher.wait_until_idle(30)
    assert calls.count <= 1


def test_ctranslate2_answers_in_between_and_stops_too(serve, run_folder, hold):
    client = serve(run_folder, overrides=["decoding={engine: ctranslate2, batch_size: 4}"])
    rows = [{"article": "bal ban"}]
    alone = predict(client, rows).json()
    calls = hold([(TranslatorEngine, "generate")])
    body = json.dumps({"rows": rows * 128}).encode()
    with raw(client, f"Content-Length: {len(body)}", body):
        until(lambda: calls.count)
        assert predict(client, rows).json() == alone
    until(lambda: counted(client, "gen_open_requests") == 0)
    calls.released.set()
    assert client.service.batcher.wait_until_idle(30)
    assert calls.count == 2  # the first batch of the long request, and the short one


def test_onnx_runtime_answers_during_a_long_text_and_stops_too(serve, record_run, hold):
    run, rows = record_run
    client = serve(run, overrides=["decoding.engine=onnxruntime"])
    alone = predict(client, rows[:1]).json()
    calls = hold([(Session, "run")])
    body = json.dumps({"rows": long_rows(rows, "text")}).encode()
    with raw(client, f"Content-Length: {len(body)}", body):
        until(lambda: calls.count)
        assert predict(client, rows[:1]).json() == alone
    until(lambda: counted(client, "gen_open_requests") == 0)
    calls.released.set()
    assert client.service.batcher.wait_until_idle(30)
    assert calls.count == 2  # the first batch of the long text, and the short request


def test_the_repeated_searches_of_sampling_stop_too(serve, run_folder, hold):
    client = serve(run_folder, overrides=["decoding={do_sample: true, n_best: 5}"])
    calls = hold(held=2)
    send_and_leave(client, [{"article": "bal ban"}], calls)
    assert calls.count == 2


def test_the_preparation_of_a_long_text_stops_when_the_client_leaves(serve, run_of, hold):
    run, rows = run_of("ner")
    client = serve(run)
    text = f"{rows[0]['text']}\n\n" * 1000
    assert predict(client, [{"text": text[:200]}]).status_code == 200  # which builds the recognizer
    calls = hold([(windows, "tokenized")])
    send_and_leave(client, [{"text": text}], calls)
    assert calls.count == 1


def test_a_server_that_is_stopped_refuses_unfinished_work_and_closes_connections(serve, run_of, hold, monkeypatch):
    monkeypatch.setattr("gen.serving.server.GRACE_SECONDS", 0)
    run, rows = run_of("ner")
    client = serve(run)
    calls = hold()
    with ThreadPoolExecutor(1) as pool, raw(client, "Content-Length: 99", b"{") as stalled:
        long = pool.submit(predict, client, long_rows(rows, "text"))
        until(lambda: calls.count and counted(client, "gen_open_requests") == 2)
        client.server.should_exit = True  # as the handler of SIGTERM does
        assert long.result().status_code == 503
        assert "is stopping" in long.result().json()["error"]
        assert stalled.recv(1) == b""
        client.server_thread.join()
    calls.released.set()
    assert client.service.batcher.wait_until_idle(30)
    assert calls.count == 1
