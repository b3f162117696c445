"""How soon a new registry is ready, and how soon the command answers."""

import subprocess
import time
from collections.abc import Callable
from functools import partial

import httpx

from benchmarks.measuring import duration, in_turn, row, seconds
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import Fixtures, Sample
from tests.support.servers import ONNXGATE, Postgres, Redis, Server, eventually


def measure(fixtures: Fixtures) -> None:
    with Postgres(durable=True) as postgres, Redis(fixtures.folder) as redis:

        def on_postgres() -> float:
            database = postgres.new_database()
            return _ours(fixtures, _is_ready, database_url=database, broker_url=redis.url)

        ours = {"serve": partial(_ours, fixtures, _is_ready), "PostgreSQL": on_postgres}
        peers = {
            "MLflow": partial(_theirs, fixtures, job_runner=True),
            "MLflow without its job runner": partial(_theirs, fixtures, job_runner=False),
        }
        helping = partial(subprocess.run, [ONNXGATE, "--help"], check=True, capture_output=True)
        alone = {
            "Start to the first verdict, on a tiny model, serve": partial(
                _ours, fixtures, partial(_has_judged, fixtures.chain(1))
            ),
            "`onnxgate --help`": partial(seconds, helping),
        }
        times = in_turn(ours | peers | alone)
    for setup in ours:
        for peer in peers:
            row(
                f"Start to ready, with an empty database, {setup}",
                duration(times[setup]),
                f"{peer} {duration(times[peer])}",
                f"{times[peer] / times[setup]:.1f}x faster",
            )
    for work in alone:
        row(work, duration(times[work]))


def _ours(fixtures: Fixtures, goal: Callable[[Server], bool], **settings: str) -> float:
    started = time.perf_counter()
    with Server(fixtures.new(), **settings) as server:
        eventually(partial(goal, server))
        return time.perf_counter() - started


def _theirs(fixtures: Fixtures, *, job_runner: bool) -> float:
    started = time.perf_counter()
    with Mlflow(fixtures.new(), job_runner=job_runner):
        return time.perf_counter() - started


def _is_ready(server: Server) -> bool:
    """More than a probe asks for: the broker answers, and a worker has signed in."""
    return bool(httpx.get(f"{server.url}/readyz", verify=False).json()["status"] == "ok")


def _has_judged(sample: Sample, server: Server) -> bool:
    with server.client() as client:
        return client.push("m", sample.path, goldens=sample.goldens).verdict == "passed"
