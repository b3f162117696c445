"""Ranges and checksums of stored files, and uploads that copy from them."""

import hashlib
import json
import shutil
import zlib

import pytest

from onnxgate.registry.catalog.ranges import expand_delta
from onnxgate.registry.maintenance import gc
from tests.support.in_process import InProcessRegistry
from tests.support.models import Samples
from tests.support.retraining import trained
from tests.support.serving import damage_largest_blob
from tests.support.storage import blob_of, pulled, stored_files

pytestmark = pytest.mark.slow

VERSION = "/models/m/versions/2"


@pytest.fixture(scope="module")
def stored(tmp_path_factory, sandbox):
    """A registry, and the bytes of a version that lies in two blobs."""
    samples = Samples(tmp_path_factory.mktemp("samples"))
    with InProcessRegistry(tmp_path_factory.mktemp("inproc"), sandbox) as inproc:
        for file in (trained(samples), trained(samples, layers=[0])):
            inproc.client().push("m", file)
        yield inproc, file.read_bytes()


def send_delta(inproc, content, new=b"<>", **changes):
    part = b"<" + content[100:200] + b">"
    delta = {
        "size": len(part),
        "sha256": hashlib.sha256(part).hexdigest(),
        "sources": [[2, "model.onnx"]],
        "copies": [[1, 100, 0, 100]],
    }
    body = json.dumps(delta | changes).encode() + b"\n" + new
    return inproc.http().post("/models/m/uploads?delta=true", content=body)


def test_ranges_and_their_checksums_are_those_of_the_file(stored):
    inproc, content = stored
    ranges = [[0, 1], [700, 1200], [2**20, 2**21], [len(content) - 5, 5]]
    parts = [content[start : start + length] for start, length in ranges]
    blocks = [part[at : at + 512] for part in parts for at in range(0, len(part), 512)]

    def get(route):
        return inproc.http().post(f"{VERSION}/{route}/model.onnx", json={"ranges": ranges}).content

    assert get("ranges") == b"".join(parts)
    assert get("checksums") == b"".join(zlib.crc32(block).to_bytes(4) for block in blocks)


@pytest.mark.parametrize(
    ("route", "ranges", "cause"),
    [
        ("ranges", [[0, 2**30]], "has only"),
        ("ranges", [[0, 10], [5, 10]], "must not overlap"),
        ("ranges", [[-1, 10]], "greater than or equal to 0"),
        ("ranges", [], "at least 1 item"),
        ("checksums", [[0, 2**30]], "at most 16.0 MiB"),
    ],
)
def test_wrong_ranges_are_refused_with_the_cause(stored, route, ranges, cause):
    refusal = stored[0].http().post(f"{VERSION}/{route}/model.onnx", json={"ranges": ranges})
    assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True), refusal.text


def test_a_delta_is_stored_as_the_part_that_it_describes(stored):
    inproc, content = stored
    before = stored_files(inproc.registry.settings.data_dir)
    assert send_delta(inproc, content).json()["size"] == 102
    [part] = stored_files(inproc.registry.settings.data_dir) - before
    assert part.read_bytes() == b"<" + content[100:200] + b">"


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"sha256": "0" * 64}, "delta_mismatch"),
        ({"new": b"<"}, "invalid_request"),
        ({"new": b"<>>"}, "invalid_request"),
        ({"copies": [[1, 100, 1, 100]]}, "invalid_request"),
        ({"copies": [[3, 100, 0, 100]]}, "invalid_request"),
        ({"copies": [[1, 100, 0, 2**40]]}, "bad_range"),
        ({"sources": [[9, "model.onnx"]]}, "version_not_found"),
        ({"sources": [[2, "other.onnx"]]}, "file_not_found"),
        ({"sources": [[2, "model.onnx"]] * 2}, "invalid_request"),
    ],
)
def test_a_wrong_delta_is_refused_and_leaves_nothing(stored, changes, code):
    before = stored_files(stored[0].registry.settings.data_dir)
    assert send_delta(*stored, **changes).json()["code"] == code
    assert stored_files(stored[0].registry.settings.data_dir) == before


def test_a_small_delta_cannot_make_the_server_write_more_than_a_part(stored):
    size = len(stored[1])
    copies = [[number * size, size, 0, 0] for number in range(2**28 // size + 1)]
    refusal = send_delta(*stored, new=b"", copies=copies, size=len(copies) * size)
    assert (refusal.status_code, str(2**28) in refusal.json()["detail"]) == (422, True)


def test_a_delta_stops_when_others_fill_the_disk_meanwhile(stored, monkeypatch):
    usage = shutil.disk_usage(stored[0].registry.settings.data_dir)

    def expand_on_a_full_disk(*arguments):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
        return expand_delta(*arguments)

    monkeypatch.setattr("onnxgate.api.jobs.uploads.expand_delta", expand_on_a_full_disk)
    assert send_delta(*stored).json()["code"] == "disk_full"


@pytest.mark.parametrize("before", ["uploads", "versions"])
def test_a_push_survives_the_collection_of_what_it_copies(inproc, samples, tmp_path, before):
    client, old, new = inproc.client(), trained(samples), trained(samples, rows=5)
    client.push("m", old)
    blob, deltas = blob_of(inproc.registry.settings.data_dir, old), []

    def collect(request):
        deltas.extend(request.url.params.get_list("delta"))
        if request.url.path.endswith(before) and blob.exists():
            inproc.client().delete_version("m", 1)
            gc.collect(inproc.registry)

    client.http.event_hooks["request"].append(collect)
    client.push("m", new)
    assert deltas
    assert not blob.exists()
    assert pulled(client, "m", 2, tmp_path) == new.read_bytes()


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_push_repairs_the_file_that_it_would_copy_from(inproc, samples, tmp_path, is_lost):
    client, file, data_dir = inproc.client(), trained(samples), inproc.registry.settings.data_dir
    client.push("m", file)
    if is_lost:
        blob_of(data_dir, file).unlink()
    else:
        damage_largest_blob(data_dir)

    assert client.push("m", file).version == 1
    assert pulled(client, "m", 1, tmp_path) == file.read_bytes()
