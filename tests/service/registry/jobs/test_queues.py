"""Which workers get a job, and in what order."""

import pytest

from onnxgate.domain.pools import WorkerRuntime, route_for, why_waiting
from onnxgate.registry.jobs import leases, queues, workers
from onnxgate_workers.worker import tasks
from tests.support.refusals import refusal

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def runtime(pool, *providers):
    return WorkerRuntime(pool=pool, onnxruntime="1.0.0", providers=[*providers, CPU])


def start(inproc, pool, *providers):
    workers.record_heartbeat(inproc.registry, f"{pool}{providers}", runtime(pool, *providers))


@pytest.mark.parametrize(
    ("named", "provider", "running", "expected"),
    [
        (None, CPU, [runtime("old")], ("default", None)),
        (None, CUDA, [runtime("default"), runtime("gpu", CUDA)], ("gpu", CUDA)),
        (None, CUDA, [runtime("default", CUDA), runtime("a100", CUDA)], ("default", CUDA)),
        (None, CUDA, [runtime("default"), runtime("old")], ("default", None)),
        ("old", CUDA, [runtime("old"), runtime("gpu", CUDA)], ("old", None)),
        ("absent", CPU, [runtime("default")], ("absent", None)),
    ],
)
def test_a_job_leaves_default_only_for_a_name_or_a_provider(named, provider, running, expected):
    assert route_for(named, provider, running) == expected


@pytest.mark.parametrize(
    ("pool", "running", "is_explained"),
    [
        ("gpu", [], True),
        ("default", ["gpu"], True),
        ("gpu", ["gpu"], False),
        ("default", [], False),
    ],
)
def test_a_queued_job_has_a_progress_only_if_pools_hold_it_up(pool, running, is_explained):
    assert (why_waiting(pool, running) is not None) == is_explained


@pytest.mark.slow
def test_models_take_turns_and_each_keeps_its_order(inproc_each_db, samples):
    client, file, registry = inproc_each_db.client(), samples.model(), inproc_each_db.registry
    names = {}

    def queue(*jobs):
        names.update({client.push(job[0], file, wait=False).id: job for job in jobs})

    def take(count):
        return [names[leases.claim(registry).job] for _ in range(count)]

    queue("a1", "a2", "a3", "a4", "a5", "a6")
    assert take(2) == ["a1", "a2"]
    queue("b1", "b2", "c1")
    assert take(2) == ["a3", "b1"]
    leases.requeue(registry, leases.claim(registry), "Its worker froze.")
    queue("d1")
    assert take(6) == ["c1", "a4", "b2", "d1", "a5", "a6"]


def test_a_job_waits_for_its_pool_and_says_why_until_the_policy_is_corrected(inproc, samples):
    client = inproc.client()
    start(inproc, "default")
    client.set_policy("m", {"runtime": {"pool": "gup"}})

    job = client.push("m", samples.model())

    assert (job.state, job.pool) == ("queued", "gup")
    assert "the pool `gup` has no worker" in job.progress
    assert client.jobs()[0].progress == job.progress
    assert client.http.get("http://127.0.0.1/readyz").json()["status"] == "degraded"

    start(inproc, "gpu")
    client.set_policy("m", {"runtime": {"pool": "gpu"}})
    queues.reroute_queued_jobs(inproc.registry)
    assert (client.job(job.id).pool, client.job(job.id).progress) == ("gpu", None)
    assert leases.claim(inproc.registry, "gpu").job == job.id


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["default", "gpu"])
def test_only_a_worker_with_the_provider_gets_the_job(inproc_each_db, samples, pool):
    client, registry = inproc_each_db.client(), inproc_each_db.registry
    client.set_policy("m", {"runtime": {"provider": CUDA}})
    before = client.push("m", samples.model(), wait=False)
    start(inproc_each_db, "default")
    start(inproc_each_db, pool, CUDA)
    after = client.push("m", samples.model(), wait=False)
    queues.reroute_queued_jobs(registry)

    assert leases.claim(registry, "default", [CPU]) is None
    assert {leases.claim(registry, pool, [CUDA, CPU]).job for _ in "12"} == {before.id, after.id}


@pytest.mark.slow
def test_a_running_job_moves_when_the_policy_names_another_pool(inproc, samples, sandbox):
    client = inproc.client()
    job = client.push("m", samples.model(), goldens=samples.goldens, wait=False)

    def change_policy(_):
        client.set_policy("m", {"runtime": {"pool": "old"}})

    tasks.run_queued_jobs(inproc.registry, sandbox, lambda: False, change_policy)

    assert (client.job(job.id).state, client.job(job.id).pool) == ("queued", "old")
    assert client.reports("m", 1) == []
    inproc.work(pool="old")
    assert client.job(job.id).verdict == "passed"


@pytest.mark.slow
def test_a_dry_run_that_fails_changes_no_status_report_or_approval(inproc, samples):
    admin, approver = inproc.client("ops", "admin"), inproc.client("ana", "approver")
    admin.set_policy("m", {"approvals": {"live": 1}})
    admin.push("m", samples.model(), goldens=samples.goldens, publish="live")
    approver.approve("m", 1)
    admin.set_policy("m", {"approvals": {"live": 1}, "checks": {"size": {"max_bytes": 10}}})

    def state():
        return admin.history("m"), admin.reports("m", 1), admin.approvals("m", 1), admin.events()

    before = state()
    job = admin.check("m", "live", dry_run=True, runtime="next", wait=False)
    assert state() == before
    inproc.work(pool="next")

    job = admin.job(job.id)
    outcomes = {check["name"]: check["outcome"] for check in job.result["report"]["checks"]}
    assert (job.verdict, outcomes["size"], outcomes["regression"]) == ("failed", "fail", "pass")
    assert state() == before
    assert "needs `dry_run`" in refusal(admin.check, "m", 1, runtime="next").detail
    assert "cannot publish" in refusal(admin.check, "m", 1, dry_run=True, publish="live").detail
