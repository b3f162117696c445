"""`python -m benchmarks [PART...]` prints its results as Markdown tables."""

import argparse
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from benchmarks import (
    explaining,
    graphs,
    growth,
    precision,
    pushing,
    renaming,
    resolving,
    stages,
    stalling,
    starting,
    storing,
    throughput,
    transfers,
)
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import SETUPS, Fixtures, Running, registry


def parts(fixtures: Fixtures, stack: ExitStack) -> dict[str, Callable[[], object]]:
    """Each part starts its own servers on `stack`, so that none pays for another's."""

    def both() -> dict[str, Running]:
        return {setup: stack.enter_context(registry(fixtures, setup)) for setup in SETUPS}

    def mlflow() -> Mlflow:
        return stack.enter_context(Mlflow(fixtures.new()))

    return {
        "push": lambda: pushing.measure(fixtures, both()),
        "rename": lambda: renaming.measure_time(fixtures, both(), mlflow()),
        "memory": lambda: renaming.measure_memory(fixtures, both()),
        "stages": lambda: stages.measure(fixtures),
        "storage": lambda: storing.measure_storage(fixtures, both(), mlflow()),
        "upload": lambda: storing.measure_upload(fixtures, both(), mlflow()),
        "download": lambda: storing.measure_download(fixtures, both()),
        "bytes": lambda: transfers.measure(fixtures),
        "resolve": lambda: resolving.measure(fixtures, both(), mlflow()),
        "stalls": lambda: [stalling.measure_stalls(fixtures, setup) for setup in SETUPS],
        "fleet": lambda: stalling.measure_fleet(fixtures),
        "start": lambda: starting.measure(fixtures),
        "sizes": lambda: [growth.measure_sizes(fixtures, setup) for setup in SETUPS],
        "graphs": lambda: graphs.measure(fixtures),
        "explain-accuracy": lambda: explaining.measure_accuracy(fixtures),
        "explain-memory": lambda: explaining.measure_memory(fixtures),
        "precision": lambda: precision.measure(fixtures),
        "history": lambda: [growth.measure_history(fixtures, setup) for setup in SETUPS],
        "jobs": lambda: [throughput.measure(fixtures, setup) for setup in SETUPS],
    }


with tempfile.TemporaryDirectory() as folder:
    stack = ExitStack()
    known = parts(Fixtures(Path(folder)), stack)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(known)}; by default all")
    chosen = parser.parse_args().parts or list(known)
    if unknown := set(chosen) - set(known):
        parser.error(f"unknown part: {', '.join(unknown)}")
    for part in chosen:
        with stack:
            known[part]()
