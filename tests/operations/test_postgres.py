"""Failovers, PgBouncer and machines whose clocks differ."""

import math
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy import func, select, text
from sqlalchemy.exc import OperationalError

from onnxgate.registry.jobs import leases
from onnxgate.registry.maintenance.backups import back_up
from onnxgate.registry.maintenance.gc import collect
from onnxgate.server.launch import connect_registry
from onnxgate.settings import Settings
from onnxgate.store.database import Database, allow_long_pauses
from onnxgate.store.tables.jobs import WorkerHeartbeat
from tests.support.faulty_proxy import FaultyProxy
from tests.support.in_process import InProcessRegistry
from tests.support.servers import PgBouncer, Worker, eventually


def test_silent_connections_give_503_and_are_then_replaced(postgres, sandbox, samples, tmp_path):
    with closing(FaultyProxy(postgres.new_database())) as network:
        settings = {"database_url": f"{network.url}?connect_timeout=2"}
        with InProcessRegistry(tmp_path, sandbox, **settings) as inproc:
            for _ in range(2):
                inproc.client().push("m", samples.model(), goldens=samples.goldens, publish="live")
        with InProcessRegistry(tmp_path, sandbox, database_timeout_seconds=1, **settings) as inproc:
            http = inproc.http()
            eventually(lambda: http.get("/models/m/aliases/live").is_success)

            with network.silence():
                answer = http.post(rollback := "/models/m/aliases/live/rollback")
            assert (answer.status_code, answer.json()["code"]) == (503, "database_unavailable")

            assert inproc.client().resolve("m", "live").version == 2
            again = partial(http.post, rollback, json={"expected_version": 2})
            eventually(lambda: again().status_code != 503)  # a busy machine can be silent too
            assert inproc.client().resolve("m", "live").version == 1


def test_only_a_transaction_or_command_that_expects_long_queries_may_wait(postgres, tmp_path):
    url = postgres.new_database()
    settings = Settings(data_dir=tmp_path, database_url=url, database_timeout_seconds=1)
    database = Database(settings)

    with database.read() as session:
        allow_long_pauses(session.connection())
        session.execute(select(func.pg_sleep(1.5)))
    with database.read() as session, pytest.raises(OperationalError, match="no answer for 1 s"):
        session.execute(select(func.pg_sleep(60)))
    with connect_registry(settings) as command:
        assert command.settings.database_timeout_seconds == math.inf
    database.engine.dispose()


def test_maintenance_and_the_limit_on_idle_locks_work_through_pgbouncer(
    postgres, sandbox, samples, tmp_path
):
    with (
        PgBouncer(postgres) as bouncer,
        InProcessRegistry(tmp_path / "api", sandbox, database_url=bouncer.new_database()) as inproc,
    ):
        inproc.client().push("m", samples.model())
        assert not back_up(inproc.registry, tmp_path / "backup").damaged
        inproc.client().delete_version("m", 1)
        assert collect(inproc.registry).objects > 0

        with inproc.registry.write() as session:
            assert session.scalar(text("SHOW idle_in_transaction_session_timeout")) == "20s"


def test_a_worker_whose_clock_is_ahead_leaves_the_leases_of_others_alone(
    postgres, sandbox, samples, tmp_path
):
    settings = {"database_url": postgres.new_database(), "storage_url": str(tmp_path / "files")}
    with InProcessRegistry(tmp_path / "api", sandbox, lease_seconds=600, **settings) as inproc:
        client = inproc.client()
        held = client.push("m", samples.model(), wait=False)
        lease = leases.claim(inproc.registry)
        other = client.push("m", samples.model(), wait=False)

        with Worker(tmp_path / "worker", skew=3600, **settings) as worker:
            worker.until(lambda: client.job(other.id).ended, "the worker's own job")
            heartbeat = partial(inproc.registry.database.one, select(WorkerHeartbeat.seen_at))
            [seen_at] = eventually(heartbeat, "the worker's heartbeat")

        assert "clock is -3" in worker.log.read_text()
        assert leases.renew(inproc.registry, lease, None)
        assert client.job(held.id).attempts == 1
        for written in (seen_at, client.job(other.id).finished_at):
            assert written < datetime.now(UTC) + timedelta(minutes=1)
