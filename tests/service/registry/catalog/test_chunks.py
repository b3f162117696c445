"""A digest finds a chunk only in a file that the caller may download."""

import hashlib

import onnx
import pytest

from tests.support.storage import WIDE_FEED, wide_model

pytestmark = pytest.mark.slow


def chunk_of(file):
    weight = onnx.load(file).graph.initializer[0].raw_data
    return [hashlib.sha256(weight).hexdigest(), len(weight)], file.read_bytes().index(weight)


def test_a_search_says_nothing_of_other_models_or_unpublished_versions(inproc_each_db, samples):
    inproc, client = inproc_each_db, inproc_each_db.client("admin", "admin")
    served, draft, secret, _ = files = [wide_model(samples, seed) for seed in range(4)]
    client.push("ours", served, goldens=samples.npz(x=WIDE_FEED), publish="production")
    client.push("ours", draft)
    client.push("theirs", secret)
    whole = [hashlib.sha256(secret.read_bytes()).hexdigest(), secret.stat().st_size]
    search = {"chunks": [*(chunk_of(file)[0] for file in files), whole]}
    writer = inproc.http(inproc.token("ci", "writer", models="ours"))
    consumer = inproc.http(inproc.token("app", "consumer"))

    def found(http, route):
        answer = http.post(f"/models/{route}/chunks", json=search).raise_for_status().json()
        return {file["version"]: file["chunks"] for file in answer["files"]}

    assert found(writer, "ours") == {1: [[0, chunk_of(served)[1]]], 2: [[1, chunk_of(draft)[1]]]}
    assert found(consumer, "ours/versions/1") == {1: [[0, chunk_of(served)[1]]]}
    assert found(client.http, "theirs") == {1: [[2, chunk_of(secret)[1]], [4, 0]]}
    assert writer.post("/models/theirs/chunks", json=search).status_code == 403
    repeated = {"chunks": [[chunk_of(served)[0][0], length] for length in range(1, 100)]}
    [file] = consumer.post("/models/ours/versions/1/chunks", json=repeated).json()["files"]
    assert len(file["chunks"]) == 1
    ranges = {"ranges": [[0, 10]]}
    for route, body in {"chunks": search, "ranges/model.onnx": ranges}.items():
        refusal = consumer.post(f"/models/ours/versions/2/{route}", json=body)
        assert refusal.json()["code"] == "not_published"
    refusal = consumer.post("/models/ours/versions/2/checksums/model.onnx", json=ranges)
    assert refusal.json()["code"] == "not_published"

    client.delete_version("ours", 2)
    assert found(writer, "ours").keys() == {1}
