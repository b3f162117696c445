"""Versions share the bytes that they have in common, and still download whole."""

import zipfile

import pytest

from tests.support.models import network


def blob_bytes(inproc):
    return sum(f.stat().st_size for f in inproc.registry.settings.data_dir.glob("blobs/*/*"))


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.name.replace("net.", "model."): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"save_as_external_data": True, "location": "weights.bin"},
        {"save_as_external_data": True, "all_tensors_to_one_file": False},
    ],
    ids=["one file", "external data", "a file a tensor"],
)
def test_a_retrained_copy_costs_its_changed_weights_and_a_rename_its_graph(
    saving, inproc, samples, tmp_path
):
    client = inproc.client()
    client.push("m", network(samples, **saving))
    first = blob_bytes(inproc)

    client.push("m", retrained := network(samples, changed=(4,), **saving))
    second = blob_bytes(inproc)
    assert client.edit("m", 2, standardize=True).version == 3

    assert second - first < 0.11 * first
    assert blob_bytes(inproc) - second < 0.001 * first
    assert contents(client.pull("m", 2, tmp_path).parent) == contents(retrained.parent)


def test_the_same_files_give_the_same_version_however_they_are_packed(inproc, samples, tmp_path):
    client = inproc.client()
    model = network(samples, save_as_external_data=True, location="weights.bin")
    with zipfile.ZipFile(archive := tmp_path / "export.zip", "w") as packed:
        for file in model.parent.iterdir():
            packed.write(file, f"My export/{file.name}")
            packed.writestr(f"__MACOSX/My export/._{file.name}", "litter")
        packed.writestr("My export/README.md", "notes")
    parts = [("file", (file.name, file.read_bytes())) for file in model.parent.iterdir()]

    jobs = [client.push("m", model), client.push("m", archive)]
    jobs.append(client.wait(client.http.post("/models/m/versions", files=parts).json()["id"]))

    assert [job.version for job in jobs] == [1, 1, 1]
    assert [file.path for file in client.version("m", 1).files] == ["model.onnx", "weights.bin"]
