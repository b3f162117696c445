"""A form acts on what the person saw, or comes back with the reasons why not."""

import shutil

import pytest

from onnxgate.cli.output import columns
from tests.service.web.web_client import WebClient, publish_versions
from tests.support.team import APPROVALS, stamp
from tests.support.whole_models import export

VERSIONS = "/models/m/versions"
ROLLBACK = "/models/m/aliases/production/rollback"
COSINE = {"tolerances": {"*": {"min_cosine": 0.99}}}


def test_publishing_is_refused_if_the_alias_moved_after_the_form_was_shown(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 3)
    publish = web.get(f"{VERSIONS}/1/publish")
    unpublish = web.get("/models/m/aliases/production/unpublish")
    assert "production serves version 2" in web.click(ROLLBACK, "Roll back to v2").text

    late = web.click(publish, "Publish", alias="production")

    assert (late.status, web.click(unpublish, "Unpublish v3").status) == (409, 409)
    assert "serves version 2 now, and was expected to serve version 3" in late.text
    assert client.resolve("m", "production").version == 2
    assert web.click(late, "Publish").status == 200
    assert client.resolve("m", "production").version == 1


def test_the_publish_form_lists_every_obstacle_before_anyone_tries(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 1)
    client.push("m", samples.model(scale=2), rename={"x": "features"})
    number = client.version("m", "latest").version

    page = web.get(f"{VERSIONS}/{number}/publish")

    assert "regression: Output y differs" in page.text
    assert "input x is removed or renamed" in page.text
    assert page.buttons == {}
    assert web.submit(page, alias="production").status == 409
    verdict = web.get(f"{VERSIONS}/{number}").text
    assert verdict.index("Output y differs") < verdict.index("Interface")


def test_a_stale_version_can_be_checked_and_published_in_one_step(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    client.push("m", samples.model(), goldens=samples.goldens)
    client.set_policy("m", COSINE)
    assert "the policy changed" in web.get(f"{VERSIONS}/1").text

    job = web.click(f"{VERSIONS}/1/publish", "Check, then publish", new_alias="staging")
    inproc.work()

    assert "Published at staging" in web.get(job.path).text
    newest = web.get(f"{VERSIONS}/1")
    [earlier] = [link for link in newest.links if "reports=" in link]
    assert "Cosine similarity" in newest.text
    assert "Worst value: identical" in web.get(earlier).text


def test_one_can_roll_back_while_the_stored_files_are_gone(inproc, samples):
    client, web = inproc.client(), WebClient(inproc.app)
    publish_versions(client, samples, 2)
    download = web.http.get(f"{VERSIONS}/2/files/model.onnx")
    assert len(download.content) == client.version("m", 2).size
    [blobs] = inproc.registry.settings.data_dir.glob("**/blobs")
    shutil.rmtree(blobs)

    assert [web.get(path).status for path in ("/models/m", f"{VERSIONS}/2")] == [200, 200]
    assert "production serves v1" in web.click(ROLLBACK, "Roll back to v1").text
    assert "no version to return to" in web.get(ROLLBACK).text


@pytest.mark.slow
def test_check_then_publish_is_offered_and_accepted_only_where_it_can_work(team, web):
    team.release(2)
    team.pipeline.rollback("m", "production")
    stages = {"staging": {}, "production": {"after": "staging"}}
    team.reviewer.set_policy("m", {"aliases": stages})
    page = web.get(f"{VERSIONS}/2/publish")
    jobs = len(team.admin.jobs("m"))

    skipping = web.click(page, "Check, then publish", alias="production")

    assert page.buttons["Check, then publish"][0].fields["alias"] == ["staging"]
    assert "A new one" not in page.text
    assert "Publish version 2 there first" in skipping.text and "rolled back from" in skipping.text
    assert len(team.admin.jobs("m")) == jobs
    team.reviewer.set_policy("m", {"aliases": {"production": {}}})
    dead_end = web.get(f"{VERSIONS}/2/publish")
    assert "Check, then publish" not in dead_end.buttons
    assert "Check the version again" in dead_end.text


@pytest.mark.slow
def test_withdrawing_says_what_becomes_of_each_alias_and_does_that(team, web):
    team.release(2)
    team.pipeline.edit("m", 2, rename={"x": "features"}, publish="production", allow_breaking=True)
    early = web.get(f"{VERSIONS}/2/withdraw")
    team.pipeline.publish("m", 2, "canary")

    page = web.click(early, "Withdraw and roll back", reason="Wrong labels")

    assert "Version 2 is served at canary" in page.text and team.aliases()["canary"] == 2
    assert "its copies and descendants: v3." in page.text
    assert "production serves v3. A rollback returns it to v1." in page.text
    assert "Breaks callers: input features is removed or renamed" in page.text
    assert "canary serves v2. It has no version to return to" in page.text
    web.click(page, "Withdraw and roll back", reason="Wrong labels")
    assert team.aliases() == {"production": 1}
    for number in (2, 3):
        offered = web.get(f"{VERSIONS}/{number}")
        assert not {"rename", "publish", "review"} & {at.split("/")[-1] for at in offered.links}
        assert "Rename" not in web.get(f"{VERSIONS}/{number}/rename").buttons


@pytest.mark.slow
def test_refusals_use_the_forms_own_words(team, web):
    team.release()
    team.pipeline.edit("m", 1, rename={"x": "features"})
    team.pipeline.edit("m", 1, stamp(1))
    team.pipeline.withdraw("m", 3, "Wrong stamp")
    team.reviewer.set_policy("m", APPROVALS)
    copy = team.pipeline.edit("m", 1, stamp(2), publish="canary")
    publish, withdraw = web.get(f"{VERSIONS}/2/publish"), web.get(f"{VERSIONS}/2/withdraw")

    answers = {
        "choose “Allow breaking changes”": web.submit(publish, alias="production"),
        "was expected to serve version 7": web.submit(
            publish, alias="production", **{"serving:production": "7"}
        ),
        "Choose an alias.": web.submit(publish),
        "also typed a new alias": web.submit(publish, alias="production", new_alias="other"),
        "cannot be an alias": web.submit(publish, new_alias="two words", check_first=""),
        "The reason is empty.": web.submit(withdraw, reason=" "),
        "The reason contains a NUL": web.submit(withdraw, reason="a\0b"),
        "The form was incomplete": web.submit(ROLLBACK),
        "A new name is longer than 1,024": web.submit(
            f"{VERSIONS}/1/rename", **{"name:0": "x" * 2000}
        ),
        "publish it directly": web.get(f"/jobs/{copy.id}"),
    }

    for words, page in answers.items():
        assert words in page.text
        for api_word in ("allow_breaking", "expected_", "steps.0", "onnxgate publish"):
            assert api_word not in page.text


@pytest.mark.slow
def test_the_model_page_names_who_published_and_who_rolled_back(team, web):
    stages = {"production": {"after": "staging"}, "staging": {}}
    team.release(2)
    web.click(ROLLBACK, "Roll back to v1")
    team.reviewer.set_policy("m", APPROVALS | {"aliases": stages})

    text = web.get("/models/m").text

    assert "Rolled back by alice just now. Published by pipeline just now." in text
    assert (
        "Promotion order staging serves nothing Any version that passed "
        "↳production serves v1 Only what staging has served, with 1 approval"
    ) in text


@pytest.mark.slow
def test_lists_show_a_rejection_and_warn_where_an_unfit_version_is_served(team, web):
    team.release(alias="canary")
    team.reviewer.set_policy("m", APPROVALS)
    team.push(publish="production")
    team.reviewer.approve("m", 2)
    team.reviewer.reject("m", 2, "Biased")

    model, version = web.get("/models/m").text, web.get(f"{VERSIONS}/2").text

    assert "production v2 Served, but rejected v2 Rejected" in web.get("/").text
    assert "production serves v2 Rejected" in model and "rejected by reviewer (Biased)" in model
    assert "Approved by" not in model and "v2 Passed" not in model
    assert "Still served" in version and "Lapsed approval" in version
    assert "Serves v2 Rejected" in web.get("/models/m/aliases/production").text

    team.reviewer.set_policy("m", {"checks": {"size": {"max_bytes": 1}}})
    team.pipeline.check("m", 1)
    assert "canary v1 Served, but failed" in web.get("/").text
    assert "Version 1 is still served, but failed its last check" in web.get("/models/m").text
    [listed], history = team.admin.models(), team.admin.history("m")
    assert [columns.MODELS[column](listed) for column in ("Status", "Aliases")] == [
        "rejected",
        "canary=1 (failed), production=2 (rejected)",
    ]
    assert [
        (columns.VERSIONS["Status"](each), columns.VERSIONS["Warnings"](each)) for each in history
    ] == [
        ("rejected", "still served"),
        ("failed", "still served"),
    ]

    team.reviewer.set_policy("m", {"checks": {"size": {"max_bytes": 2}}})  # the report is stale
    assert "canary v1 Served, but failed" in web.get("/").text
    assert "Version 1 is still served, but failed its last check" in web.get("/models/m").text
    stale = web.get(f"{VERSIONS}/1").text
    assert "Still served" in stale and "It failed its last check" in stale


@pytest.mark.slow
def test_the_release_before_a_rejected_vocabulary_is_not_called_blocked(team, web, samples):
    graph = samples.model()
    for words in ("old", "new"):
        folder = export(samples, {"model.onnx": graph, "vocab.txt": words})
        team.push(folder, all_files=True, publish="production", allow_breaking=True)
    team.reviewer.reject("m", 2)

    text = web.get(f"{VERSIONS}/1").text

    assert "can still be served" in text and "Blocked by" not in text
    assert team.pipeline.rollback("m", "production").version == 1
