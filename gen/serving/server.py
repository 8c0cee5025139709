"""Starts the server, and stops it on SIGTERM or Ctrl-C."""

import asyncio
import gc
import os
import signal
import socket
import sys
from contextlib import suppress

import uvicorn

from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.serving.access import TOKEN_VARIABLE, AccessControl, is_loopback
from gen.serving.admission import Limits
from gen.serving.app import create_app
from gen.serving.service import Service
from gen.utils.console import log

# Together these stay below the ten seconds after which `docker stop` kills a process.
GRACE_SECONDS = 5  # for accepted requests to finish
_CLOSE_SECONDS = 1  # for clients that are still sending a request or reading a response
_THREAD_SECONDS = 2  # for a prediction to reach its next yield point
# A short request gives up Python's lock at each call of a library, and waits this long to get it back from a long one.
_SWITCH_SECONDS = 0.0005


class HttpServer(uvicorn.Server):
    """Serves a run. When it stops, accepted requests have `GRACE_SECONDS` to finish, and the rest get status 503.

    Args:
        service: The run.
        limits: The limits on requests.
        is_local: Whether it listens on a loopback address, and so answers only requests to one.
        token: The secret that each request must bring, if any.
    """

    def __init__(self, service: Service, limits: Limits, is_local: bool, token: str | None) -> None:
        # The access log would hold whatever a client puts in an address. A log config would close all other handlers.
        config = uvicorn.Config(
            AccessControl(create_app(service, limits), is_local, token),
            log_config=None,
            log_level="warning",
            access_log=False,
            ws="none",
            server_header=False,
            proxy_headers=False,
        )
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(GRACE_SECONDS, self._service.batcher.stop)
        loop.call_later(GRACE_SECONDS + _CLOSE_SECONDS, self._close_connections)
        await super().shutdown(sockets)

    def _close_connections(self) -> None:
        # uvicorn's own `timeout_graceful_shutdown` would log a traceback for each of them.
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def serve(runs: ChosenRuns, host: str, port: int, limits: Limits, allows_explain: bool) -> None:
    """Load the runs, and answer requests until SIGTERM or Ctrl-C."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or is_loopback(host)):
        raise GenError(
            f"--host {host} lets other machines in. Put a secret in {TOKEN_VARIABLE}, which each request must then "
            "bring."
        )
    # The port is bound before the model is loaded, so that a port in use is reported at once.
    with _bind(host, port) as listener:
        predictor = runs.load()
        service = Service(predictor, runs.name, f"gen-{runs.digest()[:8]}", allows_explain)
        predictor.warm_up()
        # A full collection would walk all that has been loaded, and stop every request meanwhile. So would the exit.
        gc.freeze()
        sys.setswitchinterval(_SWITCH_SECONDS)
        server = HttpServer(service, limits, is_loopback(host), token)
        # uvicorn raises the signal again once it has finished, which would make a clean stop look like a kill.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        listener.listen(server.config.backlog)
        name = f"[{host}]" if ":" in host else host
        log.info(f"Serving {predictor.task.config.task} at http://{name}:{listener.getsockname()[1]}")
        with suppress(KeyboardInterrupt):
            server.run([listener])
    if not service.batcher.wait_until_idle(_THREAD_SECONDS):
        # Python would wait for the thread, whose result nobody will read.
        sys.stderr.flush()
        os._exit(0)


def _bind(host: str, port: int) -> socket.socket:
    """Return a socket that is bound to the address, by IPv4 if the host has both kinds."""
    try:
        # The protocol is named, because otherwise asyncio leaves Nagle's delay on.
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, kind, protocol, _, address = min(addresses, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":  # on Windows it would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise GenError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Give another --host or --port."
        ) from error
    return listener
