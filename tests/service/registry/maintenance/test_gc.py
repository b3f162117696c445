import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import TypeAdapter
from sqlalchemy import update

from onnxgate.domain.files import Extent
from onnxgate.registry.jobs import leases, results
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.registry.maintenance.gc import collect, mark, sweep
from onnxgate.store.columns import Base, Json, now
from onnxgate.store.tables.jobs import Job
from tests.support.in_process import InProcessRegistry
from tests.support.refusals import refusal
from tests.support.storage import WIDE_FEED, blob_of, pulled, stored_files, wide_model


@pytest.fixture
def garbage(inproc_each_db, samples):
    """A file whose version was deleted, and whose blob is still there."""
    client, file = inproc_each_db.client(), wide_model(samples)
    client.push("ocr", file, goldens=samples.npz(x=WIDE_FEED))
    client.delete_version("ocr", 1)
    return file


def pause_before(monkeypatch, owner, name):
    """Hold the next call of a function. Gives events for its arrival, and to let it go."""
    arrived, go, function = threading.Event(), threading.Event(), getattr(owner, name)

    def paused(*arguments):
        if not arrived.is_set():
            arrived.set()
            assert go.wait(90)
        return function(*arguments)

    monkeypatch.setattr(owner, name, paused)
    return arrived, go


def test_gc_frees_exactly_what_only_a_deleted_version_held(inproc_each_db, samples):
    client, data = inproc_each_db.client(), inproc_each_db.registry.settings.data_dir
    client.push("ocr", wide_model(samples), goldens=samples.npz(x=WIDE_FEED), rename={"x": "in"})
    client.push("ocr", wide_model(samples, seed=2))  # leaves the probes' outputs with version 1
    kept = stored_files(data)
    client.push("ocr", wide_model(samples, seed=1))
    added = stored_files(data) - kept
    size = sum(path.stat().st_size for path in added)
    assert collect(inproc_each_db.registry).objects == 0
    client.delete_version("ocr", 4)

    assert collect(inproc_each_db.registry, dry_run=True).bytes == size
    assert stored_files(data) == kept | added
    assert collect(inproc_each_db.registry).bytes == size
    assert stored_files(data) == kept


@pytest.mark.parametrize("same_file", [True, False], ids=["written again", "weights shared"])
def test_gc_waits_for_a_job_that_is_about_to_name_a_blob(
    inproc_each_db, garbage, samples, monkeypatch, tmp_path, same_file
):
    client, file = inproc_each_db.client(), garbage if same_file else wide_model(samples)
    arrived, go = pause_before(monkeypatch, results, "record_upload")
    with ThreadPoolExecutor() as threads:
        pushing = threads.submit(client.push, "ocr", file)
        assert arrived.wait(90)
        collect(inproc_each_db.registry, waiting=lambda _: go.set())

    assert pushing.result().verdict == "passed"
    assert blob_of(inproc_each_db.registry.settings.data_dir, garbage).exists()
    assert pulled(client, "ocr", 2, tmp_path) == file.read_bytes()


@pytest.mark.parametrize("same_file", [True, False], ids=["written again", "weights shared"])
def test_a_later_job_keeps_a_marked_blob_from_removal(
    inproc_each_db, garbage, samples, monkeypatch, tmp_path, same_file
):
    client, file = inproc_each_db.client(), garbage if same_file else wide_model(samples)
    marks = mark(inproc_each_db.registry)
    arrived, go = pause_before(monkeypatch, results, "record_upload")
    with ThreadPoolExecutor() as threads:
        pushing = threads.submit(client.push, "ocr", file)
        assert arrived.wait(90)
        sweep(inproc_each_db.registry, marks)
        go.set()

    assert pushing.result().verdict == "passed"
    assert blob_of(inproc_each_db.registry.settings.data_dir, garbage).exists()
    assert verify(inproc_each_db.registry).clean


def test_a_job_waits_for_a_removal_that_has_begun(inproc_each_db, garbage, monkeypatch, tmp_path):
    client, registry = inproc_each_db.client(), inproc_each_db.registry
    marks = replace(mark(registry), sizes={blob_of(tmp_path, garbage).name: 1})
    job = client.push("ocr", garbage, wait=False)
    arrived, go = pause_before(monkeypatch, registry.storage, "delete")
    with ThreadPoolExecutor() as threads:
        removing = threads.submit(sweep, registry, marks)
        assert arrived.wait(90)
        pushing = threads.submit(client.wait, job)
        time.sleep(1)  # a job that did not wait would write the blob now, and lose it
        go.set()

    assert (len(removing.result()), pushing.result().verdict) == (1, "passed")
    assert pulled(client, "ocr", 2, tmp_path) == garbage.read_bytes()


def test_a_worker_that_wakes_after_gc_names_nothing(inproc_each_db, garbage, samples, monkeypatch):
    client, registry = inproc_each_db.client(), inproc_each_db.registry
    monkeypatch.setattr(leases, "renew", lambda *_: True)  # frozen: it thinks all is well
    arrived, go = pause_before(monkeypatch, results, "record_upload")
    with ThreadPoolExecutor() as threads:
        pushing = threads.submit(client.push, "ocr", wide_model(samples))
        assert arrived.wait(90)
        with registry.write() as session:
            running = update(Job).where(Job.state == "running")
            session.execute(running.values(lease_until=now() - timedelta(seconds=1)))
        collect(registry)
        assert not blob_of(registry.settings.data_dir, garbage).exists()
        go.set()

    job = pushing.result()
    assert (job.verdict, job.attempts) == ("passed", 2)
    assert verify(registry).clean


def test_gc_takes_old_leftovers_and_leaves_waiting_uploads_and_strangers(inproc, samples):
    client, data = inproc.client(), inproc.registry.settings.data_dir
    client.push("ocr", samples.model(), goldens=samples.goldens)
    job = client.push("ocr", samples.model(), wait=False)
    leftovers = {data / "incoming" / ("a" * 32), data / "blobs" / ("." + "b" * 32)}
    for path in (*leftovers, data / "blobs" / "notes.txt"):
        path.write_text("left")
    for path in stored_files(data):
        os.utime(path, (0, 0))
    (data / "incoming" / ("c" * 32)).write_text("its row is on the way")
    before = stored_files(data)

    collect(inproc.registry)

    assert before - stored_files(data) == leftovers
    assert client.wait(job).verdict == "passed"


def test_gc_refuses_a_database_that_is_not_the_storages(inproc, samples, sandbox, tmp_path):
    inproc.client().push("ocr", samples.model(), goldens=samples.goldens)
    with InProcessRegistry(
        tmp_path, sandbox, storage_url=str(inproc.registry.settings.data_dir)
    ) as other:
        assert refusal(collect, other.registry).code == "wrong_database"


def test_gc_knows_every_column_that_names_a_blob():
    """A new one must be added to `file_references`, or `gc` will take its bytes."""
    naming = {
        str(column)
        for table in Base.metadata.tables.values()
        for column in table.columns
        if isinstance(column.type, Json)
        and Extent.__name__ in str(TypeAdapter(column.type.kind).json_schema())
    }
    versions = {"versions.extents", "versions.artifacts", "versions.reference_files"}
    assert naming == versions | {"golden_sets.file", "exports.file"}
