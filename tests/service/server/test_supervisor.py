"""The supervisor's children are forks, and must inherit no thread, database or port."""

import pickle
import signal
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from onnxgate.domain.errors import Conflict, Reason, StepRefused
from onnxgate.registry.maintenance.health import live_workers
from tests.operations.deployments import send
from tests.support.in_process import InProcessRegistry
from tests.support.servers import (
    ONNXGATE,
    Process,
    Server,
    Worker,
    children_of,
    descendants,
    environment,
    eventually,
    is_running,
    run_cli,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")


def open_files(pid):
    return {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}


def assert_safe_to_fork(pid):
    assert [path for path in open_files(pid) if ".db" in path] == []
    assert [thread.name for thread in Path(f"/proc/{pid}/task").iterdir()] == [str(pid)]


def workers_of(process):
    return [pid for pid, args in descendants(process.pid).items() if "onnxgate: worker" in args]


def test_serve_forks_with_no_thread_or_database_and_only_the_api_keeps_the_port(server):
    [listener] = [path for path in open_files(server.pid) if path.startswith("socket:")]
    workers = eventually(lambda: workers_of(server))
    eventually(lambda: all(map(children_of, workers)), "the sandboxes")

    assert_safe_to_fork(server.pid)
    assert not any(listener in open_files(worker) for worker in workers)


def test_several_workers_are_restarted_and_stop_together(tmp_path, sandbox, samples):
    with (
        InProcessRegistry(tmp_path / "data", sandbox) as inproc,
        Worker(tmp_path, "--concurrency", 2) as group,
    ):
        group.until(lambda: live_workers(inproc.registry) == 2, "two workers")
        assert_safe_to_fork(group.pid)
        first = workers_of(group)
        for worker in first:
            send(worker, signal.SIGKILL)

        job = inproc.client().push("ocr", samples.model(), goldens=samples.goldens, wait=False)

        group.until(
            lambda: inproc.client().job(job.id).verdict == "passed", "a new worker's verdict"
        )
        group.until(lambda: len(set(workers_of(group)) - set(first)) == 2, "both new workers")
        second = workers_of(group)
        assert group.stop() == 0
    assert not any(Path(f"/proc/{worker}").exists() for worker in second)


def test_a_server_that_is_stopped_at_once_leaves_nothing_behind(tmp_path):
    with Server(tmp_path, drain_seconds=600) as server:
        children = children_of(server.pid)
        assert server.stop() == 0
    assert children and not any(Path(f"/proc/{child}").exists() for child in children)


@pytest.mark.parametrize("damaged", ["registry.db", "broker.db"])
def test_a_damaged_database_stops_the_start_with_its_cause(tmp_path, damaged):
    (tmp_path / damaged).write_text("Some other file, and long enough to be read as SQLite's.")

    served = run_cli("serve", "--port", 0, "--data-dir", tmp_path)

    assert served.returncode == 3 and "Traceback" not in served.stderr
    assert "not a database" in served.stderr


@pytest.mark.parametrize("url", ["reddis://127.0.0.1:1", "redis://127.0.0.1:port"])
def test_a_mistyped_broker_stops_the_start(tmp_path, url):
    served = run_cli("serve", "--port", 0, "--data-dir", tmp_path, broker_url=url)

    assert served.returncode == 3 and "ONNXGATE_BROKER_URL" in served.stderr


def test_a_server_that_cannot_have_its_port_migrates_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        served = run_cli("serve", "--port", taken.getsockname()[1], "--data-dir", tmp_path)

    assert served.returncode == 3 and "Cannot listen" in served.stderr
    assert not (tmp_path / "registry.db").exists()


@pytest.fixture
def blocked_server(tmp_path):
    """A `serve` whose migration waits for a lock, and the id of that migration's process."""

    def migration():
        found = [pid for pid, args in descendants(server.pid).items() if "migration" in args]
        return found and found[0]

    with closing(sqlite3.connect(tmp_path / "registry.db")) as holder:
        holder.execute("PRAGMA journal_mode=WAL")
        holder.execute("BEGIN IMMEDIATE")
        command = [ONNXGATE, "serve", "--port", 0, "--data-dir", tmp_path]
        with Process(command, tmp_path / "log", env=environment()) as server:
            yield server, eventually(migration, "the migration")


def test_ctrl_c_ends_a_start_that_waits_for_the_database(blocked_server):
    server, migration = blocked_server

    server.popen.send_signal(signal.SIGINT)

    assert server.popen.wait(90) == 0 and server.log.read_text() == ""
    assert not is_running(migration)


def test_nothing_is_served_after_the_migration_is_killed(blocked_server):
    server, migration = blocked_server

    send(migration, signal.SIGKILL)

    assert server.popen.wait(90) == 3
    assert "The migration ended unexpectedly (-9)." in server.log.read_text()


@pytest.mark.parametrize(
    "problem", [Conflict("refused", "No.", [Reason("stale", "Old.")]), StepRefused("Cannot.")]
)
def test_a_problem_crosses_between_processes_whole(problem):
    copy = pickle.loads(pickle.dumps(problem))

    assert (type(copy), str(copy), vars(copy)) == (type(problem), problem.detail, vars(problem))
