import socket
from contextlib import ExitStack, contextmanager
from threading import Thread

import httpx
import pytest

from gen.inference.chosen_runs import ChosenRuns
from gen.serving.admission import Limits
from gen.serving.server import HttpServer
from gen.serving.service import Service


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
