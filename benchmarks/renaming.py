"""From a rename request to its verdict, against the usual script, MLflow and the bare runtime."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from benchmarks.measuring import (
    duration,
    family_seconds,
    in_turn,
    megabytes,
    peak_memory,
    row,
    seconds,
)
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import Fixtures, Running, Sample
from onnxgate_workers.sandbox.launcher import ENVIRONMENT

_LIMITS = {"bare load and run": {}, "the same with our allocator settings": ENVIRONMENT}


def measure_time(fixtures: Fixtures, registries: dict[str, Running], mlflow: Mlflow) -> None:
    for sample in (fixtures.minilm, fixtures.large):
        result = fixtures.new(".onnx")
        peers = {"script": partial(time_script, sample, result)}
        if sample is fixtures.minilm:
            peers["through MLflow"] = mlflow.renaming(sample)
        limits = {name: partial(_bare, sample, result, env) for name, env in _LIMITS.items()}
        renames = _renames(registries, sample)
        ours = {setup: partial(seconds, rename) for setup, rename in renames.items()}
        busy = partial(family_seconds, registries["serve"].server.pid, renames["serve"])

        times = in_turn(peers | limits | ours | {"processor": busy})

        for setup in registries:
            work, taken = f"Rename → verdict, {sample.name}, {setup}", times[setup]
            for name in (*peers, *limits):
                ratio = times[name] / taken
                how = f"{ratio:.1f}x faster" if name in peers else f"{1 / ratio:.1f}x as long"
                row(work, duration(taken), f"{name} {duration(times[name])}", how)
        work = f"Processor time of a rename, {sample.name}, all of serve's processes"
        row(work, duration(times["processor"]))
        result.unlink()


def measure_memory(fixtures: Fixtures, registries: dict[str, Running]) -> None:
    sample, result = fixtures.large, fixtures.new(".onnx")
    script = partial(_script, sample, result, lambda script: peak_memory(script.pid, script.wait))
    ours = {
        setup: partial(peak_memory, registries[setup].server.pid, rename)
        for setup, rename in _renames(registries, sample).items()
    }
    peaks = in_turn({"script": script} | ours)
    for setup in registries:
        row(
            f"Peak memory of a rename, {sample.name}, {setup}",
            megabytes(peaks[setup]),
            f"script {megabytes(peaks['script'])}",
            f"{peaks[setup] / peaks['script']:.0%}",
        )
    result.unlink()


def time_script(sample: Sample, result: Path) -> float:
    return _script(sample, result, lambda script: seconds(script.wait))


def _renames(registries: dict[str, Running], sample: Sample) -> dict[str, Callable[[], int]]:
    return {
        setup: partial(registry.rename, registry.push(sample), sample)
        for setup, registry in registries.items()
    }


def _script(
    sample: Sample, result: Path, watch: Callable[[subprocess.Popen[bytes]], float]
) -> float:
    result.unlink(missing_ok=True)
    arguments = [sample.path, sample.goldens, sample.output, result]
    figure = watch(script := subprocess.Popen([*_python("usual_script.py"), *arguments]))
    assert script.returncode == 0
    os.sync()  # the script leaves its file unsynced, and the next contender must not pay
    return figure


def _bare(sample: Sample, result: Path, environment: Mapping[str, str]) -> float:
    command = [*_python("bare_run.py"), result, sample.goldens]
    return float(subprocess.check_output(command, env={**os.environ, **environment}))


def _python(script: str) -> list[str | Path]:
    return [sys.executable, Path(__file__).with_name(script)]
