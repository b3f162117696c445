"""Two pools of real workers, one of them on an older onnxruntime, with each broker."""

import json
from contextlib import ExitStack

import onnx
import onnxruntime
import pytest

from onnxgate.settings import Settings
from onnxgate.store.broker import celery_app
from tests.support import ROOT, old_runtime
from tests.support.servers import Server, Worker, shared_settings


@pytest.fixture(params=["embedded", "Redis"])
def registry(request, tmp_path):
    """A server with a worker of the pool `default`, and the settings for further workers."""
    settings = {}
    if request.param == "Redis":
        settings = shared_settings(tmp_path, *map(request.getfixturevalue, ("postgres", "redis")))
    with Server(tmp_path, "--processes", 1, "--workers", 1, **settings) as server:
        yield server, settings | {"data_dir": server.data_dir}


def with_ir_version(file, version):
    model = onnx.load(file)
    model.ir_version = version
    onnx.save(model, file)
    return file


def messages_in(queue, settings):
    app = celery_app(Settings(**{name: str(value) for name, value in settings.items()}))
    with app, app.connection() as connection:
        return connection.default_channel.queue_declare(queue).message_count


def test_jobs_reach_their_pool_and_a_dry_run_names_what_it_cannot_load(registry, samples, tmp_path):
    server, settings = registry
    with ExitStack() as stack:
        client = stack.enter_context(server.client())

        def push(name, ir_version, **options):
            file = with_ir_version(samples.model(), ir_version)
            return client.push(name, file, goldens=samples.goldens, publish="production", **options)

        client.set_policy("pinned", {"runtime": {"pool": "old"}})
        waiting = push("pinned", 8, wait=False)
        assert push("classic", 8).verdict == push("modern", 10).verdict == "passed"
        assert "the pool `old` has no worker" in client.job(waiting.id).progress
        assert messages_in("onnxgate.old", settings) == 1

        env = old_runtime.old_runtime()
        old = stack.enter_context(Worker(tmp_path / "old", "--runtime", "old", env=env, **settings))
        old.until(lambda: client.job(waiting.id).ended, "the pinned job")
        old.until(lambda: len(client.workers()) == 2, "both heartbeats")

        versions = {"default": onnxruntime.__version__, "old": old_runtime.VERSION}
        listed = json.loads(server.cli("workers", "--json").stdout)["items"]
        assert {worker["pool"]: worker["onnxruntime"] for worker in listed} == versions
        assert client.report("pinned", 1).runtime["onnxruntime"] == versions["old"]
        assert client.report("classic", 1).runtime["onnxruntime"] == versions["default"]
        metrics = server.http().get(f"{server.url}/metrics").text
        labels = f'onnxruntime="{versions["old"]}",pool="old",providers="CPUExecutionProvider"'
        assert f"onnxgate_pool_workers{{{labels}}} 1.0" in metrics

        def state():
            models = client.models()
            statuses = [(model.latest_status, model.aliases) for model in models]
            return statuses, [client.reports(model.name, 1) for model in models], client.events()

        before = state()
        tried = server.cli("check", "--all", "--dry-run", "--runtime", "old")

        rows = {row.split()[0]: row for row in tried.stdout.splitlines()[1:-1]}
        verdicts = {version: row.split()[4] for version, row in rows.items()}
        assert verdicts == {"classic:1": "passed", "modern:1": "failed", "pinned:1": "passed"}
        assert "IR version: 10" in rows["modern:1"]
        assert tried.returncode == 1
        assert state() == before
        assert client.check("modern", 1, dry_run=True).verdict == "passed"
        old.until(lambda: messages_in("onnxgate.old", settings) == 0, "its queue to be empty")


def test_the_manual_gives_the_packages_that_were_tested():
    assert old_runtime.REQUIREMENTS in (ROOT / "docs/workers.md").read_text()
