"""Companion files are part of a version: in its digest, its edits, its diff and its rules."""

import random
import tarfile

import pytest

from onnxgate.client.model_files import FilesLeftOut
from tests.support.files import zipped
from tests.support.refusals import reasons, refusal
from tests.support.serving import contents, heavy
from tests.support.whole_models import export, visible

PAGE = "<script>alert(1)</script>"


@pytest.fixture
def push(inproc, samples):
    """Push one graph, always the same, with these files beside it."""
    graph, default = samples.model(), inproc.client()

    def push(files, client=default, **options):
        folder = export(samples, {"net.onnx": graph} | files)
        return client.push("m", folder, all_files=True, goldens=samples.goldens, **options)

    return push


def test_companions_survive_an_edit_and_reach_every_way_of_serving(inproc, push, tmp_path):
    client, files = inproc.client(), {"card.html": PAGE, "vocab/empty.txt": ""}
    assert push(files, rename={"x": "image"}, publish="production").version == 2
    assert client.version("m", 2).companions == list(files)

    client.pull("m", "production", tmp_path / "pulled")
    with tarfile.open(client.bundle("m", "production", tmp_path / "m.tar.gz")) as bundle:
        bundle.extractall(tmp_path / "bundle", filter="data")
    for folder in (
        tmp_path / "pulled",
        tmp_path / "bundle/m/2",
        client.fetch("m", "production").parent,
        client.sync("m", "production", tmp_path / "repository").path / "2",
    ):
        assert sorted(visible(folder)) == ["card.html", "model.onnx", "vocab/empty.txt"]
        assert {path: (folder / path).read_text() for path in files} == files

    for path in (
        "/api/v1/models/m/versions/2",
        "/models/m/versions/2",
    ):
        _assert_is_a_download(client.http.get(f"http://127.0.0.1{path}/files/card.html"))
    mlflow = "http://127.0.0.1/api/2.0/mlflow-artifacts/artifacts/m/2/card.html"
    _assert_is_a_download(client.http.get(mlflow))


def _assert_is_a_download(response):
    assert response.text == PAGE
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert response.headers["Content-Disposition"].startswith("attachment")
    assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_a_companion_is_stored_once(inproc, push, samples):
    def stored():
        blobs = inproc.registry.settings.data_dir / "blobs"
        return sum(file.stat().st_size for file in blobs.rglob("*") if file.is_file())

    tokenizer = random.Random(0).randbytes(500_000)
    push({"tokenizer.model": tokenizer})
    before = stored()
    assert push({"net.onnx": 1, "tokenizer.model": tokenizer}, rename={"x": "z"}).version == 3
    assert stored() - before < 50_000


def test_a_changed_companion_breaks_callers_unless_it_may_change(inproc, push):
    client = inproc.client()
    push({"config.json": "{\n1\n}", "README.md": "Old", "a.txt": ""}, publish="production")
    job = push({"config.json": "{\n2\n}", "README.md": "New", "b.txt": ""}, publish="production")
    assert (job.version, job.verdict, job.publication.state) == (2, "passed", "refused")

    client.set_policy("m", {"contract": {"may_change": ["*.md"]}})
    diff = client.diff("m", 1, 2)
    assert diff.breaking_changes == ["file `a.txt` is removed", "file `config.json` is changed"]
    assert diff.summary == "2 files changed, 1 file removed, 1 file added."
    assert diff.files[-1].lines == ["@@ -1,3 +1,3 @@", " {", "-1", "+2", " }"]
    assert "+New" in client.http.get("http://127.0.0.1/models/m/compare").text
    job = push({"config.json": "{\n1\n}", "README.md": "New", "a.txt": ""}, publish="production")
    assert job.publication.state == "published"


def test_the_files_of_the_contract_are_taken_and_required(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"contract": {"files": ["vocab.txt"]}})
    folder = export(samples, {"net.onnx": 1, "vocab.txt": "a", "train.log": ""})
    with pytest.warns(FilesLeftOut, match="`train.log`"):
        assert client.push("m", folder, goldens=samples.goldens).verdict == "passed"
    assert client.version("m", 1).companions == ["vocab.txt"]
    assert client.push("m", samples.model()).verdict == "failed"
    [failure] = (check for check in client.report("m", 2).checks if check.outcome == "fail")
    assert "`vocab.txt`" in failure.message


def test_a_refused_name_leaves_no_version(inproc, push, samples, tmp_path):
    client, archive = inproc.client(), tmp_path / "model.zip"
    archive.write_bytes(zipped({"net.onnx": samples.model().read_bytes(), "model.sig": b""}))
    assert client.push("m", archive, all_files=True).error.code == "reserved_file_name"
    assert client.history("m") == []

    push({"net.onnx": heavy(tmp_path), "vocab.txt": ""})
    job = client.edit("m", 1, [{"op": "externalize", "location": "vocab.txt"}])
    assert "`vocab.txt`" in job.error.detail and len(client.history("m")) == 1


def test_an_added_file_escapes_no_withdrawal(inproc, push):
    writer, approver = inproc.client("ci", "writer"), inproc.client("ana", "approver")
    push({"vocab.txt": "wrong"}, writer)
    writer.withdraw("m", 1, "Wrong answers")
    job = push({"vocab.txt": "right"}, approver, publish="production")
    assert [reason.code for reason in job.publication.reasons] == ["withdrawn"]
    assert reasons(writer.publish, "m", 2, "production") == ["withdrawn"]
    assert approver.publish("m", 2, "production").aliases == ["production"]


def test_an_added_file_does_not_let_a_graphs_author_approve_it(inproc, push):
    writer, approver = inproc.client("ci", "writer"), inproc.client("ana", "approver")
    push({}, approver)
    push({"vocab.txt": ""}, writer)
    assert refusal(approver.approve, "m", 2).code == "self_approval"


def test_a_pull_overwrites_no_file_of_a_project(inproc, push, tmp_path):
    client = inproc.client()
    for files in ({}, {"README.md": "Old"}, {"README.md": "New"}):
        push(files)
    client.pull("m", 1, tmp_path)
    (readme := tmp_path / "README.md").write_text("Mine")
    before = contents(tmp_path)
    assert "`README.md`" in refusal(client.pull, "m", 3, tmp_path).detail
    assert contents(tmp_path) == before

    readme.write_text("Old")  # as in the folder that version 2 was pushed from
    client.pull("m", 3, tmp_path)
    assert readme.read_text() == "New"
