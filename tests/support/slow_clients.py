"""Connections to a test's own server that start a request, and then neither send nor read."""

import socket
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

KINDS = ("silence", "headers", "small body", "upload", "download", "no close")


def request(method, path, *headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]
    return "\r\n".join(lines).encode()


def connect(url, sending=b""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", urlsplit(url).port))
    connection.sendall(sending)
    return connection


@contextmanager
def stalled(url, kind, count, model, token=None):
    """To stall a download, version 1 of `model` must be larger than a socket's buffer."""
    path, auth = f"/api/v1/models/{model}", [f"Authorization: Bearer {token}"] if token else []
    start = {
        "silence": b"",
        "headers": request("GET", "/healthz")[:-2],
        "small body": request("PUT", f"{path}/policy", *auth, "Content-Length: 100") + b"{",
        "upload": request("POST", f"{path}/versions", *auth, "Content-Length: 9000000") + b"\b",
        "download": request("GET", f"{path}/versions/1/files/model.onnx", *auth),
        "no close": request("GET", "/healthz", "Connection: close"),
    }[kind]
    with ExitStack() as stack:
        yield [stack.enter_context(connect(url, start)) for _ in range(count)]
