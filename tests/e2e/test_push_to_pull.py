"""Push, publish and pull the real OCR classifier, in both set-ups, and with curl alone."""

import json
import re
import shutil
import subprocess
from contextlib import nullcontext

import httpx
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support.models import run
from tests.support.real_models import REAL_MODELS
from tests.support.servers import PgBouncer, Server, Worker, shared_settings

CLASSIFIER = REAL_MODELS["ocr_classifier"]
OUTPUT = "save_infer_model/scale_0.tmp_1"
PUSH = ["--goldens", "sample.npz", "--rename", "x=image", "--rename", f"{OUTPUT}=probabilities"]


@pytest.fixture
def folder(tmp_path):
    shutil.copy(CLASSIFIER.path(), tmp_path / "cls.onnx")
    np.savez(tmp_path / "sample.npz", **CLASSIFIER.feed())
    damaged = onnx.load(CLASSIFIER.path())
    constants = [node.attribute[0].t for node in damaged.graph.node if node.op_type == "Constant"]
    [matrix] = [tensor for tensor in constants if len(tensor.dims) == 2]
    matrix.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(matrix), matrix.name))
    onnx.save(damaged, tmp_path / "damaged.onnx")
    return tmp_path


@pytest.fixture(params=["one machine", "many machines", "PgBouncer"])
def registry(request, tmp_path):
    if request.param == "one machine":
        yield request.getfixturevalue("server")
        return
    postgres, redis = map(request.getfixturevalue, ("postgres", "redis"))
    with PgBouncer(postgres) if request.param == "PgBouncer" else nullcontext(postgres) as database:
        settings = shared_settings(tmp_path, database, redis)
        with (
            Worker(tmp_path / "worker", **settings),
            Server(tmp_path / "api", verb="api", **settings) as api,
        ):
            yield api


def assert_serves_the_original(served):
    [original] = run(CLASSIFIER.path(), CLASSIFIER.feed()).values()
    outputs = run(served, {"image": CLASSIFIER.feed()["x"]})
    assert list(outputs) == ["probabilities"]
    assert outputs["probabilities"].tobytes() == original.tobytes()


def test_a_push_publishes_the_renamed_model_and_blocks_a_damaged_copy(registry, folder, name):
    pushed = registry.cli("push", name, "cls.onnx", *PUSH, "--publish", "production", cwd=folder)
    assert pushed.returncode == 0, pushed.stdout + pushed.stderr

    blocked = registry.cli(
        "push", name, "damaged.onnx", *PUSH, "--publish", "production", cwd=folder
    )

    [good], [bad] = (
        run(folder / f, CLASSIFIER.feed()).values() for f in ("cls.onnx", "damaged.onnx")
    )
    assert blocked.returncode == 1
    assert "Output `probabilities` differs" in blocked.stdout
    assert f"{np.abs(good - bad).max():.3g}" in blocked.stdout
    rows = [line.split()[:3] for line in registry.cli("history", name).stdout.splitlines()]
    assert [row[:2] for row in rows[1:]] == [
        ["4", "failed"],
        ["3", "failed"],
        ["2", "passed"],
        ["1", "passed"],
    ]
    assert rows[3][2] == "production"
    assert registry.cli("pull", f"{name}@production", "-o", "served/", cwd=folder).returncode == 0
    assert_serves_the_original(folder / "served" / "model.onnx")


def test_the_pages_and_their_files_are_served(server):
    for path in ("/", "/docs"):
        page = httpx.get(server.url + path).raise_for_status()
        files = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))[?"]', page.text)
        assert files and all(httpx.get(page.url.join(file)).is_success for file in files)


@pytest.fixture
def curl(server, folder):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")

    def call(path, *options):
        command = ["curl", "-sS", "--fail-with-body", *options, f"{server.url}/api/v1{path}"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        answer = json.loads(done.stdout or "{}")
        while answer.get("state") in ("queued", "running"):
            answer = call(f"/jobs/{answer['id']}?wait=30")
        return answer

    return call


def test_curl_can_do_it_step_by_step(curl, folder, name):
    model = f"/models/{name}"
    steps = {"steps": [{"op": "rename", "names": {"x": "image", OUTPUT: "probabilities"}}]}

    assert curl(f"{model}/versions", "-X", "POST", "-T", "cls.onnx")["verdict"] == "failed"
    assert curl(f"{model}/goldens?version=1", "--data-binary", "@sample.npz")["verdict"] == "passed"
    assert curl(f"{model}/versions/1/edits", "-d", json.dumps(steps))["version"] == 2
    curl(f"{model}/aliases/production", "-X", "PUT", "-d", '{"version": 2}')
    curl(f"{model}/versions/production/files/model.onnx", "-o", "served.onnx")
    curl(f"{model}/versions/1/files/model.onnx", "-o", "uploaded.onnx")

    assert_serves_the_original(folder / "served.onnx")
    assert (folder / "uploaded.onnx").read_bytes() == (folder / "cls.onnx").read_bytes()


def test_curl_can_do_it_in_one_request(curl, folder, name):
    steps = [{"op": "rename", "names": {"x": "image", OUTPUT: "probabilities"}}]
    form = ["-F", "file=@cls.onnx", "-F", "goldens=@sample.npz", "-F", f"steps={json.dumps(steps)}"]

    job = curl(f"/models/{name}/versions?publish=production", *form)

    assert job["publication"] == {"alias": "production", "state": "published", "reasons": []}
    curl(f"/models/{name}/versions/production/files/model.onnx", "-o", "served.onnx")
    assert_serves_the_original(folder / "served.onnx")
