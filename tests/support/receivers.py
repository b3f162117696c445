"""A loopback server that keeps what it is sent, and ways to run the outbox."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from onnxgate.registry.webhooks.outbox import due_destinations
from onnxgate_workers.webhooks.sender import deliver_due, dispatch
from tests.support.servers import eventually

SETTINGS = {"allowed_destinations": "127.0.0.1", "webhook_retry_seconds": 1e-9}


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with `replies` in turn, then with the last one. A function answers by itself."""

    def __init__(self, *replies, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = list(replies or [204])
        self.requests = []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Request(self.path, dict(self.headers), body))
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if callable(reply):
            reply(self)
        elif isinstance(reply, int):
            self.answer(reply)
        else:
            self.answer(200, reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    do_GET = do_HEAD = do_POST

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def hang(handler):
    handler.server.released.wait()


def send_all(inproc):
    """Send all that is due, retries included, and return when that is done."""
    while due := due_destinations(inproc.registry):
        for destination, _ in due:
            deliver_due(inproc.registry, destination)


def dispatch_until(inproc, condition):
    """Do as a worker does."""
    return eventually(lambda: dispatch(inproc.registry) or condition())
