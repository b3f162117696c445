"""What a release stored opens, whole, in every later one.

Each archive in `releases/` is a data folder, with the answers that its release gave about it. They
are never rewritten. After a change to what is stored, add another:

    python -m tests.compatibility.test_stored_data NAME
"""

import hashlib
import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxgate.settings import Settings
from onnxgate_workers.sandbox import Sandbox
from tests.compatibility.later_features import use_later_features
from tests.service.web.web_client import WebClient
from tests.support.cases import parse
from tests.support.desk import Desk
from tests.support.models import FEED, Samples
from tests.support.servers import run_cli

RELEASES = Path(__file__).with_name("releases")
POLICY = {
    "tolerances": {"*": {"min_cosine": 0.99}},
    "checks": {"size": {"max_bytes": "1MB"}},
    "approvals": {"production": 1},
}


def live_a_little(desk, samples):
    """Leave some of everything that a registry stores."""
    admin, pipeline = desk.client("operator", "admin"), desk.client("pipeline", "writer")
    admin.set_policy("m", POLICY)
    for scale in (1, 1.01):
        job = pipeline.push(
            "m",
            samples.model(scale),
            goldens=samples.npz(x=FEED, labels=[0, 1]),
            rename={"x": "特征"},
            publish="production",
            tags={"scale": str(scale)},
            metrics={"f1": 0.9},
        )
        admin.approve("m", job.version, "fine")
    admin.withdraw("m", 4, "drifts", rollback=True)
    admin.add_goldens("m", 1, samples.npz(x=-FEED), append=True)
    admin.reject("m", pipeline.push("m", samples.model(-1)).version, "upside down")
    pipeline.push("m", samples.goldens)
    admin.export("m", 2)

    weights = {"w": np.arange(4096, dtype=np.float32).reshape(64, 64)}
    wide = parse("(float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }", weights=weights)
    onnx.save(
        wide, path := samples.folder / "wide.onnx", save_as_external_data=True, location="w.bin"
    )
    pipeline.push("wide", path, goldens="generate", standardize=True, publish="staging")
    pipeline.edit("wide", 2, [{"op": "internalize"}])
    admin.delete_version("wide", pipeline.edit("wide", 1, rename={"y": "z"}).version)
    admin.add_webhook("audit", "http://127.0.0.1:9/events")
    pipeline.update_model("wide", description="Has external data")
    pipeline.edit("wide", 3, rename={"input_0": "queued"}, wait=False)


def answers(http):
    """What the API says about everything, by path. A file stands as its digest."""

    def get(path):
        answer = http.get(path).raise_for_status()
        is_json = answer.headers["Content-Type"] == "application/json"
        found[path] = answer.json() if is_json else hashlib.sha256(answer.content).hexdigest()
        return found[path]

    found = {}
    for path in (
        "/jobs",
        "/events?limit=1000",
        "/tokens",
        "/webhooks",
        "/webhooks/audit/deliveries",
    ):
        get(path)
    for model in get("/models")["items"]:
        base = f"/models/{model['name']}"
        get(f"{base}/policy/revisions")
        for alias in model["aliases"]:
            get(f"{base}/aliases/{alias}/history")
        for goldens in get(f"{base}/goldens")["items"]:
            get(f"{base}/goldens/{goldens['revision']}/goldens.zip")
        for version in get(f"{base}/versions")["items"]:
            files = [f"files/{file['path']}" for file in version["files"]]
            graphs = [f"graph?graph={graph['name']}" for graph in version["graphs"]]
            for part in ("reports", "approvals", *(graphs if graphs[1:] else ["graph"]), *files):
                get(f"{base}/versions/{version['version']}/{part}")
    get("/models/m/versions/2/exports/pytorch.zip")
    return found


def without_additions(present, past):
    """A later release may add keys to an answer."""
    if isinstance(present, dict) and isinstance(past, dict):
        return {key: without_additions(present[key], past[key]) for key in present if key in past}
    if isinstance(present, list) and isinstance(past, list) and len(present) == len(past):
        return list(map(without_additions, present, past))
    return present


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_data_folder_opens_whole_and_goes_on_working(
    release, tmp_path, sandbox, samples
):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    kept = json.loads((tmp_path / "answers.json").read_text())

    with Desk(tmp_path, sandbox) as desk:
        assert (
            without_additions(answers(desk.http(kept["token"])), kept["answers"]) == kept["answers"]
        )
        assert run_cli("fsck", data_dir=tmp_path).returncode == 0
        pages = WebClient(desk.app, kept["token"]).crawl()
        assert {path: page.status for path, page in pages.items() if page.status >= 500} == {}
        assert {"/models/m/versions/2/review", "/models/m/versions/2/withdraw"} <= pages.keys()

        client = desk.client("later", "writer")
        [queued] = client.jobs(state="queued")
        assert client.wait(queued).verdict == "passed"
        assert client.edit("m", 2, standardize=True).verdict == "passed"
        assert client.push("m", samples.model(-2)).verdict == "failed"


def write_release(name):
    with tempfile.TemporaryDirectory() as scratch, closing(Sandbox(Settings())) as sandbox:
        data = Path(scratch, "data")
        with Desk(data, sandbox, allowed_destinations="127.0.0.1") as desk:
            use_later_features(desk, samples := Samples(Path(scratch)))
            live_a_little(desk, samples)
            token = desk.token("keeper", "admin")
            kept = {"token": token, "answers": answers(desk.http(token))}
        (data / "answers.json").write_text(json.dumps(kept))
        with closing(sqlite3.connect(data / "registry.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        RELEASES.mkdir(exist_ok=True)
        with tarfile.open(RELEASES / f"{name}.tar.xz", "x:xz") as archive:
            for entry in ("registry.db", "blobs", "answers.json"):
                archive.add(data / entry, entry)


if __name__ == "__main__":
    write_release(sys.argv[1])
