"""Downloads, uploads and the cache, over a proxy that breaks."""

import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest

from onnxgate import Client, Problem
from tests.support.models import FEED, Samples
from tests.support.serving import (
    EXPECTED,
    HEAVY_BYTES,
    contents,
    damage_largest_blob,
    flip_a_byte,
    heavy,
    publish,
)

CHATTER = 100_000
PART = 2**19


@pytest.fixture(scope="module")
def sources(client, tmp_path_factory):
    """Versions of `transfers`: 1 and 2 differ in both files, and 3 shares the data of 2."""
    folder = tmp_path_factory.mktemp("sources")
    samples = Samples(folder)
    files = {
        number: heavy(folder, seed, external="weights.bin", note=str(number))
        for number, seed in {1: 1, 2: 2, 3: 2}.items()
    }
    for file in files.values():
        publish(client, "transfers", file, samples)
    return {number: contents(file.parent) for number, file in files.items()}


@pytest.fixture
def remote(proxy):
    with Client(proxy.url) as remote:
        remote.part_bytes = PART
        yield remote


def test_a_download_goes_on_after_each_cut(sources, proxy, remote, tmp_path):
    proxy.each = 300_000
    remote.pull("transfers", 1, tmp_path)
    assert contents(tmp_path) == sources[1]
    assert proxy.cuts >= 10
    assert proxy.carried < HEAVY_BYTES + CHATTER


def test_a_second_pull_goes_on_where_the_first_stopped(sources, client, proxy, remote, tmp_path):
    client.pull("transfers", 1, tmp_path)
    proxy.total = HEAVY_BYTES // 2
    with pytest.raises(Problem, match=r"`weights.bin` broke off at 1.5 MiB of 3.0 MiB"):
        remote.pull("transfers", 2, tmp_path)
    assert sources[1].items() <= contents(tmp_path).items()

    proxy.total = math.inf
    remote.pull("transfers", 2, tmp_path)
    assert contents(tmp_path) == sources[2]
    assert proxy.carried < HEAVY_BYTES + CHATTER


def test_a_spoiled_leftover_is_fetched_again(sources, proxy, remote, tmp_path):
    proxy.total = HEAVY_BYTES // 2
    with pytest.raises(Problem):
        remote.pull("transfers", 1, tmp_path)
    flip_a_byte(max(tmp_path.iterdir(), key=lambda file: file.stat().st_size))
    proxy.total = math.inf
    remote.pull("transfers", 1, tmp_path)
    assert contents(tmp_path) == sources[1]


def test_a_download_goes_on_behind_a_proxy_that_drops_ranges(sources, proxy, remote, tmp_path):
    proxy.total = HEAVY_BYTES // 2
    with pytest.raises(Problem):
        remote.pull("transfers", 1, tmp_path)
    proxy.total = math.inf
    remote._http.event_hooks["request"].append(lambda request: request.headers.pop("Range", None))
    remote.pull("transfers", 1, tmp_path)
    assert contents(tmp_path) == sources[1]
    assert proxy.carried < 1.5 * HEAVY_BYTES + CHATTER


def test_a_pull_never_shows_a_graph_beside_the_data_of_another(
    sources, client, tmp_path, monkeypatch
):
    client.pull("transfers", 1, tmp_path)
    seen, replace = [], Path.replace

    def watched(source, target):
        replace(source, target)
        seen.append({k: v for k, v in contents(tmp_path).items() if not k.startswith(".")})

    monkeypatch.setattr(Path, "replace", watched)
    client.pull("transfers", 2, tmp_path)
    assert [state for state in seen if "model.onnx" in state] == [sources[2]]


def test_pulls_into_one_folder_at_once_leave_one_version(sources, server, tmp_path):
    def pull(number):
        with server.client() as client:
            client.pull("transfers", number, tmp_path)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(pull, [1, 2] * 3))
    assert contents(tmp_path) in (sources[1], sources[2])


def test_a_damaged_blob_is_not_kept(inproc, samples, tmp_path):
    client = inproc.client()
    publish(client, "ocr", heavy(samples.folder), samples)
    damage_largest_blob(inproc.registry.settings.data_dir)
    with pytest.raises(Problem, match="does not have its SHA-256"):
        client.pull("ocr", 1, tmp_path)
    assert contents(tmp_path) == {}


def test_the_cache_downloads_shared_weights_once(sources, proxy, remote):
    first, again, relative = (remote.fetch("transfers", number) for number in (2, 2, 3))
    assert first == again
    assert (contents(first.parent), contents(relative.parent)) == (sources[2], sources[3])
    assert proxy.carried < HEAVY_BYTES + CHATTER


def test_a_session_runs_and_mends_a_damaged_cache(sources, client):
    graph = client.fetch("transfers", "production")
    flip_a_byte(graph.with_name("weights.bin"))
    session = client.session("transfers", "production")
    np.testing.assert_allclose(session.run(None, {"x": FEED})[0], EXPECTED)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert contents(graph.parent) == sources[3]


def test_the_cache_drops_what_is_long_unused(sources, client):
    old, used = client.fetch("transfers", 1), client.fetch("transfers", 2)
    for graph in (old, used):
        os.utime(graph.parent, (0, 0))
    client.fetch("transfers", 2)
    assert (old.exists(), used.exists()) == (False, True)


def test_the_cache_stands_in_for_a_dead_registry_only_if_asked(sources, proxy, remote):
    graph = remote.fetch("transfers", "production")
    proxy.total = 0
    with pytest.raises(Problem, match="Cannot reach"):
        remote.fetch("transfers", "production")
    with pytest.warns(UserWarning, match="cached version 3"):
        assert remote.fetch("transfers", "production", offline_ok=True) == graph
    flip_a_byte(graph)
    with pytest.raises(Problem, match="Cannot reach"):
        remote.fetch("transfers", "production", offline_ok=True)


def test_a_session_is_refused_for_what_is_unpublished_or_withdrawn(inproc, samples):
    client = inproc.client()
    for _ in range(2):
        publish(client, "ocr", samples.model(), samples)
    client.push("ocr", samples.model())
    client.fetch("ocr", 2)
    client.withdraw("ocr", 2, "biased", rollback=True)
    for number in (2, 3):
        with pytest.raises(Problem, match="never published, or is withdrawn"):
            client.session("ocr", number, offline_ok=True)
    assert client.published("ocr", "latest").version == 1


def test_the_client_loads_onnxruntime_late_and_with_telemetry_off(sources, server):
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


def test_an_upload_gets_over_a_line_that_never_carries_a_whole_part(
    client, proxy, remote, name, tmp_path
):
    file = heavy(tmp_path)
    remote.part_bytes, proxy.each = 2**28, 500_000
    job = remote.push(name, file)
    assert proxy.cuts >= 6
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()


def interrupted_push(proxy, remote, name, file):
    proxy.total = HEAVY_BYTES * 3 // 4
    with pytest.raises(Problem, match="Cannot reach"):
        remote.push(name, file)
    proxy.total, proxy.carried = math.inf, 0


def test_a_second_push_goes_on_where_the_first_stopped(
    client, proxy, remote, name, tmp_path, cache
):
    file = heavy(tmp_path)
    interrupted_push(proxy, remote, name, file)
    with Client(proxy.url) as second:
        second.part_bytes = PART
        job = second.push(name, file)
    assert proxy.carried < HEAVY_BYTES // 4 + PART + CHATTER
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()
    assert contents(cache) == {}


def test_a_file_that_changed_since_is_sent_from_its_start(client, proxy, remote, name, tmp_path):
    file = heavy(tmp_path)
    interrupted_push(proxy, remote, name, file)
    before = file.stat()
    file.write_bytes(heavy(tmp_path, seed=1).read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    job = remote.push(name, file)
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()


def test_an_upload_that_the_server_has_dropped_starts_over(proxy, remote, name, tmp_path, cache):
    file = heavy(tmp_path)
    interrupted_push(proxy, remote, name, file)
    [bookmark] = (cache / "uploads").iterdir()
    bookmark.write_text("0" * 32)
    assert remote.push(name, file).version == 1


def test_a_part_whose_answer_is_lost_is_not_stored_twice(client, remote, name, tmp_path):
    file, lost = heavy(tmp_path), []

    def lose_one(response):
        if response.request.method == "PATCH" and not lost:
            lost.append(response.status_code)
            raise httpx.ReadError("lost")

    remote._http.event_hooks["response"].append(lose_one)
    job = remote.push(name, file)
    assert lost == [200]
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()


def test_a_file_that_changes_under_a_push_is_refused(server, name, tmp_path):
    file = heavy(tmp_path)
    with (
        Client(server.url, progress=lambda *_: os.utime(file, (0, 0))) as client,
        pytest.raises(Problem, match="changed while it was being sent"),
    ):
        client.push(name, file)


def test_a_push_needs_no_writable_cache(remote, name, tmp_path, monkeypatch):
    file = heavy(tmp_path)
    monkeypatch.setenv("ONNXGATE_CLIENT_CACHE", str(file))
    assert remote.push(name, file).version == 1
