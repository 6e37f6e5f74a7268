import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest
import requests

from dygbench.io import transfer


class ScriptedHandler(BaseHTTPRequestHandler):
    """Sends each file's responses in order, and then repeats the last."""

    def do_GET(self):
        name = unquote(self.path[1:])
        self.server.requested_names.append(name)
        responses = self.server.responses.get(name, [404])
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        if callable(response):
            self.wfile.write(response(self.headers))
            return
        if isinstance(response, int):
            self.send_error(response)
            return
        body, declared_length = (
            response if isinstance(response, tuple) else (response, len(response))
        )
        self.send_response(200)
        self.send_header("Content-Length", str(declared_length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A response is a status, a body, a body and its declared Content-Length, or a
    function from the request headers to the raw response. A request to any other URL fails.
    """
    send_request = requests.adapters.HTTPAdapter.send

    def send_to_server(adapter, request, **options):
        if not request.url.startswith(http_server.url):
            pytest.fail(f"{request.url} is not on the test server")
        return send_request(adapter, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_to_server)
    monkeypatch.setattr(transfer, "RETRY_DELAYS", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), ScriptedHandler) as http_server:
        http_server.responses, http_server.requested_names = {}, []
        http_server.url = f"http://127.0.0.1:{http_server.server_port}/"
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()
