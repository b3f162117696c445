"""How many aliases a server resolves, and that no answer is stale meanwhile."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.bare_server import bare_server
from benchmarks.measuring import in_turn, row
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import Fixtures, Running

_READS_A_MOVE = 4


def measure(fixtures: Fixtures, registries: dict[str, Running], mlflow: Mlflow) -> None:
    sample = fixtures.minilm
    models = {setup: each.push(sample, publish="production") for setup, each in registries.items()}
    ours = {s: partial(_rate, _url(each, models[s]), each.token) for s, each in registries.items()}
    database = registries["serve"].settings.data_dir / "registry.db"
    with bare_server(database, fixtures.new(), "--workers=2", "--threads=32") as bare:
        peers = {
            "MLflow": partial(_rate, mlflow.alias_url(sample.path), ""),
            "a bare Flask and SQLAlchemy route": partial(_rate, f"{bare}/row", ""),
        }
        rates = in_turn(peers | ours)
    for setup, registry in registries.items():
        for peer in peers:
            row(
                f"Resolve an alias, 16 connections, two processes, tokens on, {setup}",
                f"{rates[setup]:,.0f} a second",
                f"{peer} {rates[peer]:,.0f} a second",
                f"{rates[setup] / rates[peer]:.1f}x",
            )
        registry.rename(models[setup], sample)
        stale, reads = _stale_answers(registry, models[setup])
        row(f"Stale answers right after a move, under that load, {setup}", f"{stale} of {reads:,}")


def _stale_answers(registry: Running, model: str) -> tuple[int, int]:
    """Each read has a new connection, so that both processes are asked."""
    fresh: list[bool] = []
    with ThreadPoolExecutor() as background, registry.server.http(registry.token) as http:
        load = background.submit(_rate, url := _url(registry, model), registry.token, seconds=10)
        version = 1
        while not load.done():
            version = 3 - version
            registry.client.publish(model, version, "production", allow_breaking=True)
            for _ in range(_READS_A_MOVE):
                answer = http.get(url, headers={"Connection": "close"}).json()
                fresh.append(answer["version"] == version)
        load.result()
    return fresh.count(False), len(fresh)


def _url(registry: Running, model: str) -> str:
    return f"{registry.server.url}/api/v1/models/{model}/aliases/production"


def _rate(url: str, token: str, seconds: int = 2) -> float:
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-H", f"Authorization: Bearer {token}", url]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])
