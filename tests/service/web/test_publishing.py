"""A form acts on what the person saw, or comes back with the reasons why not."""

import shutil

from tests.service.web.web_client import WebClient, publish_versions

VERSIONS = "/models/m/versions"
ROLLBACK = "/models/m/aliases/production/rollback"


def test_forms_are_refused_if_the_alias_moved_after_they_were_shown(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 3)
    rollback, publish = web.get(ROLLBACK), web.get(f"{VERSIONS}/1/publish")
    assert "Roll back to v2" in rollback.text

    assert "production serves version 2" in web.submit(rollback).text
    again, late = web.submit(rollback), web.submit(publish, alias="production")

    assert (again.status, late.status) == (409, 409)
    assert "Roll back to v1" in again.text
    assert client.resolve("m", "production").version == 2
    assert web.submit(late, alias="production").status == 200
    assert client.resolve("m", "production").version == 1


def test_a_refused_publication_lists_every_reason(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 1)
    client.push("m", samples.model(scale=2), rename={"x": "features"})
    number = client.version("m", "latest").version

    page = web.submit(f"{VERSIONS}/{number}/publish", alias="production")

    assert page.status == 409
    assert "regression: Output y differs" in page.text
    assert "input x is removed or renamed" in page.text
    assert "Check, then publish" not in page.text
    verdict = web.get(f"{VERSIONS}/{number}").text
    assert verdict.index("Output y differs") < verdict.index("Interface")


def test_a_stale_version_can_be_checked_and_published_in_one_step(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    client.push("m", samples.model(), goldens=samples.goldens)
    client.set_policy("m", {"tolerances": {"*": {"min_cosine": 0.99}}})
    assert "the policy changed" in web.get(f"{VERSIONS}/1").text

    refused = web.submit(f"{VERSIONS}/1/publish", new_alias="staging")
    assert "Check, then publish" in refused.text
    job = web.submit(refused, to=f"{VERSIONS}/1/check")
    inproc.work()

    assert "Published at staging" in web.get(job.path).text
    newest = web.get(f"{VERSIONS}/1")
    [earlier] = [link for link in newest.links if "reports=" in link]
    assert "Cosine similarity" in newest.text
    assert "Worst value: identical" in web.get(earlier).text


def test_an_approval_counts_only_for_the_report_that_was_shown(inproc_each_db, samples):
    inproc = inproc_each_db
    author = WebClient(inproc.app, token := inproc.token("author", "approver"))
    first, second = (
        WebClient(inproc.app, inproc.token(name, "approver")) for name in ("one", "two")
    )
    pipeline = inproc.client("pipeline", "writer")
    pipeline.set_policy("m", {"approvals": {"production": 2}})
    files = {"file": samples.model().read_bytes(), "goldens": samples.goldens.read_bytes()}
    inproc.http(token).post("/models/m/versions", files=files).raise_for_status()
    inproc.work()
    for _ in range(2):
        pipeline.edit("m", 1, rename={"x": "features"}, publish="production")

    def review_links():
        pages = [person.get("/approvals") for person in (author, first, second)]
        return [page.links.count(f"{VERSIONS}/2/review") for page in pages]

    assert review_links() == [0, 1, 1]
    assert "Approvals 1 for you" in first.get("/").text
    form = first.get(f"{VERSIONS}/2/review")
    pipeline.check("m", 2)
    refused = first.submit(form, decision="approve", comment="Looks right")
    assert refused.status == 409 and "Looks right" in refused.text
    assert pipeline.approvals("m", 2) == []

    first.submit(refused, decision="approve")
    assert review_links() == [0, 0, 1]
    second.submit(f"{VERSIONS}/2/review", decision="approve")
    assert "Approved by one, two." in author.get("/models/m").text


def test_a_version_can_be_rejected_and_withdrawn_and_a_rejection_lifted(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 2)

    assert "Blocked by a rejection" in web.submit(f"{VERSIONS}/2/review", decision="reject").text
    assert "Blocked by a rejection" not in web.submit(f"{VERSIONS}/2/review", decision="lift").text
    refused = web.submit(f"{VERSIONS}/2/withdraw", reason="Wrong labels")
    assert "is served at production" in refused.text and "Wrong labels" in refused.text
    web.submit(refused, reason="Wrong labels", rollback="on")

    assert client.version("m", 2).withdrawal_reason == "Wrong labels"
    assert client.resolve("m", "production").version == 1
    assert "no version to return to" in web.get(ROLLBACK).text


def test_one_can_roll_back_while_the_stored_files_are_gone(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 2)
    download = web.http.get(f"{VERSIONS}/2/files/model.onnx")
    assert len(download.content) == client.version("m", 2).size
    [blobs] = inproc.registry.settings.data_dir.glob("**/blobs")
    shutil.rmtree(blobs)

    assert [web.get(path).status for path in ("/models/m", f"{VERSIONS}/2")] == [200, 200]
    assert "production serves v1" in web.submit(ROLLBACK).text
