"""`fetch` and `session`, and the cache behind them."""

import os
import subprocess
import sys

import numpy as np
import pytest

from onnxgate import Problem
from tests.support.models import FEED
from tests.support.serving import (
    EXPECTED,
    HEAVY_BYTES,
    contents,
    flip_a_byte,
    publish,
)

HTTP_OVERHEAD_BYTES = 100_000


def test_the_cache_downloads_shared_weights_once(version_files, proxy, proxied):
    first, again, sharing = (proxied.fetch("transfers", number) for number in (2, 2, 3))
    assert first == again
    assert (contents(first.parent), contents(sharing.parent)) == (
        version_files[2],
        version_files[3],
    )
    assert proxy.carried < HEAVY_BYTES + HTTP_OVERHEAD_BYTES


def test_a_session_runs_and_repairs_a_damaged_cache(version_files, client):
    graph = client.fetch("transfers", "production")
    flip_a_byte(graph.with_name("weights.bin"))
    session = client.session("transfers", "production")
    np.testing.assert_allclose(session.run(None, {"x": FEED})[0], EXPECTED)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert contents(graph.parent) == version_files[3]


def test_the_cache_drops_what_is_long_unused(version_files, client):
    old, used = client.fetch("transfers", 1), client.fetch("transfers", 2)
    for graph in (old, used):
        os.utime(graph.parent, (0, 0))
    client.fetch("transfers", 2)
    assert (old.exists(), used.exists()) == (False, True)


def test_the_cache_replaces_an_unreachable_registry_only_if_asked(version_files, proxy, proxied):
    graph = proxied.fetch("transfers", "production")
    proxy.total = 0
    with pytest.raises(Problem, match="Cannot reach"):
        proxied.fetch("transfers", "production")
    with pytest.warns(UserWarning, match="cached version 3"):
        assert proxied.fetch("transfers", "production", offline_ok=True) == graph
    flip_a_byte(graph)
    with pytest.raises(Problem, match="Cannot reach"):
        proxied.fetch("transfers", "production", offline_ok=True)


def test_a_session_is_refused_for_what_is_unpublished_or_withdrawn(inproc, samples):
    client = inproc.client()
    for _ in range(2):
        publish(client, "ocr", samples.model(), samples)
    client.push("ocr", samples.model())
    client.fetch("ocr", 2)
    client.withdraw("ocr", 2, "biased", rollback=True)
    for number, cause in ((2, "was withdrawn"), (3, "was never published")):
        with pytest.raises(Problem, match=cause):
            client.session("ocr", number, offline_ok=True)
    assert client.published("ocr", "latest").version == 1


def test_the_client_loads_onnxruntime_late_and_with_telemetry_off(version_files, server):
    script = f"""
import os, sys
from onnxgate import Client
client = Client({server.url!r})
client.fetch("transfers", 1)
assert not {{"numpy", "onnx", "onnxruntime", "flask"}} & set(sys.modules)
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
            sys.exit(42)
sys.meta_path.insert(0, Watch())
client.session("transfers", 1)
"""
    env = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", script], env=env).returncode == 42
