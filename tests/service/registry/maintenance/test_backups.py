import json
import shutil

import pytest
from sqlalchemy import select, text

from onnxgate.registry import Registry
from onnxgate.registry.jobs import leases
from onnxgate.registry.maintenance.backups import back_up, restore
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.settings import Settings
from onnxgate.store import schema, snapshots
from onnxgate.store.columns import Base
from tests.support.in_process import InProcessRegistry
from tests.support.refusals import refusal
from tests.support.servers import run_cli
from tests.support.storage import WIDE_FEED, blob_of, flipped, pulled, wide_model

AWKWARD = "naïve 模型 'quoted' \"twice\" \\ \n %s :name"


@pytest.fixture
def empty(tmp_path):
    registry = Registry(Settings(data_dir=tmp_path / "new"))
    yield registry
    registry.database.engine.dispose()


def rows_of(registry):
    with registry.read() as session:
        return {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in Base.metadata.tables.items()
        }


def test_a_registry_moves_to_the_other_database_and_goes_on(
    inproc_each_db, postgres, samples, sandbox, tmp_path
):
    token = inproc_each_db.token("pipeline", "admin")
    old, file = inproc_each_db.client("operator", "admin"), wide_model(samples)
    goldens = samples.npz(x=WIDE_FEED)
    old.push("ocr", file, goldens=goldens, publish="production", description=AWKWARD)
    old.edit("ocr", 1, rename={"y": "scores"}, publish="production", allow_breaking=True)
    old.push("ocr", wide_model(samples, seed=1), tags={AWKWARD[:8]: AWKWARD}, metrics={"f1": 0.1})
    old.delete_version("ocr", 3)
    waiting = old.push("ocr", wide_model(samples), wait=False)
    source = inproc_each_db.registry.settings
    target = {} if source.database_url else {"database_url": postgres.new_database()}

    wrote = run_cli(
        "backup",
        tmp_path / "backup",
        data_dir=source.data_dir,
        database_url=source.database_url or "",
    )
    read = run_cli("restore", tmp_path / "backup", data_dir=tmp_path / "new", **target)

    assert (wrote.returncode, read.returncode) == (0, 0), wrote.stderr + read.stderr
    shutil.rmtree(tmp_path / "backup")
    with InProcessRegistry(tmp_path / "new", sandbox, **target) as inproc:
        assert rows_of(inproc.registry) == rows_of(inproc_each_db.registry)
        assert inproc.http(token).get("/models/ocr").status_code == 200
        new = inproc.client("newcomer", "writer")
        assert (new.wait(waiting).version, new.job(waiting.id).verdict) == (4, "passed")
        assert new.rollback("ocr", "production").description == AWKWARD
        assert pulled(new, "ocr", "production", tmp_path) == file.read_bytes()
        assert new.push("speech", samples.model(), goldens=samples.goldens).verdict == "passed"
        assert verify(inproc.registry).clean


def test_a_backup_is_of_one_instant_while_jobs_go_on(
    inproc_each_db, samples, empty, tmp_path, monkeypatch
):
    client = inproc_each_db.client()
    client.push("ocr", samples.model(), goldens=samples.goldens)
    before, dump = rows_of(inproc_each_db.registry), snapshots.dump

    def after_a_push(*arguments):
        assert client.push("ocr", samples.model(), publish="production").version == 2
        return dump(*arguments)

    monkeypatch.setattr(snapshots, "dump", after_a_push)
    back_up(inproc_each_db.registry, tmp_path / "backup")
    restore(empty, tmp_path / "backup")

    assert rows_of(empty) == before
    assert verify(empty).clean


def test_a_job_whose_upload_was_lost_fails_clearly_after_a_restore(
    inproc, samples, sandbox, empty, tmp_path, monkeypatch
):
    job = inproc.client().push("ocr", samples.model(), wait=False)
    size = inproc.registry.storage.size

    def after_the_job(key):
        inproc.work()
        return size(key)

    monkeypatch.setattr(inproc.registry.storage, "size", after_the_job)
    assert back_up(inproc.registry, tmp_path / "backup").damaged == []
    restore(empty, tmp_path / "backup")

    with InProcessRegistry(empty.settings.data_dir, sandbox) as restored:
        assert restored.client().job(job.id).error.code == "upload_lost"
        assert verify(restored.registry).clean


def test_a_later_backup_copies_only_news_and_keeps_the_earlier(inproc, samples, empty, tmp_path):
    client, backup = inproc.client(), tmp_path / "backup"
    client.push("ocr", samples.model(), goldens=samples.goldens)
    first, before = back_up(inproc.registry, backup), rows_of(inproc.registry)
    client.delete_version("ocr", 1)

    assert (first.bytes_copied > 0, back_up(inproc.registry, backup).bytes_copied) == (True, 0)
    assert first.snapshot in refusal(restore, empty, backup, "yesterday").detail
    restore(empty, backup, first.snapshot)
    assert rows_of(empty) == before


def test_a_backup_shares_no_file_with_a_registry(inproc, samples, empty, tmp_path):
    inproc.client().push("ocr", file := samples.model(), goldens=samples.goldens)
    back_up(inproc.registry, tmp_path / "backup")
    restore(empty, tmp_path / "backup")

    places = (inproc.registry.settings.data_dir, tmp_path / "backup", empty.settings.data_dir)
    assert len({blob_of(place, file).stat().st_ino for place in places}) == 3


def test_damage_in_the_registry_is_reported_and_never_replaces_a_good_copy(
    inproc, samples, tmp_path
):
    inproc.client().push("ocr", file := samples.model(), goldens=samples.goldens)
    back_up(inproc.registry, tmp_path / "old")
    blob = blob_of(inproc.registry.settings.data_dir, file)
    blob.write_bytes(flipped(blob.read_bytes(), 9))

    assert back_up(inproc.registry, tmp_path / "old").damaged == []
    assert blob_of(tmp_path / "old", file).read_bytes() == file.read_bytes()
    assert [key[-64:] for key in back_up(inproc.registry, tmp_path / "first").damaged] == [
        blob.name
    ]
    assert not blob_of(tmp_path / "first", file).exists()


@pytest.mark.parametrize("pattern", ["blobs/*/*", "snapshots/*/tables/jobs.*", "*/*/manifest.json"])
def test_a_damaged_backup_restores_no_row_and_can_be_redone(
    inproc, samples, empty, tmp_path, pattern
):
    inproc.client().push("ocr", samples.model(), goldens=samples.goldens)
    back_up(inproc.registry, backup := tmp_path / "backup")
    content = (path := next(backup.glob(pattern))).read_bytes()

    path.write_bytes(content[:-1])
    assert str(path) in refusal(restore, empty, backup).detail
    path.write_bytes(content)
    restore(empty, backup)

    assert rows_of(empty) == rows_of(inproc.registry)


def test_a_restore_refuses_a_registry_that_has_rows_and_a_newer_backup(
    inproc, samples, empty, tmp_path
):
    inproc.client().push("ocr", samples.model(), wait=False)
    leases.claim(inproc.registry)
    back_up(inproc.registry, backup := tmp_path / "backup")

    assert refusal(restore, inproc.registry, backup).code == "not_empty"
    assert refusal(restore, empty, tmp_path / "elsewhere").code == "no_backup"
    [manifest] = backup.glob("snapshots/*/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"schema_revision": "9999"}))
    assert refusal(restore, empty, backup).code == "newer_backup"


def test_a_backup_of_an_older_schema_is_migrated(empty, tmp_path):
    old = Registry(Settings(data_dir=tmp_path / "old"))
    with old.database.writer.begin() as connection:
        schema.upgrade(connection, "0001")
        connection.execute(
            text(
                "INSERT INTO events (kind, actor, details, created_at) "
                "VALUES ('token.created', 'pipeline', '{}', '2026-01-31 02:00:00.000000')"
            )
        )
    back_up(old, tmp_path / "backup")
    old.database.engine.dispose()

    restore(empty, tmp_path / "backup")

    schema.require_current(empty.database)
    [event] = rows_of(empty)["events"]
    assert (event.actor, event.created_at.isoformat()) == ("pipeline", "2026-01-31T02:00:00+00:00")
