"""Requests beside stalled connections, and a fleet that pulls one model at once."""

import hashlib
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from threading import Barrier

import httpx

from benchmarks.measuring import duration, row, seconds
from benchmarks.setups import Fixtures, Running, registry
from onnxgate import Client
from tests.support.slow_clients import KINDS, stalled

CONNECTIONS = 500
FLEET = 200
ROUNDS = 10


def measure_stalls(fixtures: Fixtures, setup: str) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    with registry(fixtures, setup) as running:
        large, small = running.push(fixtures.minilm), running.push(chain := fixtures.chain(2))
        running.rename(small, chain)
        for kinds in [(), *([kind] for kind in KINDS), KINDS]:
            with ExitStack() as stack:
                for kind in kinds:
                    url, token = running.server.url, running.token
                    stack.enter_context(stalled(url, kind, CONNECTIONS, large, token))
                time.sleep(2)  # for the server to take them all, and well within its timeout
                slowest = map(max, *(_three_requests(running, small) for _ in range(ROUNDS)))
            what = f"{CONNECTIONS} each of {', '.join(kinds)}" if kinds else "nothing"
            figures = ", ".join(map(duration, slowest))
            row(f"Slowest health check, resolve and rollback beside {what} ({setup})", figures)


def _three_requests(running: Running, model: str) -> list[float]:
    for version in (1, 2):
        running.client.publish(model, version, "production", allow_breaking=True)
    alias = f"/api/v1/models/{model}/aliases/production"
    headers = {"Authorization": f"Bearer {running.token}", "Connection": "close"}
    with httpx.Client(base_url=running.server.url, headers=headers, timeout=60) as http:
        return [
            seconds(lambda call=call: call().raise_for_status())
            for call in (
                partial(http.get, "/healthz"),
                partial(http.get, alias),
                partial(http.post, f"{alias}/rollback"),
            )
        ]


def measure_fleet(fixtures: Fixtures) -> None:
    """With one process, the fleet is larger than the limit on transfers."""
    expected = hashlib.sha256(fixtures.minilm.path.read_bytes()).hexdigest()
    with registry(fixtures, "serve", "--processes", 1) as running:
        model, together = running.push(fixtures.minilm), Barrier(FLEET, timeout=300)

        def pull(_: int) -> str:
            with Client(running.server.url, running.token) as client:
                client.models()
                together.wait()
                file = client.pull(model, 1, fixtures.new())
            with file.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
            file.unlink()
            return digest

        started = time.perf_counter()
        with ThreadPoolExecutor(FLEET) as threads:
            right = list(threads.map(pull, range(FLEET))).count(expected)
        took = duration(time.perf_counter() - started)
        refusals = running.server.log.read_text().count("status=503")
    row(f"{FLEET} clients pull MiniLM at once", f"{right} right in {took}, after {refusals} 503s")
