import hashlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from onnxgate.client import retries
from tests.support.in_process import InProcessRegistry
from tests.support.models import Samples, network
from tests.support.servers import Server, descendants, eventually
from tests.support.slow_clients import KINDS, connect, request, stalled

FILE = "/models/large/versions/1/files/model.onnx"


@pytest.fixture(scope="module")
def api(tmp_path_factory, sandbox):
    """Two threads and two transfers. No stall times out, so a request behind one would hang."""
    folder = tmp_path_factory.mktemp("api")
    samples = Samples(folder)
    with InProcessRegistry(folder / "data", sandbox) as inproc:
        inproc.client().push("large", large := network(samples))
        for _ in range(2):
            inproc.client().push("ocr", samples.model(), goldens=samples.goldens)
    limits = {"api_threads": 2, "api_transfers": 2, "read_timeout_seconds": 3600}
    with Server(folder, "--processes", 1, verb="api", drain_seconds=1, **limits) as api:
        api.digest = hashlib.sha256(large.read_bytes()).hexdigest()
        yield api
    assert "Traceback" not in api.log.read_text()


def publish_both(client):
    for version in (1, 2):
        client.publish("ocr", version, "production")


def stalled_download(url):
    """A connection that is known to hold one of the server's transfers."""

    def admitted():
        connection = connect(url, request("GET", f"/api/v1{FILE}"))
        with suppress(ConnectionError):
            if connection.recv(12) == b"HTTP/1.1 200":
                return connection
        return connection.close()

    return eventually(admitted, "a free transfer")


@pytest.mark.parametrize("kind", KINDS)
def test_health_resolve_and_rollback_answer_beside_stalled_connections(api, kind):
    with api.client() as client:
        publish_both(client)
        with stalled(api.url, kind, 100, "large"):
            assert httpx.get(f"{api.url}/healthz", timeout=60).status_code == 200
            assert client.resolve("ocr", "production").version == 2
            assert client.rollback("ocr", "production").version == 1


def test_an_excess_transfer_is_refused_and_the_client_waits_for_its_turn(
    api, tmp_path, monkeypatch
):
    monkeypatch.setattr(retries, "RETRY_PAUSES", ())  # only `Retry-After` can make it try again
    monkeypatch.setattr(retries.random, "uniform", lambda *_: refused.release() or 0.01)
    refused = threading.Semaphore(0)
    with api.http() as http, api.client() as client, ThreadPoolExecutor() as threads:
        with stalled_download(api.url), stalled_download(api.url):
            for answer in (
                http.get(FILE),
                http.post("/models/large/uploads", content=bytes(5_000_000)),
            ):
                assert (answer.status_code, answer.json()["code"]) == (503, "too_many_transfers")
                assert answer.headers["Retry-After"] == "2"
            pulling = threads.submit(client.pull, "large", 1, tmp_path)
            assert refused.acquire(timeout=60)

        assert hashlib.sha256(pulling.result().read_bytes()).hexdigest() == api.digest
        assert client.push("copy", pulling.result(), wait=False).state == "queued"


def test_a_rollback_that_its_sender_gave_up_on_does_not_run_later(api):
    rollback = request("POST", "/api/v1/models/ocr/aliases/production/rollback")
    [process] = descendants(api.pid)
    with api.client() as client:
        publish_both(client)
        os.kill(process, signal.SIGSTOP)
        try:
            connect(api.url, rollback).close()
        finally:
            os.kill(process, signal.SIGCONT)

        with connect(api.url, rollback) as patient:
            assert patient.recv(12) == b"HTTP/1.1 200"
        assert client.resolve("ocr", "production").version == 1


def test_requests_that_arrive_in_pieces_or_together_are_all_answered(api):
    body = b'{"checks": {}}'
    first = request("PUT", "/api/v1/models/new/policy", f"Content-Length: {len(body)}") + body
    last = request("GET", "/healthz", "Connection: close")
    with connect(api.url) as connection:
        for byte in first:
            connection.sendall(bytes([byte]))
        connection.sendall(first + last)

        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 3


def test_every_kind_of_stall_is_ended_by_the_read_timeout(api, tmp_path):
    settings = {"data_dir": api.data_dir, "read_timeout_seconds": 0.3, "api_transfers": 1}
    with Server(tmp_path, "--processes", 1, verb="api", **settings) as strict:
        for kind in ("silence", "headers", "small body", "upload"):
            with stalled(strict.url, kind, 1, "large") as [connection]:
                assert connection.recv(12) in (b"", b"HTTP/1.1 400")
        with stalled_download(strict.url):
            stalled_download(strict.url).close()  # which needs the only transfer
    assert "Traceback" not in strict.log.read_text()
