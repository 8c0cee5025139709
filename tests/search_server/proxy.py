"""Stands between a client and the test server. It keeps the requests, and can spoil them or their answers."""

import http.client
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

_OWN_HEADERS = ("content-length", "transfer-encoding", "connection")


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Proxy(ThreadingHTTPServer):
    """With `disguise`, OpenSearch passes for Elasticsearch, whose client insists on a media type and a header.

    It then checks the media type as an Elasticsearch of the major `version` does.

    `spoil(request, forward)` gives a status and a JSON value, or None to drop the connection.
    """

    def __init__(self, upstream, disguise=False, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream, self.disguise, self.version = upstream, disguise, 8
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.spoil = [], lambda request, forward: forward()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def sent(self, endpoint):
        return [request for request in self.requests if endpoint in request.path]

    def ask(self, method, path, body=None):
        """Straight to the server."""
        data = b"" if body is None else json.dumps(body).encode()
        status, answer = self.forward(Request(method, path, {"Content-Type": "application/json"}, data))
        assert status < 300, answer
        return answer

    def forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _OWN_HEADERS}
        if self.disguise:
            if fault := _media_type_fault({name.lower(): value for name, value in headers.items()}, self.version):
                return 400, {"error": {"type": "media_type_header_exception", "reason": fault}, "status": 400}
            vendor = r"vnd\.elasticsearch\+|;\s*compatible-with=\d+"
            headers = {name: re.sub(vendor, "", value) for name, value in headers.items()}
            if request.path.endswith("/_field_caps"):  # only Elasticsearch takes the fields in the body
                request = request._replace(path=f"{request.path}?{urlencode(json.loads(request.body))}", body=b"")
        connection = http.client.HTTPConnection(urlsplit(self.upstream).netloc, timeout=120)
        connection.request(request.method, request.path, request.body or None, headers)
        with connection.getresponse() as answer:
            status, body = answer.status, answer.read()
        connection.close()
        return status, json.loads(body or "null")


def _media_type_fault(headers, version):
    asked = {
        name: re.findall(r"compatible-with=(\d+)", headers[name])
        for name in ("accept", "content-type")
        if name in headers
    }
    if len(set(map(tuple, asked.values()))) > 1:
        return "A compatible version is required on both Content-Type and Accept headers if either one has one."
    if any(int(each) not in (version, version - 1) for each in asked.get("accept", [])):
        return f"Accept version must be either version {version} or {version - 1}, but found {asked['accept'][0]}."
    return None


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, dict(self.headers), body)
        self.server.requests.append(request)
        if answer := self.server.spoil(request, lambda: self.server.forward(request)):
            data = b"" if self.command == "HEAD" or answer[1] is None else json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("X-Elastic-Product", "Elasticsearch")
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = answer

    def log_message(self, *_):
        pass
