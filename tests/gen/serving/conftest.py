import socket
from contextlib import ExitStack, contextmanager
from threading import Thread

import httpx
import pytest

import gen
from gen.inference.chosen_runs import ChosenRuns
from gen.serving.admission import Limits
from gen.serving.server import HttpServer
from gen.serving.service import Service
from tests import toy


@contextmanager
def serving(*runs, token=None, overrides=(), explain=False, port=0, **limits):
    chosen = ChosenRuns(runs, [], overrides)
    service = Service(chosen.load(), chosen.name, "gen-test", explain)
    server = HttpServer(service, Limits(2**20, 256, 10_000, 300)._replace(**limits), True, token)
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                client.service = service
                client.server = server
                client.server_thread = thread
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    """A real server in this process, and a client of it."""
    with ExitStack() as stack:
        yield lambda *runs, **options: stack.enter_context(serving(*runs, **options))


@pytest.fixture(scope="session")
def record_run(run_of):
    """A run of `extract`, and rows for it that have only their inputs."""
    return run_of("extract")[0], [{"asked": row["asked"], "text": row["text"]} for row in toy.record_rows(20, seed=1)]


@pytest.fixture(scope="session")
def tags_run(tmp_path_factory):
    """A run of `classify` on pairs with several labels, and rows for it. Each text of a pair may give one label."""

    def rows(count, seed):
        for first, second in zip(toy.labelled_rows(count, seed), toy.labelled_rows(count, seed + 9), strict=True):
            labels = ["red"] * (first["label"] == "red") + ["green"] * (second["label"] == "green")
            yield {"text": first["text"], "text_pair": second["text"], "label": labels}

    folder = tmp_path_factory.mktemp("tags")
    config = toy.settings(toy.save_bert(tmp_path_factory.mktemp("bert")), folder, list(rows(150, 0)))
    config |= {"task": "classify", "classify": {"multi_label": True}, "decoding": {}, "lengths": {"source": 32}}
    gen.train(config, ["training={max_steps: 30, batch_size: 16, learning_rate: 0.01}"])
    return folder / "run", [{"text": row["text"], "text_pair": row["text_pair"]} for row in rows(30, 1)]
