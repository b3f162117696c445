"""The bytes that cross the network for a version that differs little from the one before."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.measuring import row
from benchmarks.setups import Fixtures, Running, Sample, registry
from onnxgate import Client
from tests.support.faulty_proxy import FaultyProxy

_CHANGED_SHARE = 0.08


def measure(fixtures: Fixtures) -> None:
    sample = fixtures.minilm
    changes: dict[str, Callable[[onnx.ModelProto], None] | None] = {
        "8% of its weights changed, in whole tensors": _change_tensors,
        "8% of its weights changed, in scattered rows of the embedding table": _change_rows,
        "an output renamed": None,
    }
    with registry(fixtures) as running, closing(FaultyProxy(running.server.url)) as proxy:
        for name, change in changes.items():
            for work, count in _count(fixtures, running, proxy, sample, change).items():
                share = f"{count / sample.path.stat().st_size:.2%}, {count / 1000:,.0f} kB"
                row(f"Bytes of `{work}`, MiniLM with {name}", share, "the whole file 100%")


def _count(
    fixtures: Fixtures,
    running: Running,
    proxy: FaultyProxy,
    sample: Sample,
    change: Callable[[onnx.ModelProto], None] | None,
) -> dict[str, int]:
    """Everything that the proxy carries in both directions, HTTP's headers included."""
    model, counts = running.push(sample, publish="production"), {}

    def count(name: str, work: Callable[[], object]) -> None:
        before = proxy.carried
        work()
        counts[name] = proxy.carried - before

    with Client(proxy.url, running.token) as client:
        downloads: dict[str, Callable[[], object]] = {
            "pull": partial(client.pull, model, "production", fixtures.new()),
            "sync": partial(client.sync, model, "production", fixtures.new()),
            "fetch": partial(client.fetch, model, "production"),
        }
        caches = {name: {"ONNXGATE_CLIENT_CACHE": str(fixtures.new())} for name in downloads}

        def download_all() -> None:
            for name, download in downloads.items():
                with patch.dict(os.environ, caches[name]):  # so that none helps another
                    count(name, download)

        download_all()
        if change:
            running.client.set_policy(model, {"tolerances": {"*": {"min_cosine": 0.9}}})
            count("push", partial(client.push, model, _changed(fixtures, sample, change)))
        else:
            running.rename(model, sample)
        running.client.publish(model, 2, "production", allow_breaking=True)
        download_all()
    return counts


def _changed(fixtures: Fixtures, sample: Sample, change: Callable[[onnx.ModelProto], None]) -> Path:
    change(model := onnx.load(sample.path))
    onnx.save(model, path := fixtures.new(".onnx"))
    return path


def _bytes_to_change(model: onnx.ModelProto) -> int:
    return int(sum(len(tensor.raw_data) for tensor in model.graph.initializer) * _CHANGED_SHARE)


def _change_tensors(model: onnx.ModelProto) -> None:
    """As fine-tuning the last layers does."""
    left = _bytes_to_change(model)
    for tensor in reversed(model.graph.initializer):
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.raw_data) <= left:
            tensor.raw_data = (numpy_helper.to_array(tensor) * np.float32(1.001)).tobytes()
            left -= len(tensor.raw_data)


def _change_rows(model: onnx.ModelProto) -> None:
    """As training the embeddings of only the tokens in some texts does."""
    tensor = max(model.graph.initializer, key=lambda each: len(each.raw_data))
    table = numpy_helper.to_array(tensor).copy()
    count = _bytes_to_change(model) // table[0].nbytes
    table[np.random.default_rng(0).choice(len(table), count, replace=False)] *= np.float32(1.001)
    tensor.raw_data = table.tobytes()
