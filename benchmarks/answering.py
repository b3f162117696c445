"""How fast a server starts, and how many aliases it resolves."""

import re
import subprocess
import time
from collections.abc import Callable
from functools import partial

import httpx

from benchmarks.measuring import duration, in_turn, row, seconds
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import Running, Workshop
from tests.support.servers import ONNXGATE, Server, eventually


def measure_resolving(workshop: Workshop, registries: dict[str, Running], mlflow: Mlflow) -> None:
    loads = {"MLflow": partial(_rate, mlflow.alias_url(workshop.minilm.path), "")}
    for setup, registry in registries.items():
        model = registry.push(workshop.minilm, publish="production")
        url = f"{registry.server.url}/api/v1/models/{model}/aliases/production"
        loads[setup] = partial(_rate, url, registry.token)
    rates = in_turn(loads)
    for setup in registries:
        row(
            f"Resolve an alias, 16 connections, two processes, tokens on, {setup}",
            f"{rates[setup]:,.0f} a second",
            f"MLflow {rates['MLflow']:,.0f} a second",
            f"{rates[setup] / rates['MLflow']:.1f}x",
        )


def measure_starting(workshop: Workshop) -> None:
    tiny = workshop.chain(1)

    def ours(goal: Callable[[Server], object]) -> float:
        started = time.perf_counter()
        with Server(workshop.new()) as server:
            eventually(partial(goal, server))
            return time.perf_counter() - started

    def is_ready(server: Server) -> bool:
        """More than a probe asks for: the broker answers, and a worker has signed in."""
        return bool(httpx.get(f"{server.url}/readyz", verify=False).json()["status"] == "ok")

    def has_judged(server: Server) -> bool:
        with server.client() as client:
            return client.push("m", tiny.path, goldens=tiny.goldens).verdict == "passed"

    def theirs(*, job_runner: bool) -> float:
        started = time.perf_counter()
        with Mlflow(workshop.new(), job_runner=job_runner):
            return time.perf_counter() - started

    helping = partial(subprocess.run, [ONNXGATE, "--help"], check=True, capture_output=True)
    times = in_turn(
        {
            "ready": partial(ours, is_ready),
            "MLflow": partial(theirs, job_runner=True),
            "MLflow without its job runner": partial(theirs, job_runner=False),
            "verdict": partial(ours, has_judged),
            "help": partial(seconds, helping),
        }
    )
    for peer in ("MLflow", "MLflow without its job runner"):
        row(
            "Start to ready, from an empty folder",
            duration(times["ready"]),
            f"{peer} {duration(times[peer])}",
            f"{times[peer] / times['ready']:.1f}x faster",
        )
    row("Start to the first verdict, on a tiny model", duration(times["verdict"]))
    row("`onnxgate --help`", duration(times["help"]))


def _rate(url: str, token: str) -> float:
    command = ["wrk", "-t1", "-c16", "-d2s", "-H", f"Authorization: Bearer {token}", url]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])
