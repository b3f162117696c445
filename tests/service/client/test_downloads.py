"""Downloads, through a proxy that cuts connections."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from sqlalchemy import event

from onnxgate import Problem
from tests.support.cases import parse
from tests.support.serving import (
    HEAVY_BYTES,
    contents,
    damage_largest_blob,
    flip_a_byte,
    heavy,
    publish,
)

HTTP_OVERHEAD_BYTES = 100_000


def test_a_download_resumes_after_each_cut(version_files, proxy, proxied, tmp_path):
    proxy.each = 300_000
    proxied.pull("transfers", 1, tmp_path)
    assert contents(tmp_path) == version_files[1]
    assert proxy.cuts >= 10
    assert proxy.carried < HEAVY_BYTES + HTTP_OVERHEAD_BYTES


def test_a_second_pull_resumes_where_the_first_stopped(
    version_files, client, proxy, proxied, tmp_path
):
    client.pull("transfers", 1, tmp_path)
    proxy.total = HEAVY_BYTES // 2
    with pytest.raises(Problem, match=r"`weights.bin` stopped at 1.5 MiB of 3.0 MiB"):
        proxied.pull("transfers", 2, tmp_path)
    assert version_files[1].items() <= contents(tmp_path).items()

    proxy.total = math.inf
    proxied.pull("transfers", 2, tmp_path)
    assert contents(tmp_path) == version_files[2]
    assert proxy.carried < HEAVY_BYTES + HTTP_OVERHEAD_BYTES


def test_a_damaged_partial_file_is_fetched_again(version_files, proxy, proxied, tmp_path):
    proxy.total = HEAVY_BYTES // 2
    with pytest.raises(Problem):
        proxied.pull("transfers", 1, tmp_path)
    flip_a_byte(max(tmp_path.iterdir(), key=lambda file: file.stat().st_size))
    proxy.total = math.inf
    proxied.pull("transfers", 1, tmp_path)
    assert contents(tmp_path) == version_files[1]


def test_a_download_resumes_behind_a_proxy_that_drops_ranges(
    version_files, proxy, proxied, tmp_path
):
    proxy.total = HEAVY_BYTES // 2
    with pytest.raises(Problem):
        proxied.pull("transfers", 1, tmp_path)
    proxy.total = math.inf
    proxied._connection.http.event_hooks["request"].append(
        lambda request: request.headers.pop("Range", None)
    )
    proxied.pull("transfers", 1, tmp_path)
    assert contents(tmp_path) == version_files[1]
    assert proxy.carried < 1.5 * HEAVY_BYTES + HTTP_OVERHEAD_BYTES


def test_a_pull_never_shows_a_graph_beside_the_data_of_another(
    version_files, client, tmp_path, monkeypatch
):
    client.pull("transfers", 1, tmp_path)
    seen, replace = [], Path.replace

    def watched(source, target):
        replace(source, target)
        seen.append({k: v for k, v in contents(tmp_path).items() if not k.startswith(".")})

    monkeypatch.setattr(Path, "replace", watched)
    client.pull("transfers", 2, tmp_path)
    assert [state for state in seen if "model.onnx" in state] == [version_files[2]]


def test_pulls_into_one_folder_at_once_leave_one_version(version_files, server, tmp_path):
    def pull(number):
        with server.client() as client:
            client.pull("transfers", number, tmp_path)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(pull, [1, 2] * 3))
    assert contents(tmp_path) in (version_files[1], version_files[2])


def test_a_damaged_blob_is_not_kept(inproc, samples, tmp_path):
    client = inproc.client()
    publish(client, "ocr", heavy(samples.folder), samples)
    damage_largest_blob(inproc.registry.settings.data_dir)
    with pytest.raises(Problem, match="does not have its SHA-256"):
        client.pull("ocr", 1, tmp_path)
    assert contents(tmp_path) == {}


def test_a_pull_reads_the_extents_once_however_many_files_there_are(inproc, tmp_path):
    weights = {f"w{number}": np.full(300, number, np.float32) for number in range(20)}
    model = parse("(float[3] x) => (float[3] y) { y = Relu(x) }", weights=weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    client, queries = inproc.client(), []
    client.push("m", tmp_path / "m.onnx")

    @event.listens_for(inproc.registry.database.engine, "before_cursor_execute")
    def remember(connection, cursor, statement, *_):
        queries.append(statement)

    client.pull("m", 1, tmp_path / "pulled")
    assert len(list((tmp_path / "pulled").iterdir())) == 21
    assert sum("versions.extents" in query for query in queries) == 1

    client.delete_version("m", 1)
    assert inproc.http().get("/models/m/versions/1/files/w0").status_code == 404
