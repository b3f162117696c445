import os
import shutil
import subprocess
from contextlib import suppress

import httpx
import numpy as np
import pytest

from onnxgate.registry.maintenance.backups import back_up
from onnxgate.registry.maintenance.fsck import verify
from tests.support.cases import parse
from tests.support.in_process import InProcessRegistry
from tests.support.refusals import refusal
from tests.support.servers import Server, eventually, run_cli
from tests.support.storage import WIDE_FEED, pulled, stored_files, wide_model


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder

    def fill(self, leaving=0):
        with (self.folder / "filler").open("wb", buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(4096))
            filler.truncate(filler.tell() - leaving)

    def free(self):
        (self.folder / "filler").unlink()


@pytest.fixture
def disk(tmp_path, request):
    (folder := tmp_path / "disk").mkdir()
    size = getattr(request, "param", "4m")
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root on Linux")
    yield SmallDisk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("full", ["files", "everything"])
def test_an_upload_to_a_full_disk_is_refused_and_leaves_nothing(
    disk, full, sandbox, samples, tmp_path
):
    data = disk.folder if full == "everything" else tmp_path / "data"
    with InProcessRegistry(data, sandbox, storage_url=str(disk.folder)) as inproc:
        client, file = inproc.client(), wide_model(samples)
        client.push("ocr", samples.model(), goldens=samples.goldens, publish="production")
        before = stored_files(disk.folder)

        for room in (0, 8192, 20_480):  # the last holds the file, and not its row
            if room < 20_480 or full == "everything":
                disk.fill(leaving=room)
                problem = refusal(client.push, "wide", file)
                assert (problem.status, problem.code) == (507, "disk_full")
                assert stored_files(disk.folder) == before
        assert client.resolve("ocr", "production").version == 1

        disk.free()
        assert client.push("wide", file, goldens=samples.npz(x=WIDE_FEED)).verdict == "passed"
        assert verify(inproc.registry).clean


@pytest.mark.parametrize("disk", ["64m"], indirect=True)
def test_a_full_disk_still_allows_rollback_deletion_and_gc(disk, samples):
    def push_large(seed):
        weights = {"w": np.random.default_rng(seed).random((1000, 1000), np.float32)}
        text = "(float[1,1000] x) => (float[1,1000] y) { y = MatMul(x, w) }"
        return client.push("large", samples.save(parse(text, weights=weights)))

    def readiness():
        answer = httpx.get(f"{server.url}/readyz").raise_for_status().json()
        return [reason["code"] for reason in answer["reasons"]]

    with (
        Server(samples.folder, "--processes", 1, "--workers", 1, data_dir=disk.folder) as server,
        server.client() as client,
    ):
        for _ in range(3):
            client.push("ocr", samples.model(), goldens=samples.goldens, publish="production")
        assert "disk_full" not in readiness()
        problem = refusal(lambda: [push_large(seed) for seed in range(20)])
        assert (problem.status, problem.code) == (507, "disk_full")
        assert shutil.disk_usage(disk.folder).free > 5 * 2**20
        assert "disk_full" in readiness()
        assert client.rollback("ocr", "production").version == 2

        disk.fill()  # as another program might
        assert client.rollback("ocr", "production").version == 1
        for version in client.history("large"):
            client.delete_version("large", version.version)
        assert run_cli("gc", data_dir=disk.folder).returncode == 0

        assert push_large(99).error is None
        assert "disk_full" not in readiness()
        eventually((disk.folder / "ballast").exists, "the ballast to be made again")
        assert run_cli("fsck", data_dir=disk.folder).returncode == 0


@pytest.mark.parametrize("full", ["files", "scratch"])
def test_a_job_on_a_full_disk_fails_clearly_and_makes_no_version(
    disk, full, sandbox, samples, postgres, tmp_path
):
    data, files = (disk.folder, tmp_path / "files")[:: 1 if full == "scratch" else -1]
    with InProcessRegistry(
        data, sandbox, storage_url=str(files), database_url=postgres.new_database()
    ) as inproc:
        client, file = inproc.client(), samples.model()
        client.push("ocr", file, goldens=samples.goldens)
        job = client.edit("ocr", 1, rename={"x": "image"}, publish="production", wait=False)

        disk.fill()
        assert client.wait(job).error.code == "disk_full"
        assert [version.version for version in client.history("ocr")] == [1]

        disk.free()
        assert client.edit("ocr", 1, rename={"x": "image"}).version == 2
        assert pulled(client, "ocr", 1, tmp_path) == file.read_bytes()
        assert verify(inproc.registry).clean


def test_a_full_postgresql_is_reported_as_a_full_disk(postgres, sandbox, samples, tmp_path):
    with InProcessRegistry(tmp_path, sandbox, database_url=postgres.new_database()) as inproc:
        with inproc.registry.database.writer.begin() as connection:
            connection.exec_driver_sql("""
                CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                    AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER no_room BEFORE INSERT ON jobs EXECUTE FUNCTION refuse()
            """)

        problem = refusal(inproc.client().push, "ocr", samples.model())

    assert (problem.status, problem.code) == (507, "disk_full")


def test_a_backup_to_a_full_disk_leaves_no_half_snapshot(disk, inproc, samples):
    inproc.client().push("ocr", samples.model(), goldens=samples.goldens)
    disk.fill(leaving=8192)

    with pytest.raises(OSError, match="No space"):
        back_up(inproc.registry, disk.folder)

    assert list(disk.folder.glob("snapshots/*")) == []
