"""What a rename and a retrained copy add to storage, and how fast files go in and out."""

import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from uuid import uuid4

import onnx
from onnx import numpy_helper

from benchmarks.bare_server import bare_server
from benchmarks.measuring import ROUNDS, duration, in_turn, row, seconds
from benchmarks.mlflow_peer import Mlflow
from benchmarks.setups import Fixtures, Running, Sample


def measure_storage(fixtures: Fixtures, registries: dict[str, Running], mlflow: Mlflow) -> None:
    sample = fixtures.minilm
    size = sample.path.stat().st_size
    copies = [_retrained(fixtures, sample, seed) for seed in range(ROUNDS)]
    graph_heavy = [
        fixtures.real("piper", "Piper (64 MB, 6,423 nodes)"),
        fixtures.real("ocr_classifier", "an OCR classifier (0.6 MB)"),
    ]
    mlflow.log_model(sample.path)
    before = mlflow.stored_bytes()
    mlflow.log_model(copies[0])
    peer = f"MLflow {(mlflow.stored_bytes() - before) / size:.0%}"
    for setup, registry in registries.items():
        model = registry.push(sample)
        added = _added(registry, [partial(registry.client.push, model, copy) for copy in copies])
        work = "Storage added by a copy with a tenth of its weights changed"
        row(f"{work}, MiniLM, {setup}", f"{added / size:.2%}", peer)
        for renamed in (sample, *graph_heavy):
            rename = partial(registry.rename, registry.push(renamed), renamed)
            added = _added(registry, [rename] * ROUNDS)
            share = f"{added / renamed.path.stat().st_size:.2%}, {added / 1000:,.0f} kB"
            row(f"Storage added by a rename, {renamed.name}, {setup}", share, peer)


def _added(registry: Running, works: Sequence[Callable[[], object]]) -> float:
    """The mean, because a database grows in steps."""
    before = registry.stored_bytes()
    for work in works:
        work()
    return (registry.stored_bytes() - before) / len(works)


def measure_upload(fixtures: Fixtures, registries: dict[str, Running], mlflow: Mlflow) -> None:
    path = fixtures.minilm.path

    def upload(registry: Running) -> float:
        jobs = []
        taken = seconds(lambda: jobs.append(registry.client.push(uuid4().hex, path, wait=False)))
        registry.client.wait(jobs[0])
        return taken

    ours = {setup: partial(upload, registry) for setup, registry in registries.items()}
    times = in_turn(ours | {"MLflow": partial(mlflow.log_model, path)})
    for setup in registries:
        row(
            f"Upload → durably stored, MiniLM, {setup}",
            duration(times[setup]),
            f"MLflow log_model {duration(times['MLflow'])}",
            f"{times['MLflow'] / times[setup]:.1f}x faster",
        )


def measure_download(fixtures: Fixtures, registries: dict[str, Running]) -> None:
    sample, downloads = fixtures.large, {}
    for setup, registry in registries.items():
        model = registry.push(sample)
        for kind, number in {"an upload": 1, "an edit": registry.rename(model, sample)}.items():
            url = f"{registry.server.url}/api/v1/models/{model}/versions/{number}/files/model.onnx"
            downloads[f"{kind}, {setup}"] = partial(_download, url, registry.token)
    with bare_server(sample.path, fixtures.new()) as bare:
        times = in_turn({"plain": partial(_download, f"{bare}/file", "")} | downloads)
    limit = times.pop("plain")
    for name, taken in times.items():
        peer = f"a plain file by sendfile {duration(limit)}"
        row(f"Download of 1 GB, {name}", duration(taken), peer, f"{taken / limit:.2f}x as long")


def _download(url: str, token: str) -> float:
    command = ["curl", "-sSf", "-o", "/dev/null", "-H", f"Authorization: Bearer {token}", url]
    return seconds(partial(subprocess.run, command, check=True))


def _retrained(fixtures: Fixtures, sample: Sample, seed: int) -> Path:
    """A copy whose last tensors, a tenth of all weights, have other values."""
    model = onnx.load(sample.path)
    left = sum(len(tensor.raw_data) for tensor in model.graph.initializer) // 10 // 4
    for tensor in reversed(model.graph.initializer):
        if left > 0 and tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).flatten()
            values[:left] *= 1 + (seed + 1) / 1000
            tensor.raw_data, left = values.tobytes(), left - values.size
    onnx.save(model, path := fixtures.new(".onnx"))
    return path
