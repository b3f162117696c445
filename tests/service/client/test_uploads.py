"""Uploads, through a proxy that cuts connections."""

import math
import os

import httpx
import pytest

from onnxgate import Client, Problem
from tests.support.serving import (
    HEAVY_BYTES,
    contents,
    heavy,
)
from tests.support.whole_models import visible

HTTP_OVERHEAD_BYTES = 100_000


def test_an_upload_survives_a_connection_that_never_carries_a_whole_part(
    client, proxy, proxied, name, tmp_path
):
    file = heavy(tmp_path)
    proxied.part_bytes, proxy.each = 2**28, 500_000
    job = proxied.push(name, file)
    assert proxy.cuts >= 6
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()


def interrupted_push(proxy, proxied, name, file):
    proxy.total = HEAVY_BYTES * 3 // 4
    with pytest.raises(Problem, match="Cannot reach"):
        proxied.push(name, file)
    proxy.total, proxy.carried = math.inf, 0


def test_a_second_push_resumes_where_the_first_stopped(
    client, proxy, proxied, name, tmp_path, cache
):
    file = heavy(tmp_path)
    interrupted_push(proxy, proxied, name, file)
    with Client(proxy.url) as second:
        second.part_bytes = proxied.part_bytes
        job = second.push(name, file)
    assert proxy.carried < HEAVY_BYTES // 4 + proxied.part_bytes + HTTP_OVERHEAD_BYTES
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()
    assert contents(cache) == {}


def test_a_push_of_an_ordinary_size_resumes_with_the_default_parts(proxy, name, tmp_path):
    size, folder = 20 * 2**20, heavy(tmp_path).parent
    (folder / "vocab.bin").write_bytes(os.urandom(size - HEAVY_BYTES))
    with Client(proxy.url) as client:
        proxy.total = size // 2
        with pytest.raises(Problem, match="Cannot reach"):
            client.push(name, folder, all_files=True)
        proxy.total, proxy.carried = math.inf, 0
        client.push(name, folder, all_files=True)
        assert proxy.carried < size - 8 * 2**20 + HTTP_OVERHEAD_BYTES
        assert visible(client.pull(name, 1, tmp_path / "back").parent) == contents(folder)


def test_a_file_that_changed_since_is_sent_from_its_start(client, proxy, proxied, name, tmp_path):
    file = heavy(tmp_path)
    interrupted_push(proxy, proxied, name, file)
    before = file.stat()
    file.write_bytes(heavy(tmp_path, seed=1).read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    job = proxied.push(name, file)
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()


def test_an_upload_that_the_server_has_dropped_starts_over(proxy, proxied, name, tmp_path, cache):
    file = heavy(tmp_path)
    interrupted_push(proxy, proxied, name, file)
    [resume_file] = (cache / "uploads").iterdir()
    resume_file.write_text("0" * 32)
    assert proxied.push(name, file).version == 1


def test_a_part_whose_answer_is_lost_is_not_stored_twice(client, proxied, name, tmp_path):
    file, lost = heavy(tmp_path), []

    def lose_one(response):
        if response.request.method == "PATCH" and not lost:
            lost.append(response.status_code)
            raise httpx.ReadError("lost")

    proxied._connection.http.event_hooks["response"].append(lose_one)
    job = proxied.push(name, file)
    assert lost == [200]
    assert client.pull(name, job.version, tmp_path / "back").read_bytes() == file.read_bytes()


def test_a_file_that_changes_under_a_push_is_refused(server, name, tmp_path):
    file = heavy(tmp_path)
    with (
        Client(server.url, progress=lambda *_: os.utime(file, (0, 0))) as client,
        pytest.raises(Problem, match="changed while it was being sent"),
    ):
        client.push(name, file)


def test_a_push_needs_no_writable_cache(proxied, name, tmp_path, monkeypatch):
    file = heavy(tmp_path)
    monkeypatch.setenv("ONNXGATE_CLIENT_CACHE", str(file))
    assert proxied.push(name, file).version == 1
