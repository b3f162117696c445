"""An accepted job finishes once, whatever is killed."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from onnxgate.registry.jobs import leases
from tests.support.servers import (
    Server,
    Worker,
    descendants,
    eventually,
    is_running,
    shared_settings,
)

#: Several seconds of work, and `y = x`.
SLOW_BODY = """{
    trips = Constant <value = int64 {400000}> ()
    always = Constant <value = bool {1}> ()
    y = Loop(trips, always, x) <body = body (int64 i, bool go, float[N,3] a)
            => (bool go_on, float[N,3] b) { go_on = Identity(go) b = Neg(a) }>
}"""


def assert_one_result(client, model, job):
    assert (job.state, job.verdict, job.version) == ("done", "passed", 1)
    assert len(client.history(model)) == len(client.reports(model, 1)) == 1
    assert len(client.goldens(model)) == len(client.alias_history(model, "production")) == 1


def test_a_worker_killed_in_mid_job_is_replaced_and_the_job_ends_once(tmp_path, samples):
    with Server(tmp_path, "--workers", 1, "--processes", 1, lease_seconds=2) as server:
        client, slow = server.client(), samples.model(body=SLOW_BODY)
        job = client.push("m", slow, goldens=samples.goldens, publish="production", wait=False)
        eventually(lambda: "case" in (client.job(job.id).progress or ""), "the model to run")
        processes = descendants(server.pid)
        [worker] = [pid for pid, args in processes.items() if "onnxgate: worker" in args]
        sandbox = descendants(worker)

        os.kill(worker, signal.SIGKILL)

        job = client.wait(job, timeout=120)
        assert job.attempts >= 2
        assert_one_result(client, "m", job)
        assert not any(map(is_running, sandbox))
        everything = descendants(server.pid)
    assert not any(map(is_running, everything))


def test_an_upload_is_accepted_while_the_broker_is_down(tmp_path, samples, postgres, redis):
    settings = shared_settings(tmp_path, postgres, redis)
    redis.stop()
    with (
        Worker(tmp_path / "w", **settings),
        Server(tmp_path / "api", verb="api", **settings) as api,
    ):
        client = api.client()
        job = client.push(
            "m", samples.model(), goldens=samples.goldens, publish="production", wait=False
        )
        assert job.state == "queued"

        redis.start()

        assert_one_result(client, "m", client.wait(job, timeout=120))


def test_twenty_simultaneous_uploads_get_twenty_numbers(server, name, samples):
    files = [samples.model() for _ in range(20)]

    with ThreadPoolExecutor(20) as threads:
        jobs = list(threads.map(lambda file: server.client().push(name, file), files))

    assert sorted(job.version for job in jobs) == list(range(1, 21))


def test_workers_that_race_give_each_upload_one_number(inproc_each_db, samples):
    client = inproc_each_db.client()
    jobs = [
        client.push("m", samples.model(), goldens=samples.goldens, wait=False) for _ in range(8)
    ]

    with ThreadPoolExecutor(4) as threads:
        for worker in [threads.submit(inproc_each_db.work) for _ in range(4)]:
            worker.result()

    ended = [client.job(job.id) for job in jobs]
    assert sorted(job.version for job in ended) == list(range(1, 9))
    assert {(job.verdict, job.attempts) for job in ended} == {("passed", 1)}
    assert len(client.goldens("m")) == 1


def test_a_worker_whose_lease_went_to_another_can_write_nothing(inproc_each_db, samples):
    client, registry = inproc_each_db.client(), inproc_each_db.registry
    job = client.push(
        "m", samples.model(), goldens=samples.goldens, publish="production", wait=False
    )
    first = leases.claim(registry)
    leases.requeue(registry, first, "Its worker froze.")
    second = leases.claim(registry)

    with pytest.raises(leases.LeaseLost):
        leases.finish(registry, first)

    assert not leases.renew(registry, first, None)
    leases.requeue(registry, second, "Its worker froze too.")
    assert_one_result(client, "m", client.wait(job))


def test_a_cancelled_job_stops_and_publishes_nothing(client, name, samples):
    endless = samples.model(body=SLOW_BODY.replace("400000", str(2**62)))
    job = client.push(name, endless, goldens=samples.goldens, publish="production", wait=False)
    eventually(lambda: "case" in (client.job(job.id).progress or ""), "the model to run")

    assert client.cancel(job.id).publication.state == "refused"

    assert client.version(name, 1).status == "error"
    assert client.model(name).aliases == {}
