"""Bad input gets a clear error, and costs nothing but its own job."""

import base64
import hashlib
import io
import os
import pickle
import socket
import tarfile
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
import pytest

from onnxgate.settings import Settings
from onnxgate_workers.sandbox import Sandbox
from tests.e2e.test_faults import SLOW_BODY
from tests.support.cases import matmul_model, point_at_weights_file
from tests.support.in_process import InProcessRegistry
from tests.support.models import FEED, checks_of
from tests.support.refusals import refusal
from tests.support.servers import descendants

MODEL = matmul_model().SerializeToString()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def with_link():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        link = tarfile.TarInfo("model.onnx")
        link.type, link.linkname = tarfile.SYMTYPE, "elsewhere.onnx"
        archive.addfile(link)
    return buffer.getvalue()


def with_data_at(location):
    model = matmul_model()
    point_at_weights_file(model.graph.initializer[0], 36)
    model.graph.initializer[0].external_data[0].value = location
    return model.SerializeToString()


def nested(depth):
    model = matmul_model()
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
        graph.name = "branch"
    return model.SerializeToString()


def in_a_default(serialized):
    """A model that has another's graph as the default of a function's attribute."""
    model = matmul_model()
    default = model.functions.add(name="f").attribute_proto.add(name="body", type="GRAPH")
    default.g.CopyFrom(onnx.load_from_string(serialized).graph)
    return model.SerializeToString()


NOT_MODELS = {
    "cut off": (MODEL[:-20], "truncated_file", "cut off"),
    "text": (b"hello, world", "not_onnx", "not an ONNX model"),
    "html": (b"\n<!DOCTYPE html><html><body>Sign in</body></html>", "not_onnx", "HTML page"),
    "pickle": (pickle.dumps({"weights": [1.0]}), "not_onnx", "pickle"),
    "checkpoint": (zipped({"net/data.pkl": b".", "net/version": b"3"}), "not_onnx", "PyTorch"),
    "one stem": (zipped({"a.onnx": MODEL, "b/a.onnx": MODEL}), "name_conflict", "`b/a.onnx`"),
    "two cases": (
        zipped({"a.onnx": MODEL, "b.onnx": MODEL, "Vocab": b"", "vocab": b""}),
        "name_conflict",
        "`Vocab` and `vocab`",
    ),
    "cut-off zip": (zipped({"a.onnx": MODEL})[:-30], "bad_archive", "cut off"),
    "entry above": (zipped({"a.onnx": MODEL, "../up": b"x"}), "unsafe_path", "../up"),
    "absolute entry": (zipped({"/a.onnx": MODEL}), "unsafe_path", "/a.onnx"),
    "link": (with_link(), "unsafe_path", "link"),
    "data above": (with_data_at("../weights.bin"), "unsafe_path", "../weights.bin"),
    "data above, in a default": (in_a_default(with_data_at("../w.bin")), "unsafe_path", "../w.bin"),
    "absolute data": (with_data_at("/weights.bin"), "unsafe_path", "/weights.bin"),
    "data in the graph": (with_data_at("model.onnx"), "unsafe_path", "model.onnx"),
    "missing data": (with_data_at("w.bin"), "missing_external_data", "w.bin"),
    "short data": (
        zipped({"m.onnx": with_data_at("w.bin"), "w.bin": bytes(35)}),
        "bad_external_data",
        "only 35",
    ),
    "a file and a folder": (
        zipped({"m.onnx": with_data_at("a"), "a": bytes(36), "a.txt": b"", "a/b": bytes(36)}),
        "bad_archive",
        "`a` as a file, and as the folder of `a/b`",
    ),
    "deep in a default": (in_a_default(nested(24)), "graph_too_deep", "nested 25 deep"),
    "deep": (nested(25), "graph_too_deep", "ONNXGATE_MAX_GRAPH_DEPTH"),
    "deeper than protobuf": (nested(200), "graph_too_deep", "nesting"),
}


def post(client, path, content, **options):
    answer = client.http.post(path, content=content, **options)
    return client.wait(answer.json()["id"]) if answer.status_code == 202 else answer


def stored_files(inproc):
    folders = [
        inproc.registry.settings.data_dir / name for name in ("blobs", "incoming", "scratch")
    ]
    return [path for folder in folders for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_what_is_no_model_is_named_and_leaves_nothing_behind(kind, inproc):
    content, code, words = NOT_MODELS[kind]
    client = inproc.client()

    job = post(client, "/models/m/versions", content)

    assert (job.state, job.error.code, job.version) == ("failed", code, None)
    assert words in job.error.detail
    assert client.models() == stored_files(inproc) == []


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"features": FEED}, ["`features`", "`x`"]),
        ({"x": FEED.T}, ["`x`", "[3, 2]", "[N, 3]"]),
        ({"x": FEED, "y": FEED[:, :2]}, ["`y`", "[2, 2]"]),
        ({"x": np.array([{"a": 1}], object)}, ["pickle"]),
    ],
)
def test_goldens_that_do_not_fit_are_refused_and_the_upload_is_kept(arrays, words, inproc, samples):
    client = inproc.client()

    job = client.push("m", samples.model(), goldens=samples.npz(**arrays), publish="production")

    assert (job.state, job.publication.state) == ("failed", "refused")
    assert all(word in job.error.detail for word in words), job.error
    assert client.goldens("m") == []
    assert client.add_goldens("m", 1, samples.goldens).verdict == "passed"


def test_an_upload_that_breaks_off_makes_no_job(server, client, name):
    address = urlsplit(server.url)
    head = f"POST /api/v1/models/{name}/versions HTTP/1.1\r\nHost: {address.netloc}\r\n"
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(MODEL) + 9}\r\n\r\n".encode() + MODEL)
        connection.shutdown(socket.SHUT_WR)
        answer = connection.makefile("rb").read()

    assert b" 400 " in answer and b"incomplete_body" in answer
    assert client.jobs(name) == []


def test_an_upload_is_compared_with_its_content_digest(inproc):
    def send(content):
        digest = base64.b64encode(hashlib.sha256(MODEL).digest()).decode()
        headers = {"Content-Digest": f"sha-256=:{digest}:"}
        return inproc.http().post("/models/m/versions", content=content, headers=headers)

    assert send(MODEL + b"!").json()["code"] == "digest_mismatch"
    assert send(MODEL).status_code == 202


@contextmanager
def limited(folder, **limits):
    with (
        closing(Sandbox(Settings(**limits))) as sandbox,
        InProcessRegistry(folder, sandbox, **limits) as inproc,
    ):
        yield inproc.client()


def test_each_size_limit_refuses_and_names_its_setting(tmp_path, samples):
    limits = {"max_upload_bytes": "20KiB", "max_unpacked_bytes": "1MiB", "max_archive_entries": 3}
    with limited(tmp_path, max_json_bytes=200, max_request_bytes=300, **limits) as client:
        client.push("m", samples.model())
        bomb = zipped({"m.onnx": bytes(2**21)})
        crowd = zipped(dict.fromkeys("abcd", b""))
        wordy = b'{"cases": [' + b" " * 300 + b"]}"

        for path, content, setting in [
            ("versions", bomb, "MAX_UNPACKED_BYTES"),
            ("versions", crowd, "MAX_ARCHIVE_ENTRIES"),
            ("goldens", wordy, "MAX_JSON_BYTES"),
        ]:
            assert f"ONNXGATE_{setting}" in post(client, f"/models/m/{path}", content).error.detail
        for path, content, setting in [
            ("versions", bytes(30_000), "MAX_UPLOAD_BYTES"),
            ("versions/1/edits", wordy, "MAX_REQUEST_BYTES"),
        ]:
            answer = post(client, f"/models/m/{path}", content)
            assert answer.status_code == 413 and f"ONNXGATE_{setting}" in answer.json()["detail"]
        (large := tmp_path / "large.onnx").write_bytes(bytes(30_000))
        assert refusal(client.push, "m", large).code == "upload_too_large"


RUNAWAYS = {
    "time_limit": SLOW_BODY.replace("400000", str(2**62)),
    "memory_limit": """{
        ones = Constant <value = int64[2] {12500000000, 1}> ()
        rows = Shape <start = 0, end = 1> (x)
        size = Mul(ones, rows)
        huge = ConstantOfShape(size)
        total = ReduceSum(huge)
        y = Add(x, total)
    }""",
}


def test_a_model_that_hangs_or_wants_100_gb_fails_its_own_job(tmp_path, samples):
    with limited(tmp_path, job_seconds=8) as client:
        client.push("m", samples.model(), goldens=samples.goldens)

        for code, body in RUNAWAYS.items():
            job = client.push("m", samples.model(body=body), publish="production")

            assert (job.state, job.error.code, job.verdict) == ("failed", code, "failed")
            assert client.version("m", job.version).status == "failed"
        assert client.push("m", samples.model()).verdict == "passed"


def test_a_model_that_crashes_the_runtime_fails_its_own_job(inproc, samples):
    client = inproc.client()
    crashing = samples.model(
        body="""{
            least = Constant <value = int32[1] {-2147483648}> ()
            minus_one = Constant <value = int32[1] {-1}> ()
            quotient = Div(least, minus_one)
            offset = Cast <to = 1> (quotient)
            y = Add(x, offset)
        }"""
    )
    assert onnx.checker.check_model(crashing, full_check=True) is None

    job = client.push("m", crashing)

    if job.error is None:
        pytest.skip("this processor does not trap on INT_MIN / -1")
    assert (job.error.code, job.verdict) == ("model_crashed", "failed")
    assert "SIGFPE" in checks_of(client, job)["runtime_load"].message
    assert client.push("m", samples.model(), goldens=samples.goldens).verdict == "passed"


@pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="it reads /proc")
def test_the_sandbox_has_no_credentials_and_no_telemetry(monkeypatch):
    for variable in ("AWS_SECRET_ACCESS_KEY", "ONNXGATE_TOKEN", "PGPASSWORD"):
        monkeypatch.setenv(variable, "hush")
    before = descendants(os.getpid())

    with closing(Sandbox(Settings())):
        started = descendants(os.getpid()).items() - before.items()
        [zygote] = [pid for pid, command in started if "zygote" in command]
        environment = Path(f"/proc/{zygote}/environ").read_text()

    assert "ORT_DISABLE_TELEMETRY=1" in environment and "hush" not in environment
