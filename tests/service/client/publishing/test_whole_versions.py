"""A pulled or synced folder goes from one whole version to another, and never holds a mix."""

import os
import tarfile

import pytest

from tests.support.in_process import InProcessRegistry
from tests.support.models import Samples
from tests.support.serving import heavy
from tests.support.whole_models import export, goldens_for, visible

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published(tmp_path_factory, sandbox):
    """A client, and the folders of three published versions. The first has one bare graph."""
    samples = Samples(tmp_path_factory.mktemp("samples"))
    external = heavy(samples.folder, external="weights")
    data = {"onnx/encoder.onnx": external, "onnx/weights": external.parent / "weights"}
    folders = {
        1: export(samples, {"model.onnx": 1}),
        2: export(samples, {"encoder.onnx": 1, "decoder.onnx": 2, "vocab.txt": "a"}),
        3: export(samples, data | {"onnx/decoder.onnx": 2, "vocab.txt": "b", "extra/merges": ""}),
    }
    goldens = {1: samples.goldens, 2: goldens_for(samples, "encoder", "decoder"), 3: None}
    with InProcessRegistry(tmp_path_factory.mktemp("inproc"), sandbox) as inproc:
        client = inproc.client()
        for number, folder in folders.items():
            options = {"goldens": goldens[number], "publish": "production", "allow_breaking": True}
            assert client.push("m", folder, **options).publication.state == "published"
        yield client, folders


@pytest.fixture
def after_each_change(monkeypatch):
    """Call a function whenever a file or folder has been moved or removed."""

    def watch(look):
        def watched(change):
            return lambda *arguments, **options: (change(*arguments, **options), look())[0]

        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, watched(getattr(os, name)))

    return watch


def test_a_pull_returns_every_file_and_never_shows_a_mix(published, after_each_change, tmp_path):
    client, folders = published
    versions, seen = [visible(folder) for folder in folders.values()], []
    after_each_change(lambda: seen.append(visible(tmp_path)))
    for number in (1, 2, 3, 2, 1):
        client.pull("m", number, tmp_path)
        assert visible(tmp_path) == visible(folders[number])
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]

    for state in seen:
        files = {path: digest for path, digest in state.items() if not path.startswith(".")}
        assert any(files.items() <= version.items() for version in versions)
    assert len(seen) > 20


def test_a_pull_keeps_a_file_that_the_user_has_changed(published, tmp_path):
    client, _ = published
    client.pull("m", 3, tmp_path)
    (tmp_path / "extra/merges").write_text("mine")
    client.pull("m", 2, tmp_path)
    assert (tmp_path / "extra/merges").read_text() == "mine"


def test_each_graph_is_served_as_a_model_with_the_companions(published, tmp_path):
    client, folders = published
    pushed = visible(folders[3])
    companions = {path: pushed[path] for path in ("vocab.txt", "extra/merges")}
    synced = client.sync("m", 3, tmp_path / "synced")
    with tarfile.open(client.bundle("m", 3, tmp_path / "m.tar.gz")) as bundle:
        bundle.extractall(tmp_path / "bundle", filter="data")
    for root in (synced.path, tmp_path / "bundle"):
        assert sorted(path.name for path in root.iterdir()) == ["m-decoder", "m-encoder"]
        assert visible(root / "m-decoder/3") == companions | {
            "model.onnx": pushed["onnx/decoder.onnx"]
        }
        assert visible(root / "m-encoder/3/model.onnx") == companions | {
            "model.onnx": pushed["onnx/encoder.onnx"],
            "weights": pushed["onnx/weights"],
        }
        config = (root / "m-decoder/config.pbtxt").read_text()
        assert 'name: "m-decoder"' in config and 'name: "x"' in config
    assert not client.sync("m", 3, tmp_path / "synced").changed


def test_a_sync_switches_no_graph_until_all_are_there(published, after_each_change, tmp_path):
    client, _ = published
    client.sync("m", 3, tmp_path)
    switched = []

    def look():
        configs = [(tmp_path / f"m-{g}/config.pbtxt").read_text() for g in ("encoder", "decoder")]
        if any("versions: [2]" in config for config in configs):
            switched.append(sorted(tmp_path.glob("m-*/2/vocab.txt")))

    after_each_change(look)
    client.sync("m", 2, tmp_path)
    assert switched and all(len(found) == 2 for found in switched)
    assert [file.read_text() for file in sorted(tmp_path.rglob("vocab.txt"))] == ["a", "a"]


def test_a_sync_removes_the_models_of_graphs_that_are_gone(published, tmp_path):
    client, _ = published
    client.sync("m", 1, tmp_path, name="m-other")
    for number, served in ((1, ["m"]), (2, ["m-decoder", "m-encoder"]), (1, ["m"])):
        client.sync("m", number, tmp_path)
        assert sorted(path.name for path in tmp_path.iterdir()) == [*served, "m-other"]


def test_several_graphs_verify_until_any_file_changes(published, tmp_path):
    client, folders = published
    assert client.verify(folders[3]).evidence.version == 3
    (key := tmp_path / "key.pem").write_text(client.signing_key())
    client.pull("m", 3, folder := tmp_path / "pulled", evidence=True)
    assert client.verify(folder / "onnx/decoder.onnx", public_key=key)
    assert sorted(client.verify(folder).evidence.graph_goldens) == ["decoder", "encoder"]
    for path in visible(folders[3]):
        intact = (folder / path).read_bytes()
        (folder / path).write_bytes(intact + b" ")
        assert [r.detail for r in client.verify(folder, public_key=key).reasons] == [
            f"Changed: `{path}`."
        ]
        (folder / path).write_bytes(intact)


def test_the_pages_show_several_graphs(published):
    client, _ = published
    for path, text in {
        "/models/m": "production",
        "/models/m/versions/3": "Graph <bdi>encoder",
        "/models/m/versions/3/graph?graph=encoder": "graph=encoder",
        "/netron/?model=m&version=3&graph=encoder": "outlines/m/3/encoder/model.onnx",
        "/netron/outlines/m/3/encoder/model.onnx": "MatMul",
        "/models/m/compare?old=1&new=2": "<code>model</code> is removed",
        "/models/m/compare?old=2&new=3": "in <bdi>encoder",
        "/api/2.0/mlflow-artifacts/artifacts?path=m/3/onnx": "decoder.onnx",
    }.items():
        response = client.http.get(f"http://127.0.0.1{path}")
        assert (response.status_code, text in response.text) == (200, True), path
