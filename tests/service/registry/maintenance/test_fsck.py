import json

import pytest
from sqlalchemy import update

from onnxgate.registry.maintenance.backups import back_up
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.store.tables.publishing import Alias
from tests.support.models import FEED
from tests.support.refusals import refusal
from tests.support.servers import run_cli
from tests.support.storage import WIDE_FEED, blob_of, flipped, pulled, stored_files, wide_model

DAMAGE = {
    "missing": lambda blob: blob.unlink(),
    "cut_short": lambda blob: blob.write_bytes(blob.read_bytes()[:5000]),
    "changed": lambda blob: blob.write_bytes(flipped(blob.read_bytes(), 5000)),
}


@pytest.fixture
def file(inproc, samples):
    """Version 1, whose weights the served version 2 shares. Version 3 has its own."""
    client, file = inproc.client(), wide_model(samples)
    goldens = samples.npz(x=WIDE_FEED)
    client.push("ocr", file, goldens=goldens, rename={"x": "image"}, publish="production")
    client.push("ocr", wide_model(samples, seed=1))
    return file


@pytest.fixture
def blob(inproc, file):
    return blob_of(inproc.registry.settings.data_dir, file)


def affected(result):
    return {
        (file.kind, file.number, *file.aliases)
        for damage in result.damage
        for file in damage.affects
    }


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_blocks_the_gate_and_is_repaired_by_the_same_file(
    inproc, file, blob, kind, tmp_path
):
    client = inproc.client()
    assert verify(inproc.registry).clean
    DAMAGE[kind](blob)

    result = verify(inproc.registry)
    assert [(damage.key[-64:], damage.harm) for damage in result.damage] == [(blob.name, kind)]
    assert affected(result) == {("version", 1), ("version", 2, "production")}
    assert verify(inproc.registry, quick=True).clean == (kind == "changed")
    assert client.check("ocr", 2).error.code == "damaged_blob"
    assert client.edit("ocr", 1, rename={"y": "z"}).error.code == "damaged_blob"
    assert refusal(client.publish, "ocr", 2, "staging", recheck=False).status == 409

    job = client.push("ocr", file, rename={"x": "image"})
    assert (job.source_version, job.version, job.verdict) == (1, 2, "passed")
    assert pulled(client, "ocr", 1, tmp_path) == file.read_bytes()
    assert verify(inproc.registry).clean


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_client_never_keeps_a_damaged_download(server, client, name, samples, kind, tmp_path):
    client.push(name, file := wide_model(samples, seed=list(name.encode())))
    DAMAGE[kind](blob_of(server.data_dir, file))

    refusal(client.pull, name, 1, tmp_path)

    assert not (tmp_path / "model.onnx").exists()
    client.delete_version(name, 1)


def test_a_version_that_uses_only_the_intact_part_of_a_blob_is_not_blamed(inproc, blob):
    content = blob.read_bytes()
    blob.write_bytes(flipped(content, content.index(b"MatMul")))

    assert affected(verify(inproc.registry)) == {("version", 1)}


def test_the_same_edit_repairs_an_edited_version_and_new_goldens_replace_damaged_ones(
    inproc, samples
):
    client, data = inproc.client(), inproc.registry.settings.data_dir
    client.push("ocr", samples.model())
    before = stored_files(data)
    client.add_goldens("ocr", 1, samples.goldens)
    client.edit("ocr", 1, rename={"x": "image"})
    for path in stored_files(data) - before:
        path.write_bytes(bytes(path.stat().st_size))
    assert affected(verify(inproc.registry)) == {("version", 2), ("goldens", 1)}

    assert client.add_goldens("ocr", 1, samples.npz(x=FEED * 2), replace=True).state == "done"
    job = client.edit("ocr", 1, rename={"x": "image"})

    assert (job.version, job.verdict) == (2, "passed")
    assert affected(verify(inproc.registry)) == {("goldens", 1)}


def test_lost_goldens_and_waiting_uploads_are_named(inproc, samples):
    client, data = inproc.client(), inproc.registry.settings.data_dir
    client.push("ocr", samples.model(), goldens=samples.goldens)
    client.push("ocr", samples.model(), wait=False)
    for path in stored_files(data):
        path.unlink()

    assert affected(verify(inproc.registry)) == {("version", 1), ("goldens", 1), ("upload", None)}


def test_an_alias_at_a_version_that_never_passed_is_a_fault(inproc, file):
    with inproc.registry.write() as session:
        session.execute(update(Alias).values(version=3))

    result = verify(inproc.registry)

    assert not result.clean
    assert result.database_faults[0].startswith("ocr@production serves version 3")


def test_the_command_names_the_versions_and_repairs_them_from_a_backup(inproc, blob, tmp_path):
    data = inproc.registry.settings.data_dir
    back_up(inproc.registry, tmp_path)
    DAMAGE["changed"](blob)

    found = run_cli("fsck", "--data-dir", data)
    repaired = run_cli("fsck", "--data-dir", data, "--mend-from", tmp_path, "--json")

    assert found.returncode == 3
    assert "ocr:2 (model.onnx), served at production" in found.stdout
    assert (repaired.returncode, json.loads(repaired.stdout)["clean"]) == (0, True)


def test_a_folder_without_a_registry_is_not_called_clean(tmp_path):
    result = run_cli("fsck", "--data-dir", tmp_path / "typo")

    assert (result.returncode, list(tmp_path.iterdir())) == (3, [])
    assert "holds no registry" in result.stderr
