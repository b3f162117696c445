"""Forms that start a job."""

from tests.service.web.web_client import WebClient, publish_versions

VERSIONS = "/models/m/versions"


def test_a_rename_that_cannot_be_done_says_why(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 1)

    assert "at least one input or output" in web.submit(f"{VERSIONS}/1/rename").text
    job = web.submit(f"{VERSIONS}/1/rename", **{"name:0": "same", "name:1": "same"})
    inproc.work()

    assert client.jobs("m")[0].error.detail.replace("`", "") in web.get(job.path).text
