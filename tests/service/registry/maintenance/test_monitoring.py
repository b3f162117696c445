"""Readiness, metrics and logs."""

import json
import logging
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import insert, text, update

from onnxgate.domain.pools import WorkerRuntime
from onnxgate.logs import configure_logging
from onnxgate.registry.jobs import leases, workers
from onnxgate.server.app import create_app
from onnxgate.settings import Settings
from onnxgate.store.columns import now
from onnxgate.store.tables.jobs import Job
from tests.support.in_process import URL, InProcessRegistry
from tests.support.servers import Postgres


def scrape(app):
    page = app.test_client().get("/metrics", base_url=URL).text
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


def readiness(inproc):
    answer = inproc.http().get(f"{URL}/readyz")
    return answer.status_code, [reason["code"] for reason in answer.json()["reasons"]]


def test_readyz_follows_each_part(tmp_path, sandbox, redis):
    with Postgres() as postgres:
        parts = {"database_url": postgres.new_database(), "broker_url": redis.url}
        with InProcessRegistry(
            tmp_path, sandbox, storage_url=str(tmp_path / "files"), **parts
        ) as inproc:
            assert readiness(inproc) == (200, ["no_workers"])
            runtime = WorkerRuntime(onnxruntime="1.0", providers=[])
            workers.record_heartbeat(inproc.registry, "worker", runtime)
            assert inproc.http().get(f"{URL}/readyz").json() == {"status": "ok", "reasons": []}

            redis.kill()
            assert readiness(inproc) == (200, ["broker_unavailable"])
            redis.start()
            (tmp_path / "files").write_text("not a folder")
            assert readiness(inproc) == (503, ["storage_unavailable"])
            (tmp_path / "files").unlink()
            postgres.stop()
            assert readiness(inproc) == (503, ["database_unavailable"])
            assert str(postgres.port) not in inproc.http().get(f"{URL}/readyz").text
            assert inproc.http().get(f"{URL}/healthz").status_code == 200
            postgres.start()
            assert "database_unavailable" not in readiness(inproc)[1]

            with inproc.registry.write() as session:
                session.execute(text("UPDATE alembic_version SET version_num = '0001'"))
            assert readiness(inproc) == (503, ["not_migrated"])


def test_metrics_count_the_queue_the_ends_and_the_verdicts(inproc_each_db, samples):
    client = inproc_each_db.client()
    client.push("ocr", samples.model(), goldens=samples.goldens)
    client.push("ocr", samples.model(2))
    client.edit("ocr", 1, rename={"absent": "image"})
    client.cancel(client.check("ocr", 1, wait=False).id)
    for _ in range(3):
        client.check("ocr", 1, wait=False)
    leases.claim(inproc_each_db.registry)
    with inproc_each_db.registry.write() as session:
        waiting = update(Job).where(Job.state == "queued")
        session.execute(waiting.values(created_at=now() - timedelta(hours=1)))

    seen = scrape(inproc_each_db.app)

    assert 3600 <= seen.pop(("onnxgate_queue_age_seconds",)) < 7200
    assert {key: n for key, n in seen.items() if n and not key[0].endswith(("bucket", "sum"))} == {
        ("onnxgate_queue_depth",): 2,
        ("onnxgate_pool_queue_depth", "default"): 2,
        ("onnxgate_jobs_running",): 1,
        ("onnxgate_jobs_total", "upload", "done"): 2,
        ("onnxgate_jobs_total", "edit", "failed"): 1,
        ("onnxgate_jobs_total", "check", "cancelled"): 1,
        ("onnxgate_verdicts_total", "passed"): 1,
        ("onnxgate_verdicts_total", "failed"): 1,
        **{(f"onnxgate_job_{time}_seconds_count", "upload"): 2 for time in ("wait", "run")},
        **{(f"onnxgate_job_{time}_seconds_count", "edit"): 1 for time in ("wait", "run")},
    }


def test_old_jobs_are_summed_once_and_every_process_agrees(inproc_each_db, samples):
    registry, then = inproc_each_db.registry, now() - timedelta(days=1)
    inproc_each_db.client().push("ocr", samples.model(), goldens=samples.goldens)
    row = {"kind": "check", "model_id": 1, "author": "pipeline", "author_role": "writer"}
    row |= {"order": {}, "request_digest": "", "created_at": then, "started_at": then}
    ends = [then + timedelta(seconds=took) if took else None for took in (0.2, 3, 0, 3, 4000)]
    rows = [
        row | {"key": str(key), "state": "done" if end else "running", "finished_at": end}
        for key, end in enumerate(ends)
    ]
    with registry.write() as session:
        session.execute(insert(Job.__table__), rows)
    assert scrape(inproc_each_db.app)["onnxgate_jobs_total", "check", "done"] == 4
    with registry.write() as session:
        ending = {"state": "done", "finished_at": then + timedelta(seconds=20)}
        session.execute(update(Job).where(Job.state == "running").values(ending))

    seen = scrape(inproc_each_db.app)

    assert seen == pytest.approx(scrape(create_app(registry)))
    buckets = {bound: seen["onnxgate_job_run_seconds_bucket", "check", bound] for bound in BOUNDS}
    assert buckets == dict(zip(BOUNDS, (0, 1, 3, 4, 4, 5), strict=True))
    assert seen["onnxgate_job_run_seconds_sum", "check"] == pytest.approx(4026.2, abs=0.01)
    with registry.write() as session:  # a scrape that read them again would notice
        session.execute(update(Job).where(Job.kind == "check").values(kind="edit"))
    assert scrape(inproc_each_db.app) == seen


BOUNDS = ("0.1", "0.25", "5.0", "30.0", "1800.0", "+Inf")


def test_metrics_need_a_token_that_reaches_every_model(inproc):
    tokens = [
        None,
        inproc.token("team", "admin", models="ocr*"),
        inproc.token("prometheus", "reader"),
    ]

    statuses = [inproc.http(token).get(f"{URL}/metrics").status_code for token in tokens]

    assert statuses == [401, 403, 200]


@pytest.fixture
def log_lines(capsys, monkeypatch):
    """Logs in the given format from now on, and gives a function that reads the lines."""
    ours = [logging.getLogger(name) for name in ("", "onnxgate", "onnxgate_workers")]
    levels = [logger.level for logger in ours]

    def start(log_format):
        monkeypatch.setattr(logging.root, "handlers", [])
        configure_logging(Settings(log_format=log_format))
        return lambda: capsys.readouterr().err.splitlines()

    yield start
    logging.captureWarnings(False)
    for logger, level in zip(ours, levels, strict=True):
        logger.setLevel(level)


def test_the_log_leads_from_a_request_to_its_job(inproc, samples, log_lines):
    http, read = inproc.http(token := inproc.token("pipeline", "writer")), log_lines("json")

    answer = http.post(
        "/models/ocr/versions",
        content=samples.model().read_bytes(),
        headers={"X-Request-ID": "r-1"},
    )
    inproc.work()
    http.get("/models/ocr")

    lines = read()
    request, *job = map(json.loads, lines)
    assert answer.headers["X-Request-ID"] == request["request"] == "r-1"
    assert (request["actor"], request["status"]) == ("pipeline", 202)
    assert [line["job"] for line in (request, *job)] == [answer.json()["id"]] * 3
    assert not any("request" in line for line in job)
    assert token not in "".join(lines)


def test_a_caller_cannot_forge_a_line(inproc, log_lines):
    read = log_lines("text")

    answer = inproc.http().get("/models/a%0AERROR%1B", headers={"X-Request-ID": "two words"})

    [line] = read()
    assert r"a\nERROR\x1b" in line
    assert f"request={answer.headers['X-Request-ID']} " in line
    assert "two words" not in line
