"""The pages of jobs, and the forms that start one."""

import pytest

from onnxgate.domain.pools import WorkerRuntime
from onnxgate.registry.jobs.workers import record_heartbeat
from tests.service.web.web_client import WebClient, publish_versions
from tests.support.whole_models import export, goldens_for

VERSIONS = "/models/m/versions"


def test_a_rename_that_cannot_be_done_comes_back_filled_in_and_starts_no_job(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 1)

    assert "at least one input or output" in web.click(f"{VERSIONS}/1/rename", "Rename").text
    clash = web.click(f"{VERSIONS}/1/rename", "Rename", **{"name:0": "y"})

    assert "x, y would all be called y" in clash.text
    assert 'name="name:0" value="y"' in clash.response.text
    assert len(client.jobs("m")) == 1
    assert "Renamed x to features" in web.click(clash, "Rename", **{"name:0": "features"}).text


@pytest.mark.slow
def test_one_of_several_graphs_can_be_renamed(team, web, inproc, samples):
    folder = export(samples, {"encoder.onnx": 1, "decoder.onnx": 2})
    team.pipeline.push("m", folder, goldens=goldens_for(samples, "encoder", "decoder"))

    web.click(f"{VERSIONS}/1/rename?graph=encoder", "Rename", **{"name:0": "audio"})
    inproc.work()

    inputs = {graph.name: graph.inputs[0].name for graph in team.admin.version("m", 2).graphs}
    assert inputs == {"encoder": "audio", "decoder": "x"}


@pytest.mark.slow
def test_failed_jobs_include_failed_verdicts_and_each_job_says_why_it_ended(team, web, samples):
    passed, failed = team.push(), team.push(samples.model(scale=2))
    cancelled = team.pipeline.check("m", 1, wait=False)
    web.click(f"/jobs/{cancelled.id}", "Cancel job")

    links = web.get("/jobs?state=failed").links

    assert f"/jobs/{failed.id}" in links and f"/jobs/{passed.id}" not in links
    assert team.admin.jobs("m", state="failed") == []
    assert "regression: Output y differs" in web.get(f"/jobs/{failed.id}").text
    assert "alice cancelled it" in web.get(f"/jobs/{cancelled.id}").text
    late = web.submit("/", to=f"/jobs/{passed.id}/cancel")
    assert late.path == f"/jobs/{passed.id}" and "Nothing was cancelled" in late.text
    assert "Cancelled by alice" in web.get("/jobs").text


@pytest.mark.slow
def test_the_jobs_page_lists_each_pool_with_its_workers_and_jobs(team, web, inproc, samples):
    runtime = WorkerRuntime(pool="gpu", onnxruntime="1.22.0", providers=["CUDAExecutionProvider"])
    record_heartbeat(inproc.registry, "host:7", runtime)
    team.push(wait=False)

    text = web.get("/jobs").text

    assert "default0 workers · 0 running · 1 queued Its jobs wait until you start a worker" in text
    assert "gpu1 worker · 0 running · 0 queued host:7 · onnxruntime 1.22.0 · CUDAExec" in text
