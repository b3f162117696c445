"""How fast a server starts, and how many aliases it resolves."""

import re
import subprocess
import time
from functools import partial

from benchmarks.measuring import duration, in_turn, row, seconds
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import Running, Workshop
from tests.support.servers import ONNXGATE, Server, answers, eventually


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
    def ours() -> float:
        started = time.perf_counter()
        with Server(workshop.new()) as server:
            eventually(lambda: answers(f"{server.url}/readyz"))
            return time.perf_counter() - started

    def theirs() -> float:
        started = time.perf_counter()
        with Mlflow(workshop.new()):
            return time.perf_counter() - started

    helping = partial(subprocess.run, [ONNXGATE, "--help"], check=True, capture_output=True)
    times = in_turn({"ours": ours, "MLflow": theirs, "help": partial(seconds, helping)})
    peer, ratio = f"MLflow {duration(times['MLflow'])}", times["MLflow"] / times["ours"]
    row(
        "Start to ready, from an empty folder",
        duration(times["ours"]),
        peer,
        f"{ratio:.1f}x faster",
    )
    row("`onnxgate --help`", duration(times["help"]))


def _rate(url: str, token: str) -> float:
    command = ["wrk", "-t1", "-c16", "-d2s", "-H", f"Authorization: Bearer {token}", url]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])
