"""Bundles, read by tarfile, by Triton's protobuf and by KServe's storage initializer."""

import io
import json
import tarfile
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from werkzeug.serving import make_server

from onnxgate import Problem
from onnxgate.domain.formats.triton import triton_config
from onnxgate.domain.signature import Port, Signature
from tests.support.models import FEED, run
from tests.support.peers import PeerError
from tests.support.serving import EXPECTED, contents, flip_a_byte, heavy, publish

PARSE = """
from google.protobuf import json_format, text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
config = text_format.Parse(text, ModelConfig())
result = json_format.MessageToDict(config, preserving_proto_field_name=True)
"""
FETCH = """
from kserve_storage import Storage
Storage.download(url, folder)
"""


def signature(inputs, outputs):
    def ports(specs):
        return [Port(name=name, dtype=dtype, shape=shape) for name, dtype, shape in specs]

    return Signature(inputs=ports(inputs), outputs=ports(outputs))


def test_triton_reads_the_config_of_a_bundle(peer, cli, client, name, samples, tmp_path):
    for _ in range(2):
        publish(client, name, file := samples.model(), samples)
    done = cli("bundle", f"{name}@production", "--name", "ocr", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    with tarfile.open(tmp_path / f"{name}-2-triton.tar.gz", "r:gz") as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    assert files.keys() == {"ocr/config.pbtxt", "ocr/2/model.onnx"}
    assert files["ocr/2/model.onnx"] == file.read_bytes()
    assert peer(PARSE, text=files["ocr/config.pbtxt"].decode()) == {
        "name": "ocr",
        "backend": "onnxruntime",
        "version_policy": {"specific": {"versions": ["2"]}},
        "input": [{"name": "x", "data_type": "TYPE_FP32", "dims": ["-1", "3"]}],
        "output": [{"name": "y", "data_type": "TYPE_FP32", "dims": ["-1", "3"]}],
    }


def test_names_stay_text_in_a_config(peer):
    names = ['a" } backend: "python', "back\\slash\n\r\t\x00", "größe/图:0 😀", "#7", "\x017"]
    text = triton_config("图-1", 1, signature([(name, "bool", [1]) for name in names], []))
    config = peer(PARSE, text=text)
    assert [port["name"] for port in config["input"]] == names
    assert (config["name"], config["backend"]) == ("图-1", "onnxruntime")


def test_every_type_of_triton_is_reached_and_a_scalar_has_one_dimension(peer):
    dtypes = ["bool", "string", "bfloat16", "float16", "float32", "float64"]
    dtypes += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    text = triton_config("m", 1, signature([(dtype, dtype, []) for dtype in dtypes], []))
    inputs = peer(PARSE, text=text)["input"]
    known = peer(
        "from tritonclient.grpc.model_config_pb2 import DataType; result = DataType.keys()"
    )
    assert {port["data_type"] for port in inputs} == set(known) - {"TYPE_INVALID"}
    assert all(port["dims"] == ["1"] for port in inputs)


def test_triton_parses_an_optional_input(peer):
    ports = signature([("x", "float32", ["N"])], [])
    ports.optional_inputs = [Port(name="gain", dtype="float32", shape=[3])]
    inputs = peer(PARSE, text=triton_config("m", 1, ports))["input"]
    assert [port.get("optional") for port in inputs] == [None, True]


def test_batching_leaves_out_the_first_dimension(peer):
    ports = signature([("x", "float32", ["N", 3, None])], [("label", "int64", [None])])
    config = peer(PARSE, text=triton_config("m", 1, ports, max_batch_size=8))
    assert (config["max_batch_size"], config["dynamic_batching"]) == (8, {})
    assert config["input"][0]["dims"] == ["3", "-1"]
    assert (config["output"][0]["dims"], config["output"][0]["reshape"]) == (["1"], {})


@pytest.mark.parametrize(
    ("dtype", "shape", "batch", "fix"),
    [
        ("sequence<map<int64,float32>>", None, 0, "remove_zipmap"),
        ("complex64", [1], 0, "no type for"),
        ("float32", None, 0, "infer_shapes"),
        ("float32", ["N", 0], 0, "no dimension of 0"),
        ("float32", [1, 3], 4, "dynamic first dimension"),
        ("float32", [], 4, "dynamic first dimension"),
    ],
)
def test_what_triton_would_refuse_is_refused_with_the_fix(dtype, shape, batch, fix):
    ports = signature([("x", "float32", ["N"])], [("y", dtype, shape)])
    with pytest.raises(Problem, match=f"output `y` .*{fix}"):
        triton_config("m", 1, ports, batch)


@pytest.mark.parametrize(
    ("layout", "model_dir"),
    [("triton", "1/model.onnx"), ("kserve", "1/model.onnx"), ("openvino", "1")],
)
def test_a_bundle_with_external_data_runs(inproc, samples, tmp_path, layout, model_dir):
    file = heavy(samples.folder, external="data/weights.bin")
    publish(inproc.client(), "ocr", file, samples)
    answer = inproc.http().get(f"/models/ocr/versions/production/bundles/{layout}.tar.gz")
    with tarfile.open(fileobj=io.BytesIO(answer.content), mode="r:gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert contents(tmp_path / "ocr" / model_dir) == contents(file.parent)
    outputs = run(tmp_path / "ocr" / model_dir / "model.onnx", {"x": FEED})
    np.testing.assert_allclose(outputs["y"], EXPECTED)


def test_only_what_is_published_is_bundled(inproc, samples):
    client = inproc.client()
    for _ in range(2):
        publish(client, "ocr", samples.model(), samples)
    client.withdraw("ocr", 2, "biased", rollback=True)
    assert client.push("ocr", samples.model()).verdict == "passed"

    def get(ref, file="triton.tar.gz"):
        return inproc.http().get(f"/models/ocr/versions/{ref}/bundles/{file}")

    assert [get(ref).json()["code"] for ref in (2, 3)] == ["not_published"] * 2
    assert "ocr-1-triton" in get("latest").headers["Content-Disposition"]
    assert get(1, "torchserve.tar.gz").json()["code"] == "unknown_layout"
    assert get(1, "triton.tar.gz?name=../up").json()["code"] == "invalid_name"
    assert get(1, "openvino.tar.gz?max_batch_size=4").status_code == 422


def test_kserve_fetches_a_bundle_with_a_token(peer, inproc, samples, tmp_path):
    publish(inproc.client(), "ocr", file := heavy(samples.folder), samples)
    token = inproc.token("kserve", "reader")
    auth_headers = {"127.0.0.1-headers": json.dumps({"Authorization": f"Bearer {token}"})}
    with listening(inproc.app) as root:
        url = f"{root}/api/v1/models/ocr/versions/production/bundles/kserve.tar.gz?name=eye"
        peer(FETCH, auth_headers, url=url, folder=tmp_path / "good")
        with pytest.raises(PeerError, match=r"401|[Aa]uth"):
            peer(FETCH, url=url, folder=tmp_path / "unsigned")
    assert contents(tmp_path / "good").keys() == {"eye/config.pbtxt", "eye/1/model.onnx"}
    assert (tmp_path / "good/eye/1/model.onnx").read_bytes() == file.read_bytes()


def test_a_damaged_bundle_is_never_unpacked(peer, server, client, name, samples, tmp_path):
    blobs = server.data_dir / "blobs"
    others = set(blobs.rglob("*"))
    publish(client, name, heavy(samples.folder, seed=404), samples)
    ours = max(set(blobs.rglob("*")) - others, key=lambda file: file.stat().st_size)
    url = f"{server.url}/api/v1/models/{name}/versions/1/bundles/kserve.tar.gz"
    peer(FETCH, url=url, folder=tmp_path / "good")
    flip_a_byte(ours)
    try:
        with pytest.raises(PeerError):
            peer(FETCH, url=url, folder=tmp_path / "damaged")
        with pytest.raises(Problem, match="fsck"):
            client.bundle(name, 1, tmp_path / "out/ocr.tar.gz")
    finally:
        flip_a_byte(ours)  # other tests share the server
    assert [(tmp_path / state / name).exists() for state in ("good", "damaged")] == [True, False]
    assert contents(tmp_path / "out") == {}


@contextmanager
def listening(app):
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
