"""Real processes, told to stop or left without their broker in the middle of their work."""

import json
import signal
import socket
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from redis import Redis as RedisClient

from onnxgate.registry.jobs import leases
from onnxgate.registry.maintenance.health import live_workers
from onnxgate.store.broker import QUEUE
from tests.operations.deployments import send
from tests.support.in_process import InProcessRegistry
from tests.support.servers import Server, Worker, answers, children_of, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds children through /proc")


@pytest.fixture
def settings(tmp_path, redis):
    return {"data_dir": tmp_path / "data", "broker_url": redis.url, "max_attempts": 2}


@pytest.fixture
def inproc(settings, sandbox, samples):
    """An in-process registry with one version. Its queue is left to the test's worker."""
    options = dict(settings)
    with InProcessRegistry(options.pop("data_dir"), sandbox, **options) as inproc:
        inproc.client().push("ocr", samples.model(), goldens=samples.goldens)
        yield inproc


def check(inproc):
    return inproc.client().check("ocr", 1, wait=False).id


def reaches(inproc, job, state):
    return eventually(lambda: inproc.client().job(job).state == state, f"the job to be {state}")


@contextmanager
def stuck_job(inproc, worker):
    """A running job that cannot end before the block does, because its sandbox is frozen."""
    worker.until(lambda: live_workers(inproc.registry), "the worker")
    [zygote] = children_of(worker.pid)
    send(zygote, signal.SIGSTOP)
    try:
        reaches(inproc, job := check(inproc), "running")
        yield job
    finally:
        send(zygote, signal.SIGCONT)


def test_a_worker_does_without_its_broker_and_ends_its_job_on_sigterm(
    inproc, settings, redis, tmp_path
):
    redis.kill()
    with Worker(tmp_path, drain_seconds=90, **settings) as worker:
        reaches(inproc, check(inproc), "done")  # down from the start
        redis.start()
        with stuck_job(inproc, worker) as job:
            redis.kill()
            redis.start()
        reaches(inproc, job, "done")
        eventually(lambda: inproc.registry.notifier.notify(job), "the broker to take a message")
        with RedisClient.from_url(redis.url) as broker:
            eventually(lambda: broker.llen(QUEUE) == 0, "Celery to be back at the broker")

        with stuck_job(inproc, worker) as job:
            waiting = check(inproc)
            send(redis.pid, signal.SIGSTOP)
            worker.popen.terminate()
            eventually(lambda: "Stopping" in worker.log.read_text())
        assert worker.popen.wait(90) == 0

    jobs = [inproc.client().job(each) for each in (job, waiting)]
    assert [(job.state, job.attempts) for job in jobs] == [("done", 1), ("queued", 0)]
    assert live_workers(inproc.registry) == 0


@pytest.mark.parametrize(("drain_seconds", "signals"), [(0.2, 1), (600, 2)])
def test_a_job_longer_than_the_drain_is_requeued_without_using_an_attempt(
    inproc, settings, tmp_path, drain_seconds, signals
):
    options = {"drain_seconds": drain_seconds, "lease_seconds": 600}
    with Worker(tmp_path, **options, **settings) as worker, stuck_job(inproc, worker) as job:
        for _ in range(signals):
            worker.popen.terminate()
            eventually(lambda: "Stopping" in worker.log.read_text())
        assert worker.popen.wait(90) == 0

    assert inproc.client().job(job).state == "queued"
    leases.requeue(inproc.registry, leases.claim(inproc.registry), "The first of two.")
    assert inproc.client().wait(job).verdict == "passed"


def test_the_api_finishes_an_upload_after_sigterm_and_logs_only_json(tmp_path):
    body = bytes(100_000)
    head = "POST /api/v1/models/ocr/versions HTTP/1.1\r\nHost: localhost\r\n"
    options = ("--workers", 0, "--processes", 1)
    with Server(tmp_path, *options, log_format="json", drain_seconds=90) as server:
        address = ("127.0.0.1", urlsplit(server.url).port)
        with socket.create_connection(address) as connection:
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:9])
            eventually(lambda: any((server.data_dir / "scratch").iterdir()), "the upload")
            server.popen.terminate()
            eventually(lambda: not answers(f"{server.url}/healthz"), "the API to take no more")
            connection.sendall(body[9:])

            assert connection.recv(12) == b"HTTP/1.1 202"
        assert server.popen.wait(90) == 0
    assert all("level" in json.loads(line) for line in server.log.read_text().splitlines())
